import { TensorDumpError } from '../errors.js';
import type { Tolerance } from '../native/comparison.js';
import type { TensorFilter } from '../read/dump.js';
import type { TensorLike } from '../tensor/tensor.js';
import type { Session } from './session.js';

/** Values as they are typed in a test: a scalar, or arrays within arrays. */
export type Literal = number | bigint | boolean | readonly Literal[];

export interface SnapshotOptions extends Tolerance {
  /** For a dump: which of its tensors the snapshot holds. */
  only?: TensorFilter;
  /** For a dump: `order` pairs the nth tensor with the nth, for names that change from run to run. */
  match?: 'name' | 'order';
}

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
  /** A tensor, an object of tensors, or a whole dump is close to what a safetensors file beside the test holds. */
  toMatchTensorSnapshot(...args: SnapshotArguments): Result;
}

/** The message is for the one of `expect` and `expect.not` that fails. */
export interface Verdict {
  pass: boolean;
  message(): string;
}

interface MatcherContext {
  isNot?: boolean;
  /** Under vitest's `expect.poll`. */
  poll?: boolean;
}

let values: typeof import('./matchers/values.js') | undefined;

/** A file of tests that uses no matcher loads none. */
function valueMatchers(): NonNullable<typeof values> {
  values ??= require('./matchers/values.js') as NonNullable<typeof values>;
  return values;
}

const misuse = (problem: string) => new TensorDumpError('ARGUMENT', `toMatchTensorSnapshot ${problem}`);

/** What both runners' `expect.extend` takes. */
export function matchersFor(session: Session) {
  return {
    toBeFiniteTensor: (received: unknown): Verdict => valueMatchers().isFiniteTensor(received),

    toBeCloseToTensor: (received: unknown, expected: unknown, tolerance?: unknown): Verdict =>
      valueMatchers().isCloseToTensor(received, expected, tolerance),

    toMatchTensorSnapshot(this: MatcherContext, received: unknown, ...args: unknown[]): Verdict {
      if (this.isNot || this.poll) throw misuse(`cannot be used with "${this.isNot ? 'not' : 'poll'}"`);
      const snapshots = session.snapshots();
      if (!snapshots) throw misuse('can be used only while a test is running, as a snapshot is named after its test');
      const { matchSnapshot }: typeof import('./snapshots/match.js') = require('./snapshots/match.js');
      const [hint, options] = typeof args[0] === 'string' ? [args[0], args[1]] : ['', args[0] ?? args[1]];
      return matchSnapshot(received, snapshots.next(hint), options);
    },
  };
}
