// Tells a session of vitest's tests.
import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import type * as Suites from 'vitest/suite' with { 'resolution-mode': 'import' };
import { messageOf } from '../../errors.js';
import { withRemark } from '../failure.js';
import type { Session } from '../session.js';
import { wrapped } from '../wrapped.js';

/** `vitest/suite`, for a vitest before 4.1. */
export type SuiteApi = Pick<typeof Suites, 'getCurrentSuite' | 'getFn' | 'getHooks' | 'setFn'>;
type VitestTest = Vitest.RunnerTestCase;

/** Reading a large dump must not fail a test. */
const NO_TIMEOUT = 0;

function declareAll(session: Session, tasks: readonly Vitest.RunnerTask[], suites: string[] = []): void {
  for (const task of tasks) {
    const names = [...suites, task.name];
    if (task.type === 'suite') declareAll(session, task.tasks, names);
    else session.declare(task, names, task.fails ?? false);
  }
}

/** Begins a try. Returns what ends it, once vitest has its verdict. */
function begin(session: Session, task: VitestTest): () => void {
  // A test's errors add up over its retries and repeats, so those from this one on are of this try.
  const first = task.result?.errors?.length ?? 0;
  session.begin(task);
  return () => {
    const { state, errors = [] } = task.result ?? {};
    const error = errors.at(first);
    if (task.fails && state === 'pass') {
      // vitest makes this failure's error only after the last hook.
      const remark = session.keep(task, 'it was expected to fail, and passed');
      if (remark !== undefined) console.error(remark);
    } else if (state === 'pass') {
      session.pass(task);
    } else if (task.fails || !error || state !== 'fail') {
      session.discard(task);
    } else {
      const remark = session.keep(task, messageOf(error));
      if (remark !== undefined) errors[first] = Object.assign(Object.create(null), error, withRemark(error, remark));
    }
  };
}

export function followTests(
  session: Session,
  file: Vitest.RunnerTestFile,
  { aroundAll, TestRunner }: typeof Vitest,
): void {
  aroundAll(async (runSuite) => {
    declareAll(session, file.tasks);
    await runSuite();
    session.close();
  });
  // On the suite, since the `aroundEach` function would set up a test's automatic fixtures ahead of the hook.
  TestRunner.getCurrentSuite().on('aroundEach', async (runTest, { task }) => {
    const end = begin(session, task);
    await session.within(task, runTest);
    end();
  });
}

/** Before 4.1 no hook goes around a test, so each test and hook of the file is wrapped. */
export function wrapTests(session: Session, file: Vitest.RunnerTestFile, api: typeof Vitest, suites: SuiteApi): void {
  function within(task: VitestTest, call: () => unknown): unknown {
    if (!session.isRunning(task)) {
      // vitest 3.0 runs no hook after a test that skips itself.
      session.discardIf((other) => (other as VitestTest).mode === 'skip');
      // The first of these is the last to run.
      task.context.onTestFinished(begin(session, task), NO_TIMEOUT);
    }
    // From a promise, so that the stack of a failure has none of these frames.
    return session.within(task, () => Promise.resolve().then(call));
  }

  function wrap(task: Vitest.RunnerTask): void {
    if (task.type === 'test') {
      const body = suites.getFn(task);
      return void suites.setFn(task, body && wrapped(body, (call) => within(task, call)));
    }
    const hooks = suites.getHooks(task);
    for (const name of ['beforeEach', 'afterEach'] as const) {
      hooks[name] = hooks[name].map((hook) => wrapped(hook, (call, [context]) => within(context.task, call)));
    }
    task.tasks.forEach(wrap);
  }

  api.beforeAll(() => {
    declareAll(session, file.tasks);
    wrap(file);
  });
  api.afterAll(() => session.close());
}
