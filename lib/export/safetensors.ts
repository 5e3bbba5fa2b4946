import { TensorDumpError, unexpected } from '../errors.js';
import type { DenseTensor } from '../native/comparison.js';
import { METADATA_KEY, type Provenance } from '../read/files/provenance.js';
import { MAX_HEADER_BYTES, METADATA, tagOf } from '../read/files/safetensors.js';
import { byteLengthOf, bytesOf, DTYPES, type Dtype } from '../tensor/dtypes.js';
import type { Job, Work } from './job.js';
import { distinctKeys, escaped } from './keys.js';
import { replaceFile } from './output.js';
import { writing } from './sink.js';
import { copyValues, type ExportedTensor, provenanceMaker } from './values.js';

/** The header's own key, and halves of characters, which the library's JSON parser refuses. */
const UNSAFE = new RegExp(`^(?=${METADATA}$)_|\\p{Cs}`, 'gu');
/** No header has room for more, as each tensor takes over 75 bytes of it. */
const MAX_TENSORS = MAX_HEADER_BYTES / 75;

/** What is kept of a tensor until its values are copied. */
interface ListedTensor extends Pick<ExportedTensor, 'dtype' | 'shape' | 'byteLength' | 'series' | 'step'> {
  readonly provenance: Provenance;
  /** Where its values start, after the header. */
  start: number;
}

const widthOf = ({ dtype }: { dtype: Dtype }): number => DTYPES[dtype].bytes;

function* headerParts(entries: readonly ListedTensor[]): Generator<string> {
  // Metadata can only be text, so the provenances are JSON inside a string.
  yield `{"${METADATA}":{"${METADATA_KEY}":"[`;
  for (const [i, { provenance }] of entries.entries())
    yield (i > 0 ? ',' : '') + JSON.stringify(JSON.stringify(provenance)).slice(1, -1);
  yield ']"}';
  for (const { provenance, dtype, shape, start, byteLength } of entries) {
    const stored = dtype === 'complex128' ? [...shape, 2] : shape;
    const fields = { dtype: tagOf(dtype), shape: stored, data_offsets: [start, start + byteLength] };
    yield `,${JSON.stringify(provenance.key)}:${JSON.stringify(fields)}`;
  }
  yield '}';
}

/** The tensors that the header lists, from a later pass. A running dump gains tensors meanwhile, and may lose some. */
function* listed(entries: readonly ListedTensor[], tensors: Iterable<ExportedTensor>): Generator<ExportedTensor> {
  const fields = ['series', 'step', 'dtype', 'byteLength'] as const;
  let next = 0;
  for (const tensor of tensors) {
    if (tensor.stored === false || fields.some((field) => tensor[field] !== entries[next][field])) continue;
    yield tensor;
    if (++next === entries.length) return;
  }
  const problem = 'the dump lost tensors while it was exported. Try again once its program has ended.';
  throw new TensorDumpError('DAMAGED', problem);
}

/** One pass over the tensors makes the header, and one for each width of dtype copies values. */
function* writeFile(path: string, tensors: Iterable<ExportedTensor>, again: () => Iterable<ExportedTensor>): Work {
  const keyOf = distinctKeys((name) => escaped(name, UNSAFE));
  const provenanceOf = provenanceMaker();
  const entries: ListedTensor[] = [];
  for (const tensor of tensors) {
    const { dtype, shape, byteLength, series, step } = tensor;
    const provenance = provenanceOf(tensor, keyOf(tensor));
    if (entries.push({ provenance, dtype, shape, byteLength, series, step, start: 0 }) > MAX_TENSORS) break;
    yield 0;
  }
  // The format allows no padding, and PyTorch maps only aligned values, so the widest dtypes go first.
  const laidOut = entries.toSorted((a, b) => widthOf(b) - widthOf(a));
  for (let i = 1; i < laidOut.length; i++) laidOut[i].start = laidOut[i - 1].start + laidOut[i - 1].byteLength;
  let length = 0;
  for (const part of headerParts(entries)) length += Buffer.byteLength(part);
  if (length > MAX_HEADER_BYTES) {
    const problem = `the list of tensors is over the ${MAX_HEADER_BYTES} bytes that a safetensors header may have`;
    throw new TensorDumpError('LIMIT', `${problem}. Export a part with --name or --step.`);
  }
  const padded = Math.ceil(length / 8) * 8;
  yield* writing(path, function* (write) {
    write(bytesOf(BigUint64Array.of(BigInt(padded))));
    for (const part of headerParts(entries)) write(part);
    write(' '.repeat(padded - length));
    for (const width of new Set(laidOut.map(widthOf)))
      for (const tensor of listed(entries, again())) if (widthOf(tensor) === width) yield* copyValues(tensor, write);
  });
}

export function write({ dump, filter, tensors, out, output }: Job): Work {
  return writeFile(output.stage(out), tensors(), () => dump.tensors(filter));
}

/** A tensor in memory. Its values are row-major, one element a byte if they are narrower. */
type NamedDenseTensor = DenseTensor & { readonly name: string };

function exported({ name, dtype, shape, data }: NamedDenseTensor): ExportedTensor {
  const { byteLength } = data;
  const needed = byteLengthOf(dtype, shape);
  if (byteLength !== needed) throw unexpected('SHAPE', name, `${needed} bytes of ${dtype} for [${shape}]`, byteLength);
  const readInto = (target: Uint8Array, offset: number) =>
    target.set(bytesOf(data).subarray(offset, offset + target.length));
  return { name, dtype, shape, byteLength, readInto };
}

/**
 * Writes tensors as a safetensors file, making its folder and replacing any file in one step. `openDump` gives back
 * their names, dtypes and order, and the same tensors always make the same bytes.
 */
export function writeSafetensors(path: string, tensors: Iterable<NamedDenseTensor | ExportedTensor>): void {
  const all = Array.from(tensors, (tensor) => ('data' in tensor ? exported(tensor) : tensor));
  replaceFile(path, (temporary) => {
    for (const _bytes of writeFile(temporary, all, () => all));
  });
}
