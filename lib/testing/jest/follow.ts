// Tells a session of jest's tests. jest has no hook that goes around a test, and jest 29 sends a set-up file no events.
// So the tests and hooks are wrapped in jest-circus's tree, and a verdict is read when the next hook or test begins.
// jest 30 has `addEventHandler`, but a handler cannot put a test into an asynchronous context, so it would replace nothing.
import { isGeneratorFunction } from 'node:util/types';
import { messageOf } from '../../errors.js';
import { splitStack, withRemark } from '../failure.js';
import type { Session } from '../session.js';
import { wrapped } from '../wrapped.js';

type Body = (...args: unknown[]) => unknown;

interface CircusTest {
  type: 'test';
  name: string;
  fn?: Body;
  failing: boolean;
  concurrent: boolean;
  /** How many tries have begun. */
  invocations: number;
  /** `done` once a try has its verdict. */
  status: string | null;
  /** What was thrown, alone or with an error that has the stack of the test's declaration. */
  errors: unknown[];
}

interface DescribeBlock {
  type: 'describeBlock';
  name: string;
  children: (CircusTest | DescribeBlock)[];
  hooks: { type: string; fn: Body }[];
}

export interface CircusState {
  rootDescribeBlock: DescribeBlock;
  currentlyRunningTest: CircusTest | null;
}

export type Hooks = Record<'beforeAll' | 'beforeEach' | 'afterAll', (hook: () => void) => void>;

/** Adds what a test's dump holds to the first of its errors. */
function addRemark({ errors }: CircusTest, remark: string): void {
  const [thrown, declaration] = [errors[0]].flat() as [unknown, Error?];
  const message = messageOf(thrown);
  // A copy, as the same error may be thrown in many tests. A timeout is a bare string, with no stack.
  const { stack = `${message}${splitStack(declaration?.stack ?? '').frames}`, cause, errors: inner } = Object(thrown);
  const copy = Object.assign(new Error(), typeof thrown === 'object' && thrown, withRemark({ message, stack }, remark));
  errors[0] = [Object.assign(copy, cause && { cause }, inner && { errors: inner }), declaration];
}

export function followTests(session: Session, state: CircusState, hooks: Hooks): void {
  /** The tries with no verdict yet. A retry gives a test a new list of errors, so each holds on to its own. */
  const open = new Map<CircusTest, { invocation: number; errors: unknown[] }>();
  /** What to say of the dump of each test's last try. */
  const remarks = new Map<CircusTest, string | undefined>();

  function finishEnded(): void {
    for (const [test, { invocation, errors }] of open) {
      const isRetried = test.invocations > invocation;
      if (!isRetried && test.status !== 'done') continue;
      open.delete(test);
      const failures = (isRetried ? [...errors, 'it was tried again'] : test.errors).flat();
      if (failures.length === 0) session.pass(test);
      remarks.set(test, failures.length === 0 ? undefined : session.keep(test, messageOf(failures[0])));
    }
  }

  /** Only now are the errors final. jest 29 retries a concurrent test by waiting for the same call of its body again. */
  function close(): void {
    for (const [test, remark] of remarks) {
      if (remark === undefined) continue;
      if (test.errors.length > 0) addRemark(test, remark);
      else session.pass(test);
    }
    session.close();
  }

  function within(test: CircusTest | null, call: () => unknown): unknown {
    finishEnded();
    if (test && !open.has(test)) {
      // jest 29 starts every concurrent test with the file, ahead of its first invocation.
      open.set(test, { invocation: Math.max(test.invocations, 1), errors: test.errors });
      // jest leaves the previous try's status in place.
      test.status = null;
      session.begin(test);
    }
    return session.within(test, call);
  }

  /** A concurrent test's verdict may come long after its body. Until then it must hold no threads, nor count as running. */
  async function concurrently(test: CircusTest, call: () => unknown): Promise<unknown> {
    let failure: string | undefined;
    try {
      return await within(test, call);
    } catch (error) {
      failure = messageOf(error);
      throw error;
    } finally {
      session.stop(test, test.failing ? 'it was expected to fail, and passed' : failure);
    }
  }

  function follow(node: CircusTest | DescribeBlock, names: string[]): void {
    if (node.type === 'describeBlock') {
      for (const hook of node.hooks) {
        const isOfTest = hook.type.endsWith('Each');
        hook.fn = wrapped(hook.fn, (call) => within(isOfTest ? state.currentlyRunningTest : null, call));
      }
      for (const child of node.children) follow(child, [...names, child.name]);
      return;
    }
    session.declare(node, names, node.failing);
    if (!node.fn) return;
    // A body that takes `done`, or is a generator, does not end with what it returns.
    const around = node.concurrent && node.fn.length === 0 && !isGeneratorFunction(node.fn) ? concurrently : within;
    node.fn = wrapped(node.fn, (call) => around(node, call));
  }

  hooks.beforeAll(() => follow(state.rootDescribeBlock, []));
  // So that reading a failed test's dump takes none of the next test's time.
  hooks.beforeEach(finishEnded);
  hooks.afterAll(close);
}
