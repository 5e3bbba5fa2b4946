import { TensorDumpError } from '../errors.js';
import type { Tolerance } from '../native/comparison.js';
import type { TensorLike } from '../tensor/tensor.js';
import { isCloseToTensor, isFiniteTensor, type MatcherResult } from './matchers/values.js';
import type { Session } from './session.js';
import type { SnapshotOptions } from './snapshots/dump.js';
import { matchSnapshot } from './snapshots/match.js';

/** Values as they are typed in a test: a scalar, or arrays within arrays. */
export type Literal = number | bigint | boolean | readonly Literal[];

/** Not overloads, of which vitest's `resolves` would keep only the last. */
type SnapshotArguments = [options?: SnapshotOptions] | [hint: string, options?: SnapshotOptions];

export interface TensorMatchers<Result> {
  /** The tensor holds no NaN and no infinity. */
  toBeFiniteTensor(): Result;
  /**
   * The shapes are the same, and each value is within `atol + rtol * |expected|`. A number below 1 is `atol`. Without a
   * tolerance, it follows the dtypes, as in `tensordump diff`.
   */
  toBeCloseToTensor(expected: TensorLike | Literal, tolerance?: Tolerance | number): Result;
  /** A tensor, an object or array of tensors, or a whole dump is close to what a safetensors file beside the test holds. */
  toMatchTensorSnapshot(...args: SnapshotArguments): Result;
}

interface MatcherContext {
  isNot?: boolean;
  /** Under vitest's `expect.poll`. */
  poll?: boolean;
}

const misuse = (problem: string) => new TensorDumpError('ARGUMENT', `toMatchTensorSnapshot ${problem}`);

/** What both runners' `expect.extend` takes. */
export function matchersFor(session: Session) {
  return {
    toBeFiniteTensor: isFiniteTensor,
    toBeCloseToTensor: isCloseToTensor,
    toMatchTensorSnapshot(this: MatcherContext, received: unknown, ...args: unknown[]): MatcherResult {
      if (this.isNot || this.poll) throw misuse(`cannot be used with "${this.isNot ? 'not' : 'poll'}"`);
      const nextSlot = session.snapshots();
      if (!nextSlot) throw misuse('can be used only while a test is running, as a snapshot is named after its test');
      const [hint, options] = typeof args[0] === 'string' ? [args[0], args[1]] : ['', args[0] ?? args[1]];
      return matchSnapshot(received, nextSlot(hint), options);
    },
  };
}
