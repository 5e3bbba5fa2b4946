import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import { currentCollector } from '../../record/current.js';
import { captureInto, installHooks } from '../../runtimes/hooks.js';
import { matchersFor } from '../matchers.js';
import { hookExtensions, isSandboxed, locate, shareTypedArrays } from '../sandbox.js';
import { Session } from '../session.js';
import type { SnapshotState } from '../snapshots/folder.js';
import { followHooks, type SuiteApi } from './by-hooks.js';
import { begin, declareAll } from './tests.js';

type Api = typeof Vitest;

const SET_UP = Symbol.for('tensordump.vitest');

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

function followAround(session: Session, file: Vitest.RunnerTestFile, { aroundAll, TestRunner }: Api): void {
  aroundAll(async (runSuite) => {
    declareAll(session, file.tasks);
    await runSuite();
    session.close();
  });

  // Not through `aroundEach`, which would set up a test's automatic fixtures ahead of the hook, and so outside the test.
  TestRunner.getCurrentSuite().on('aroundEach', async (runTest, { task }) => {
    const end = begin(session, task);
    await session.within(task, runTest);
    end();
  });
}

/** Sets up the test file that vitest is about to load. `suites` is for a vitest before 4.1. */
export function setUp(api: Api, suites: SuiteApi | undefined): void {
  // In vitest 3 only the worker knows the file.
  const file: Vitest.RunnerTestFile =
    (suites ?? api.TestRunner).getCurrentSuite().file ?? Reflect.get(globalThis, '__vitest_worker__').current;
  // A test file may also import the set-up file, for its types.
  if (SET_UP in file) return;
  Object.defineProperty(file, SET_UP, { value: true });

  const session = new Session(file.filepath, {
    state: () => api.expect.getState().snapshotState as unknown as SnapshotState,
    keyOf: (name) => name,
  });
  if (isSandboxed()) shareTypedArrays(file.filepath);
  if (!session.dumps.isOff) captureRuntimes(api, session, file.filepath);
  api.expect.extend(matchersFor(session));
  if (suites) followHooks(session, file, api, suites);
  else followAround(session, file, api);
}
