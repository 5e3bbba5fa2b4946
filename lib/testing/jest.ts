// The set-up file for jest: `setupFilesAfterEnv: ['tensordump/jest']`.
import { TensorDumpError } from '../errors.js';
import { currentCollector } from '../record/current.js';
import { captureInto } from '../runtimes/hooks.js';
import { followEvents } from './jest/by-events.js';
import { followHooks, type Hooks } from './jest/by-hooks.js';
import { circusHandlers, circusState, SET_UP } from './jest/circus.js';
import { allowLateRequires, type Modules } from './jest/require-ban.js';
import { matchersFor, type TensorMatchers } from './matchers.js';
import { hookCompiler, hookScripts, shareTypedArrays } from './sandbox.js';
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

interface JestGlobals extends Hooks {
  jest: Modules;
  expect: {
    extend(matchers: object): void;
    getState(): { testPath: string; snapshotState: SnapshotState };
  };
}

const state = circusState();
if (!state) {
  throw new TensorDumpError(
    'OPTION',
    'tensordump/jest belongs in "setupFilesAfterEnv", and needs jest 29 or later with its own test runner, jest-circus',
  );
}
const globals: JestGlobals = require('@jest/globals');
// What finds the addon takes `fs` now, before a test file can mock it.
require('node-gyp-build');

// A test file may also import this one, for its types.
if (!(SET_UP in state)) {
  Object.defineProperty(state, SET_UP, { value: true });
  const { testPath, snapshotState } = globals.expect.getState();
  // jest insists that a snapshot's key end in a number.
  const session = new Session(testPath, { state: () => snapshotState, keyOf: (name) => `${name} 1` });
  globals.expect.extend(matchersFor(session));
  shareTypedArrays(testPath);

  const handlers = circusHandlers();
  const { isOff, asOptimized } = session.dumps;
  const hookLoader = handlers ? hookCompiler : hookScripts;
  const unhook = isOff ? undefined : hookLoader(captureInto({ collector: currentCollector, asOptimized }));
  const close = (): void => {
    unhook?.();
    session.close();
  };
  if (handlers) {
    allowLateRequires(handlers, globals.jest);
    handlers.push(followEvents(session, close));
  } else {
    followHooks(session, state, globals, close);
  }
}
