import { TensorDumpError, unexpected } from '../errors.js';
import { PackedList } from '../read/files/packed-list.js';
import { METADATA_KEY } from '../read/files/provenance.js';
import { MAX_HEADER_BYTES, METADATA, tagOf } from '../read/files/safetensors.js';
import { byteLengthOf, bytesOf, DTYPES, type Dtype } from '../tensor/dtypes.js';
import type { Job } from './export.js';
import { distinctKeys, escaped } from './keys.js';
import { Output } from './output.js';
import { type Work, type Write, writing } from './sink.js';
import { copyValues, type Exported, provenanceMaker } from './values.js';

/** The header's own key, and halves of characters, which the library's JSON parser refuses. */
const UNSAFE = new RegExp(`^(?=${METADATA}$)_|\\p{Cs}`, 'gu');
const LENGTH_BYTES = 8;

/** What is kept of a tensor until its values are copied. `offset` is among the values whose dtype is as wide. */
type Listed = readonly [key: string, dtype: Dtype, shape: readonly number[], offset: number, identity: number];

/** Tells a tensor again. A running dump gains tensors between two passes, and may lose some. */
const identityOf = ({ series = 0, step }: Exported): number => series + (step ?? 0);

class Header {
  readonly tensors = new PackedList<Listed>();
  readonly #keyOf = distinctKeys((name) => escaped(name, UNSAFE));
  readonly #provenanceOf = provenanceMaker();
  readonly #bytesByWidth: number[] = [];
  #startByWidth: number[] = [];
  #length = 0;

  constructor(private readonly write: Write) {
    this.#append(`{"${METADATA}":{"${METADATA_KEY}":"[`);
  }

  add(tensor: Exported): void {
    const key = this.#keyOf(tensor);
    // Metadata can only be text, so this is JSON inside a string.
    const provenance = JSON.stringify(JSON.stringify(this.#provenanceOf(tensor, key))).slice(1, -1);
    this.#append(this.tensors.length > 0 ? `,${provenance}` : provenance);
    const width = DTYPES[tensor.dtype].bytes;
    const offset = this.#bytesByWidth[width] ?? 0;
    this.#bytesByWidth[width] = offset + tensor.byteLength;
    this.tensors.push([key, tensor.dtype, tensor.shape, offset, identityOf(tensor)]);
  }

  finish(): void {
    // The format allows no padding, and PyTorch maps only aligned values, so the widest dtypes go first.
    this.#startByWidth = this.#bytesByWidth.map((_, width, all) => all.slice(width + 1).reduce((a, b) => a + b, 0));
    this.#append(']"}');
    for (const listed of this.tensors) {
      const [key, dtype, shape] = listed;
      const start = this.#offsetOf(listed);
      const entry = {
        dtype: tagOf(dtype),
        shape: dtype === 'complex128' ? [...shape, 2] : shape,
        data_offsets: [start, start + byteLengthOf(dtype, shape)],
      };
      this.#append(`,${JSON.stringify(key)}:${JSON.stringify(entry)}`);
    }
    this.#append('}'.padEnd(8 - (this.#length % 8)));
    this.write(bytesOf(BigUint64Array.of(BigInt(this.#length))), 0);
  }

  /** Where a tensor's values go in the file, once the header is finished. */
  positionOf(listed: Listed): number {
    return LENGTH_BYTES + this.#length + this.#offsetOf(listed);
  }

  #offsetOf([, dtype, , offset]: Listed): number {
    return this.#startByWidth[DTYPES[dtype].bytes] + offset;
  }

  #append(text: string): void {
    this.write(text, LENGTH_BYTES + this.#length);
    this.#length += Buffer.byteLength(text);
    if (this.#length <= MAX_HEADER_BYTES) return;
    const problem = `the list of tensors is over the ${MAX_HEADER_BYTES} bytes that a safetensors header may have`;
    throw new TensorDumpError('LIMIT', `${problem}. Export a part with --name or --step.`);
  }
}

function isListed(tensor: Exported, [, dtype, shape, , identity]: Listed): boolean {
  const fits = tensor.dtype === dtype && tensor.byteLength === byteLengthOf(dtype, shape);
  return fits && tensor.stored !== false && identityOf(tensor) === identity;
}

/** The header comes first and tells of all tensors, so they are gone through twice. Holding them would take 2 kB each. */
function writeFile(path: string, tensors: Iterable<Exported>, again: () => Iterable<Exported>): Work {
  return writing(path, function* (write) {
    const header = new Header(write);
    for (const tensor of tensors) {
      header.add(tensor);
      yield 0;
    }
    header.finish();
    const waiting = header.tensors[Symbol.iterator]();
    let next = waiting.next();
    for (const tensor of again()) {
      if (next.done) return;
      if (!isListed(tensor, next.value)) continue;
      write('', header.positionOf(next.value));
      yield* copyValues(tensor, write);
      next = waiting.next();
    }
    if (next.done) return;
    const problem = 'the dump lost tensors while it was exported. Try again once its program has ended.';
    throw new TensorDumpError('DAMAGED', problem);
  });
}

export function write({ dump, filter, tensors, out, output }: Job): Work {
  return writeFile(output.stage(out), tensors(), () => dump.tensors(filter));
}

/** A tensor in memory. Its values are row-major, one element a byte if they are narrower. */
interface NamedValues {
  readonly name: string;
  readonly dtype: Dtype;
  readonly shape: readonly number[];
  readonly data: ArrayBufferView;
}

function exported({ name, dtype, shape, data }: NamedValues): Exported {
  const { buffer, byteOffset, byteLength } = data;
  const needed = byteLengthOf(dtype, shape);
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
    for (const _bytes of writeFile(output.stage(path), all, () => all));
    output.commit();
  } catch (error) {
    output.discard();
    throw error;
  }
}
