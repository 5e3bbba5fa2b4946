// What a session is told of vitest's tests, in every version of vitest.
import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import { messageOf } from '../../errors.js';
import type { Session } from '../session.js';

export function declareAll(
  session: Session,
  tasks: readonly Vitest.RunnerTask[],
  suites: readonly string[] = [],
): void {
  for (const task of tasks) {
    const names = [...suites, task.name];
    if (task.type === 'suite') declareAll(session, task.tasks, names);
    else session.declare(task, names, task.fails ?? false);
  }
}

/** A test's errors add up over its retries and repeats, so those from `known` on are of this try. */
function finish(session: Session, task: Vitest.RunnerTestCase, known: number): void {
  const { state, errors = [] } = task.result ?? {};
  const error = errors.at(known);
  if (task.fails && state === 'pass') {
    // vitest makes this failure's error only after the last hook.
    const remark = session.keep(task, 'it was expected to fail, and passed');
    if (remark !== undefined) console.error(remark);
  } else if (task.fails || !error || state !== 'fail') {
    session.discard(task, state === 'pass');
  } else {
    const remark = session.keep(task, messageOf(error));
    if (remark === undefined) return;
    const { withRemark }: typeof import('../failure.js') = require('../failure.js');
    errors[known] = Object.assign(Object.create(null), error, withRemark(error, remark));
  }
}

/** Begins a try. Returns what ends it, once vitest has its verdict. */
export function begin(session: Session, task: Vitest.RunnerTestCase): () => void {
  const known = task.result?.errors?.length ?? 0;
  session.begin(task);
  return () => finish(session, task, known);
}
