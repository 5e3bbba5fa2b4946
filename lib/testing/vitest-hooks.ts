import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import { messageOf, TensorDumpError } from '../errors.js';
import { currentCollector } from '../record/current.js';
import { captureInto, installHooks } from '../runtimes/hooks.js';
import { matchersFor } from './matchers.js';
import { hookExtensions, isSandboxed, locate, shareTypedArrays } from './sandbox.js';
import { Session } from './session.js';
import type { SnapshotState } from './snapshots/folder.js';

type Api = typeof Vitest;

const SET_UP = Symbol.for('tensordump.vitest');

function declareAll(session: Session, tasks: readonly Vitest.RunnerTask[], suites: readonly string[]): void {
  for (const task of tasks) {
    const names = [...suites, task.name];
    if (task.type === 'suite') declareAll(session, task.tasks, names);
    else session.declare(task, names, task.fails ?? false);
  }
}

function captureRuntimes({ vi }: Api, { dumps }: Session, testFile: string): void {
  const settings = { collector: currentCollector, asOptimized: dumps.asOptimized };
  if (!isSandboxed()) return void installHooks(settings);
  const registry = captureInto(settings);
  hookExtensions(registry);
  // An ES module passes no hook there but that of a mock.
  for (const name of [...registry.entries.values()].flatMap((entry) => entry.esModules)) {
    if (!locate(name, testFile)) continue;
    vi.doMock(name, async (importOriginal) => {
      const exports = await importOriginal<object>();
      registry.loaded(name, exports, locate(name, testFile));
      return exports;
    });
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
    const { withRemark }: typeof import('./failure.js') = require('./failure.js');
    errors[known] = Object.assign(Object.create(null), error, withRemark(error, remark));
  }
}

/** Sets up the test file that vitest is about to load. */
export function setUp(api: Api): void {
  const { aroundAll, expect, TestRunner } = api;
  if (!aroundAll) throw new TensorDumpError('OPTION', 'tensordump/vitest needs vitest 4.1 or later');
  const suite = TestRunner.getCurrentSuite();
  const file = suite.file as Vitest.RunnerTestFile;
  // A test file may also import the set-up file, for its types.
  if (SET_UP in file) return;
  Object.defineProperty(file, SET_UP, { value: true });

  const session = new Session(file.filepath, {
    state: () => expect.getState().snapshotState as unknown as SnapshotState,
    keyOf: (name) => name,
  });
  if (isSandboxed()) shareTypedArrays(file.filepath);
  if (!session.dumps.isOff) captureRuntimes(api, session, file.filepath);
  expect.extend(matchersFor(session));

  aroundAll(async (runSuite) => {
    declareAll(session, file.tasks, []);
    await runSuite();
    session.close();
  });

  // Not through `aroundEach`, which would set up a test's automatic fixtures ahead of the hook, and so outside the test.
  suite.on('aroundEach', async (runTest, { task }) => {
    const known = task.result?.errors?.length ?? 0;
    session.begin(task);
    await session.within(task, runTest);
    finish(session, task, known);
  });
}
