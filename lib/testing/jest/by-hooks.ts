// Follows the tests of jest 29, which sends a set-up file no events. A test's verdict comes only after its last hook, so
// it is read when the next hook or test begins.
import { messageOf } from '../../errors.js';
import type { Session } from '../session.js';
import { wrapped } from '../wrapped.js';
import { type CircusState, type CircusTest, treeOf } from './circus.js';
import { declareAll, finish } from './tests.js';

export type Hooks = Record<'beforeAll' | 'beforeEach' | 'afterAll', (hook: () => void) => void>;

export function followHooks(session: Session, state: CircusState, hooks: Hooks, onEnd: () => void): void {
  /** The tries with no verdict yet. A retry gives a test a new list of errors, so each holds on to its own. */
  const open = new Map<CircusTest, { invocation: number; errors: unknown[] }>();

  function finishEnded(): void {
    for (const [test, { invocation, errors }] of open) {
      const isRetried = test.invocations > invocation;
      if (!isRetried && (test.invocations < invocation || test === state.currentlyRunningTest)) continue;
      open.delete(test);
      finish(session, test, isRetried ? [...errors, 'it was tried again'] : test.errors);
    }
  }

  function within(test: CircusTest | null, call: () => unknown): unknown {
    finishEnded();
    if (test && !open.has(test)) {
      // Every concurrent test starts with the file, ahead of its first invocation.
      open.set(test, { invocation: Math.max(test.invocations, 1), errors: test.errors });
      session.begin(test);
    }
    return session.within(test ?? undefined, call);
  }

  /** Its verdict waits for every test before it in the file. Until then it must hold no threads, nor count as running. */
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

  hooks.beforeAll(() => {
    declareAll(session, state);
    for (const node of treeOf(state.rootDescribeBlock)) {
      if (node.type === 'test') {
        if (node.fn) node.fn = wrapped(node.fn, (call) => (node.concurrent ? concurrently : within)(node, call));
      } else {
        for (const hook of node.hooks) {
          const isOfTest = hook.type.endsWith('Each');
          hook.fn = wrapped(hook.fn, (call) => within(isOfTest ? state.currentlyRunningTest : null, call));
        }
      }
    }
  });
  // So that reading a failed test's dump takes none of the next test's time.
  hooks.beforeEach(finishEnded);
  hooks.afterAll(() => {
    // What is left is a concurrent test that jest started and then skipped.
    for (const test of open.keys()) session.discard(test, false);
    onEnd();
  });
}
