import { TensorDumpError, unexpected } from '../errors.js';
import { METADATA_KEY } from '../read/files/provenance.js';
import { MAX_HEADER_BYTES, METADATA, tagOf } from '../read/files/safetensors.js';
import { DTYPES, type Dtype, sizeOf } from '../tensor/dtypes.js';
import type { Job } from './export.js';
import { distinctKeys, escaped } from './keys.js';
import { Output } from './output.js';
import { type Work, writing } from './sink.js';
import { copyValues, type Exported, provenanceOf } from './values.js';

/** The header's own key, and halves of characters, which the library's JSON parser refuses. */
const UNSAFE = new RegExp(`^(?=${METADATA}$)_|\\p{Cs}`, 'gu');
/** Every tensor takes more of the header than this. */
const LEAST_ENTRY_BYTES = 80;

function overLimit(): TensorDumpError {
  const problem = `the list of tensors is over the ${MAX_HEADER_BYTES} bytes that a safetensors header may have`;
  return new TensorDumpError('LIMIT', `${problem}. Export a part with --name or --step.`);
}

function layOut(tensors: Iterable<Exported>): { header: Buffer; laidOut: Exported[] } {
  const keyOf = distinctKeys((name) => escaped(name, UNSAFE));
  const keyed: [string, Exported][] = [];
  for (const tensor of tensors)
    if (keyed.push([keyOf(tensor), tensor]) * LEAST_ENTRY_BYTES > MAX_HEADER_BYTES) throw overLimit();
  const provenances = `[${keyed.map(([key, tensor]) => JSON.stringify(provenanceOf(tensor, key))).join()}]`;
  // The format allows no padding, and PyTorch maps only aligned values, so the widest dtypes go first.
  keyed.sort(([, a], [, b]) => DTYPES[b.dtype].bytes - DTYPES[a.dtype].bytes);
  let end = 0;
  const entries = keyed.map(([key, { dtype, shape, byteLength }]) => {
    end += byteLength;
    const written = dtype === 'complex128' ? [...shape, 2] : shape;
    const entry = { dtype: tagOf(dtype), shape: written, data_offsets: [end - byteLength, end] };
    return `,${JSON.stringify(key)}:${JSON.stringify(entry)}`;
  });
  const json = `{"${METADATA}":${JSON.stringify({ [METADATA_KEY]: provenances })}${entries.join('')}}`;
  const length = Math.ceil(Buffer.byteLength(json) / 8) * 8;
  if (length > MAX_HEADER_BYTES) throw overLimit();
  const header = Buffer.alloc(8 + length, ' ');
  header.writeBigUInt64LE(BigInt(length));
  header.write(json, 8);
  return { header, laidOut: keyed.map(([, tensor]) => tensor) };
}

export function write({ tensors, out, output }: Pick<Job, 'out' | 'output'> & { tensors(): Iterable<Exported> }): Work {
  return writing(output.stage(out), function* (write) {
    const { header, laidOut } = layOut(tensors());
    write(header);
    for (const tensor of laidOut) yield* copyValues(tensor, write);
  });
}

/** A tensor in memory. Its values are row-major, one element a byte if they are narrower. */
export interface NamedValues {
  readonly name: string;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
  readonly data: ArrayBufferView;
}

function exported({ name, dtype, shape, data }: NamedValues): Exported {
  const { buffer, byteOffset, byteLength } = data;
  const needed = sizeOf(shape) * DTYPES[dtype].bytes;
  if (byteLength !== needed) throw unexpected('SHAPE', name, `${needed} bytes of ${dtype} for [${shape}]`, byteLength);
  const readInto = (target: Uint8Array, offset: number) =>
    target.set(new Uint8Array(buffer, byteOffset + offset, target.length));
  return { name, dtype, shape, byteLength, readInto };
}

/**
 * Writes tensors as a safetensors file, making its folder and replacing any file in one step. `openDump` gives back
 * their names, dtypes and order, and the same tensors always make the same bytes.
 */
export function writeSafetensors(path: string, tensors: Iterable<NamedValues | Exported>): void {
  const all = Array.from(tensors, (tensor) => ('data' in tensor ? exported(tensor) : tensor));
  const output = new Output(true);
  try {
    Array.from(write({ tensors: () => all, out: path, output }));
    output.commit();
  } catch (error) {
    output.discard();
    throw error;
  }
}
