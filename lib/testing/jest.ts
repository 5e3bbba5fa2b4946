// The set-up file for jest: `setupFilesAfterEnv: ['tensordump/jest']`.
import { TensorDumpError } from '../errors.js';
import { captureInto } from '../runtimes/registry.js';
import { type CircusState, followTests, type Hooks } from './jest/follow.js';
import { hookLoader } from './jest/loader.js';
import { matchersFor, type TensorMatchers } from './matchers.js';
import { shareTypedArrays } from './sandbox.js';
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
  expect: {
    extend(matchers: object): void;
    getState(): { testPath: string; snapshotState: SnapshotState };
  };
}

const SET_UP = Symbol.for('tensordump.jest');

// In jest 29 this symbol is not a registered one.
const stateKey = Object.getOwnPropertySymbols(globalThis).find((key) => key.description === 'JEST_STATE_SYMBOL');
const state: CircusState | undefined = stateKey && Reflect.get(globalThis, stateKey);
if (!state) {
  throw new TensorDumpError(
    'OPTION',
    'tensordump/jest belongs in "setupFilesAfterEnv", and needs jest 29 or later with its own test runner, jest-circus',
  );
}
const globals: JestGlobals = require('@jest/globals');

// A test file may also import this one, for its types.
if (!(SET_UP in state)) {
  Object.defineProperty(state, SET_UP, { value: true });
  const { testPath, snapshotState } = globals.expect.getState();
  // jest insists that a snapshot's key end in a number.
  const session = new Session(testPath, () => snapshotState, ' 1');
  globals.expect.extend(matchersFor(session));
  shareTypedArrays(testPath);
  followTests(session, state, globals);
  if (!session.dumps.isOff) globals.afterAll(hookLoader(captureInto(session.dumps)));
}
