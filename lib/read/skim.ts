import type { DumpEvent, DumpTensor, StreamInfo } from './dump.js';

/** The bits of a stretch's `traits`. */
export const TRAIT = { nan: 1, inf: 2, float: 4 } as const;

/** Tensors of one stream, in order, as columns. The columns are valid until the next event is asked for. */
export interface Stretch {
  readonly kind: 'stretch';
  readonly stream: StreamInfo;
  readonly count: number;
  readonly firstSequence: number;
  readonly steps: Uint32Array;
  readonly series: Float64Array;
  readonly maxAbs: Float64Array;
  /** NaN if no value is finite, as is `max`. */
  readonly min: Float64Array;
  readonly max: Float64Array;
  readonly traits: Uint8Array;
  tensor(row: number): DumpTensor;
}

/** One quick reading of a run. Making an object of each of a million records costs far more than reading them. */
export interface Skim {
  /**
   * Like a dump's events, but most tensors come in stretches, and most tasks that ended well are left out. A task may
   * begin after its inputs. A stream's first NaN, its first Inf and its partial tensors always come on their own.
   */
  readonly events: Iterable<DumpEvent | Stretch>;
  /** How far the reading of a stream has come. */
  place(stream: StreamInfo): number;
  /** For each place that the reading of a stream has passed, how many tensors had been recorded whole before it. */
  tensorsBefore(stream: StreamInfo): readonly number[];
  /** All events of a stream that begin at a place, and up to another. */
  reread(stream: StreamInfo, place: number, until?: number): Iterable<DumpEvent>;
}
