import Module from 'node:module';
import type * as Vitest from 'vitest' with { 'resolution-mode': 'import' };
import { hookLoaders } from '../../runtimes/hooks.js';
import { captureInto } from '../../runtimes/registry.js';
import { matchersFor } from '../matchers.js';
import { isSandboxed, locate, shareTypedArrays } from '../sandbox.js';
import { Session } from '../session.js';
import type { SnapshotState } from '../snapshots/folder.js';
import { followTests, type SuiteApi, wrapTests } from './follow.js';

type Api = typeof Vitest;
type Extensions = Record<string, (module: { exports: unknown }, path: string) => void>;

const SET_UP = Symbol.for('tensordump.vitest');

function captureRuntimes({ vi }: Api, { dumps }: Session, testFile: string): void {
  const registry = captureInto(dumps);
  if (!isSandboxed()) return void hookLoaders(registry);
  // The loader of the vm pools never calls `Module._load`, but it does go through its table of extensions.
  const extensions: Extensions = Reflect.get(Module, '_extensions');
  const load = extensions['.js'];
  extensions['.js'] = (module, path) => {
    load(module, path);
    registry.loaded(registry.packageAt(path), module.exports, path);
  };
  // An ES module passes no hook there but that of a mock.
  for (const name of registry.esModules) {
    if (!locate(name, testFile)) continue;
    vi.doMock(name, async (importOriginal) => {
      const exports = await importOriginal<object>();
      registry.loaded(name, exports, locate(name, testFile));
      return exports;
    });
  }
}

/** Sets up the test file that vitest is about to load. `suites` is for a vitest before 4.1. */
export function setUp(api: Api, suites: SuiteApi | undefined): void {
  // In vitest 3 only the worker knows the file.
  const file: Vitest.RunnerTestFile =
    (suites ?? api.TestRunner).getCurrentSuite().file ?? Reflect.get(globalThis, '__vitest_worker__').current;
  // A test file may also import the set-up file, for its types.
  if (SET_UP in file) return;
  Object.defineProperty(file, SET_UP, { value: true });

  const session = new Session(file.filepath, () => api.expect.getState().snapshotState as unknown as SnapshotState);
  if (isSandboxed()) shareTypedArrays(file.filepath);
  if (!session.dumps.isOff) captureRuntimes(api, session, file.filepath);
  api.expect.extend(matchersFor(session));
  if (suites) wrapTests(session, file, api, suites);
  else followTests(session, file, api);
}
