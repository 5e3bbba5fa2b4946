// A file of tensors as batches. It has no index, so its columns come from reading the values.
import { hasKind, type TensorDumpError } from '../../errors.js';
import { TRAIT } from '../../layout.js';
import { DTYPES } from '../../tensor/dtypes.js';
import type { Batch, DumpTensor, Reader } from '../dump.js';
import { readerOf } from '../reader.js';

/** A batch ends at this many tensors or bytes of values, so that progress shows. */
const MOST_TENSORS = 1024;
const MOST_BYTES = 2 ** 24;

function traitsOf({ dtype, stats: { nan, posInf, negInf } }: DumpTensor): number {
  const isFloat = DTYPES[dtype].kind === 'float' || DTYPES[dtype].kind === 'complex';
  return (nan > 0 ? TRAIT.nan : 0) | (posInf + negInf > 0 ? TRAIT.inf : 0) | (isFloat ? TRAIT.float : 0);
}

function batchOf(group: readonly DumpTensor[], position: number, valueBytes: number): Batch {
  const rows: DumpTensor[] = [];
  const traits: number[] = [];
  const unreadable: TensorDumpError[] = [];
  for (const tensor of group) {
    try {
      traits.push(traitsOf(tensor));
      rows.push(tensor);
    } catch (error) {
      if (!hasKind(error, 'DAMAGED')) throw error;
      unreadable.push(error);
    }
  }
  const batch: Batch = {
    stream: null,
    rank: group[0].rank,
    position,
    count: rows.length,
    firstSequence: 0,
    valueBytes,
    columns: {
      sequences: new Float64Array(rows.length),
      steps: Float64Array.from(rows, ({ step }) => step ?? -1),
      series: Float64Array.from(rows, ({ series }) => series),
      models: new Uint32Array(rows.length),
      min: Float64Array.from(rows, ({ stats }) => stats.min ?? Number.NaN),
      max: Float64Array.from(rows, ({ stats }) => stats.max ?? Number.NaN),
      traits: Uint8Array.from(traits),
    },
    highlights: [],
    unreadable,
    tensor: (row) => rows[row],
    entries: () => rows.map((event, row) => ({ event, row, time: 0 })),
    reload: () => batch,
  };
  return batch;
}

function* batchesOf(tensors: readonly DumpTensor[]): Generator<Batch> {
  let [position, first, bytes] = [0, 0, 0];
  for (const [at, { byteLength, rank }] of tensors.entries()) {
    bytes += byteLength;
    if (tensors[at + 1]?.rank === rank && bytes < MOST_BYTES && at + 1 - first < MOST_TENSORS) continue;
    yield batchOf(tensors.slice(first, at + 1), position++, bytes);
    [first, bytes] = [at + 1, 0];
  }
}

export function fileReader(tensors: readonly DumpTensor[]): Reader {
  const totalBytes = tensors.reduce((bytes, { byteLength }) => bytes + byteLength, 0);
  return readerOf([batchesOf(tensors)], totalBytes);
}
