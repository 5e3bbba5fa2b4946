// Follows the tests of a vitest before 4.1, which has no hook that goes around a test.
import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import type { Session } from '../session.js';
import { wrapped } from '../wrapped.js';
import type * as Suite from './suite.mjs' with { 'resolution-mode': 'import' };
import { begin, declareAll } from './tests.js';

export type SuiteApi = typeof Suite;

/** Reading a large dump must not fail a test. */
const NO_TIMEOUT = 0;

export function followHooks(session: Session, file: Vitest.RunnerTestFile, api: typeof Vitest, suites: SuiteApi): void {
  const open = new Map<Vitest.RunnerTestCase, () => void>();

  function end(task: Vitest.RunnerTestCase): void {
    open.get(task)?.();
    open.delete(task);
  }

  /** vitest 3.0 runs no hook after a test that skips itself. */
  function endSkipped(): void {
    for (const task of open.keys()) if (task.mode === 'skip') end(task);
  }

  function within(task: Vitest.RunnerTestCase, call: () => unknown): unknown {
    if (!open.has(task)) {
      endSkipped();
      open.set(task, begin(session, task));
      // The first of these is the last to run.
      task.context.onTestFinished(() => end(task), NO_TIMEOUT);
    }
    // From a promise, so that the stack of a failure has none of these frames.
    return session.within(task, () => Promise.resolve().then(call));
  }

  function scope(task: Vitest.RunnerTask): void {
    if (task.type === 'test') {
      const fn = suites.getFn(task);
      if (fn)
        suites.setFn(
          task,
          wrapped(fn, (call) => within(task, call)),
        );
      return;
    }
    const hooks = suites.getHooks(task);
    for (const name of ['beforeEach', 'afterEach'] as const) {
      hooks[name] = hooks[name].map((hook) => wrapped(hook, (call, [context]) => within(context.task, call)));
    }
    for (const child of task.tasks) scope(child);
  }

  api.beforeAll(() => {
    declareAll(session, file.tasks);
    scope(file);
  });
  api.afterAll(() => {
    endSkipped();
    session.close();
  });
}
