// What a session is told of jest's tests, in every version of jest.
import { messageOf } from '../../errors.js';
import type { Session } from '../session.js';
import { type Block, type CircusState, type CircusTest, treeOf } from './circus.js';

function namesOf({ name, parent }: Block): string[] {
  return parent ? [...namesOf(parent), name] : [];
}

export function declareAll(session: Session, { rootDescribeBlock }: CircusState): void {
  for (const node of treeOf(rootDescribeBlock)) {
    if (node.type === 'test') session.declare(node, namesOf(node), node.failing);
  }
}

/** Ends a try, and adds what its dump holds to the first of its errors. */
export function finish(session: Session, test: CircusTest, errors: unknown[]): void {
  if (errors.length === 0) return void session.discard(test, true);
  const [thrown, declaration] = [errors[0]].flat() as [unknown, Error?];
  const message = messageOf(thrown);
  const remark = session.keep(test, message);
  if (remark === undefined) return;
  const { splitStack, withRemark }: typeof import('../failure.js') = require('../failure.js');
  // A copy, as the same error may be thrown in many tests. A timeout is a bare string, with no stack.
  const { stack = `${message}${splitStack(declaration?.stack ?? '').frames}`, cause, errors: inner } = Object(thrown);
  const copy = Object.assign(new Error(), typeof thrown === 'object' && thrown, withRemark({ message, stack }, remark));
  errors[0] = [Object.assign(copy, cause && { cause }, inner && { errors: inner }), declaration];
}
