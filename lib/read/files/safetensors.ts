import { unexpected } from '../../errors.js';
import { DTYPES, type Dtype, packedBytes, sizeOf } from '../../tensor/dtypes.js';
import { inOriginalOrder, isCount, METADATA_KEY, type Provenance, parseProvenances } from './provenance.js';
import { bytesAt, CHANGED_LINE_ENDS, cutShort, extended, from, type Input, refusal, unpacked } from './source.js';
import { checkedShape, type TensorHeader } from './tensor.js';

/** The safetensors library's own limit. */
export const MAX_HEADER_BYTES = 100_000_000;
export const METADATA = '__metadata__';

// In the order in which the safetensors library lays tensors out.
const TAGS = new Map<string, Dtype>([
  ['U64', 'uint64'],
  ['I64', 'int64'],
  ['F64', 'float64'],
  ['C64', 'complex64'],
  ['F32', 'float32'],
  ['U32', 'uint32'],
  ['I32', 'int32'],
  ['BF16', 'bfloat16'],
  ['F16', 'float16'],
  ['U16', 'uint16'],
  ['I16', 'int16'],
  ['F8_E5M2FNUZ', 'float8_e5m2fnuz'],
  ['F8_E4M3FNUZ', 'float8_e4m3fnuz'],
  ['F8_E8M0', 'float8_e8m0fnu'],
  ['F8_E4M3', 'float8_e4m3fn'],
  ['F8_E5M2', 'float8_e5m2'],
  ['I8', 'int8'],
  ['U8', 'uint8'],
  ['F4', 'float4_e2m1fn'],
  ['BOOL', 'bool'],
]);
const LAYOUT_ORDER = [...TAGS.values()];
const TAG_OF = new Map([...TAGS].map(([tag, dtype]) => [dtype, tag]));

/** How a dtype is written: those narrower than a byte take a whole one, and complex128 is pairs along a last axis. */
export function tagOf(dtype: Dtype): string {
  const { bits, kind } = DTYPES[dtype];
  if (bits < 8) return kind === 'int' ? 'I8' : 'U8';
  return TAG_OF.get(dtype) ?? 'F64';
}

interface HeaderEntry {
  name: string;
  dtype: Dtype;
  shape: number[];
  start: number;
  end: number;
}

/** The header's tensors, and the provenances in its metadata. */
function readHeader(file: Input): { entries: HeaderEntry[]; noted: string } {
  const length = Number(bytesAt(file, 0, 9).readBigUInt64LE());
  if (length > MAX_HEADER_BYTES) {
    const problem = `its header claims ${length} bytes, over the limit of ${MAX_HEADER_BYTES} for safetensors.`;
    throw refusal(file, 'LIMIT', problem);
  }
  const header = jsonOf(bytesAt(file, 8, length));
  if (typeof header !== 'object' || header === null || Array.isArray(header))
    throw refusal(file, 'FORMAT', 'its header is not the JSON of a safetensors file. Save it again.');
  const names = Object.keys(header).filter((name) => name !== METADATA);
  const noted = header[METADATA]?.[METADATA_KEY];
  return {
    entries: names.map((name) => entryOf(file, name, header[name], 8 + length)),
    noted: typeof noted === 'string' ? noted : '[]',
  };
}

function jsonOf(bytes: Buffer): Record<string, Record<string, unknown> | null> | undefined {
  try {
    return JSON.parse(bytes.toString().trimStart());
  } catch {
    return undefined;
  }
}

function entryOf(file: Input, name: string, described: unknown, dataStart: number): HeaderEntry {
  const label = `${file.label}, tensor ${name}`;
  const { dtype: tag, shape: claimed, data_offsets: offsets } = Object(described);
  const dtype = TAGS.get(tag);
  if (!dtype) throw unexpected('DTYPE', label, `one of the dtypes ${[...TAGS.keys()].join(', ')}`, tag);
  const shape = checkedShape({ label }, claimed);
  const bytes = packedBytes(DTYPES[dtype], sizeOf(shape));
  if (!Array.isArray(offsets) || !offsets.every(isCount) || offsets[1] - offsets[0] !== bytes)
    throw unexpected('DAMAGED', label, `data_offsets that are ${bytes} bytes apart`, offsets);
  const end = dataStart + offsets[1];
  if (end > file.size) throw cutShort(file, end);
  return { name, dtype, shape, start: end - bytes, end };
}

const byName = (a: HeaderEntry, b: HeaderEntry): number => (a.name < b.name ? -1 : 1);

/** The library sorts by dtype and name, and lists by name. Any other layout is a writer's choice, and is kept. */
function inListedOrder(laidOut: HeaderEntry[]): HeaderEntry[] {
  const compare = (a: HeaderEntry, b: HeaderEntry) =>
    LAYOUT_ORDER.indexOf(a.dtype) - LAYOUT_ORDER.indexOf(b.dtype) || byName(a, b);
  const filled = laidOut.filter(({ start, end }) => end > start);
  return filled.every((entry, i) => i === 0 || compare(filled[i - 1], entry) < 0) ? laidOut.sort(byName) : laidOut;
}

/** An entry as the tensor that `export` made it from, where the format lacks that one's dtype. */
function restored(
  file: Input,
  { name, dtype: stored, shape, start }: HeaderEntry,
  provenance?: Provenance,
): TensorHeader {
  const was = provenance && tagOf(provenance.dtype) === TAG_OF.get(stored) ? provenance.dtype : stored;
  const isPairs = was === 'complex128' && shape.at(-1) === 2;
  const dtype = isPairs || DTYPES[was].bits < 8 ? was : stored;
  // The format's own narrow dtype is packed, but `export` gives each element a byte.
  const open = () => (dtype === stored ? unpacked : extended)(from(file, start), DTYPES[dtype]);
  return { name, dtype, shape: isPairs ? shape.slice(0, -1) : shape, provenance, open };
}

export function* readSafetensors(file: Input): Generator<TensorHeader> {
  const { entries, noted } = readHeader(file);
  entries.sort((a, b) => a.start - b.start || a.end - b.end);
  const overlapping = entries.find((entry, i) => i > 0 && entry.start < entries[i - 1].end);
  if (overlapping) throw refusal(file, 'DAMAGED', `tensor ${overlapping.name} overlaps another. Save it again.`);
  if ((entries.at(-1)?.end ?? file.size) < file.size)
    throw refusal(file, 'DAMAGED', `it is longer than its header says, so ${CHANGED_LINE_ENDS}`);
  for (const [entry, provenance] of inOriginalOrder(inListedOrder(entries), parseProvenances(file, noted)))
    yield restored(file, entry, provenance);
}
