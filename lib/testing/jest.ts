// The set-up file for jest: `setupFilesAfterEnv: ['tensordump/jest']`.
import { messageOf, TensorDumpError } from '../errors.js';
import { currentCollector } from '../record/current.js';
import { captureInto } from '../runtimes/hooks.js';
import {
  allowLateRequires,
  type Block,
  type CircusTest,
  circusHandlers,
  type Handler,
  type Runnable,
} from './circus.js';
import { matchersFor, type TensorMatchers } from './matchers.js';
import { hookCompiler, shareTypedArrays } from './sandbox.js';
import { Session } from './session.js';
import type { SnapshotState } from './snapshots/folder.js';

declare global {
  namespace jest {
    interface Matchers<R> extends TensorMatchers<R> {}
  }
}

// @ts-expect-error: the package comes with jest, which is no dependency of this one.
declare module 'expect' {
  interface Matchers<R> extends TensorMatchers<R> {}
}

interface JestGlobals {
  expect: {
    extend(matchers: object): void;
    getState(): { testPath: string; snapshotState: SnapshotState };
  };
}

const SET_UP = Symbol.for('tensordump.jest');

const handlers = circusHandlers();
if (!handlers) {
  throw new TensorDumpError('OPTION', 'tensordump/jest needs jest 30 or later, and belongs in "setupFilesAfterEnv"');
}
const { expect }: JestGlobals = require('@jest/globals');
// What finds the addon takes `fs` now, before a test file can mock it.
require('node-gyp-build');

function namesOf({ name, parent }: Block): string[] {
  return parent ? [...namesOf(parent), name] : [];
}

function keep(session: Session, test: CircusTest): void {
  const [thrown, declaration] = [test.errors[0]].flat() as [unknown, Error?];
  const message = messageOf(thrown);
  const remark = session.keep(test, message);
  if (remark === undefined) return;
  const { splitStack, withRemark }: typeof import('./failure.js') = require('./failure.js');
  // A copy, as the same error may be thrown in many tests. A timeout is a bare string, with no stack.
  const { stack = `${message}${splitStack(declaration?.stack ?? '').frames}`, cause, errors } = Object(thrown);
  const copy = Object.assign(new Error(), typeof thrown === 'object' && thrown, withRemark({ message, stack }, remark));
  test.errors[0] = [Object.assign(copy, cause && { cause }, errors && { errors }), declaration];
}

function follow(session: Session, unhook?: () => void): Handler {
  const scoped = new WeakSet<Runnable>();
  // jest runs `beforeEach` and `afterEach` only for tests that run alone.
  let latest: CircusTest | undefined;
  // A proxy has the function's `length`, by which jest knows whether to pass `done`.
  const scope = (runnable: Runnable, testOf: () => object | undefined): void => {
    if (scoped.has(runnable)) return;
    scoped.add(runnable);
    runnable.fn = new Proxy(runnable.fn, {
      apply: (fn, self, args) => session.within(testOf(), () => Reflect.apply(fn, self, args)),
    });
  };
  return (event, { currentDescribeBlock }) => {
    switch (event.name) {
      case 'add_test': {
        const test = currentDescribeBlock.children.at(-1);
        return test && session.declare(test, namesOf(test), test.failing);
      }
      case 'test_started':
        latest = event.test;
        return session.begin(event.test);
      case 'hook_start':
        return scope(event.hook, () => latest);
      case 'test_fn_start':
        return scope(event.test, () => event.test);
      case 'test_done':
        return event.test.errors.length > 0 ? keep(session, event.test) : session.discard(event.test, true);
      case 'run_finish':
        unhook?.();
        return session.close();
    }
  };
}

// A test file may also import this one, for its types.
if (!(SET_UP in handlers)) {
  Object.defineProperty(handlers, SET_UP, { value: true });
  const { testPath, snapshotState } = expect.getState();
  // jest insists that a snapshot's key end in a number.
  const session = new Session(testPath, { state: () => snapshotState, keyOf: (name) => `${name} 1` });
  shareTypedArrays(testPath);
  const { isOff, asOptimized } = session.dumps;
  allowLateRequires(handlers);
  handlers.push(
    follow(session, isOff ? undefined : hookCompiler(captureInto({ collector: currentCollector, asOptimized }))),
  );
  expect.extend(matchersFor(session));
}
