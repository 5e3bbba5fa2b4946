import type { Dump, DumpTensor, TensorFilter } from '../read/dump.js';
import type { Output } from './output.js';

/** What a format's `write` is given. It makes its files through `output`. */
export interface Job {
  readonly dump: Dump;
  readonly filter: TensorFilter;
  readonly out: string;
  readonly output: Output;
  /** Those to export, or those of some ranks. Each is counted as exported whenever it is handed out. */
  tensors(ranks?: ReadonlySet<number>): Iterable<DumpTensor>;
}

/** Work that pauses between pieces, giving the bytes of values that it has just written. */
export type Work = Generator<number, void>;
