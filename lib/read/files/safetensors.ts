import { unexpected } from '../../errors.js';
import { DTYPES, type Dtype, sizeOf } from '../../tensor/dtypes.js';
import { inOriginalOrder, isCount, METADATA_KEY, type Origin, parseOrigins } from './origin.js';
import { bytesAt, cutShort, extended, from, type Input, packedBytes, refusal, unpacked } from './source.js';
import { checkedShape, type Found } from './tensor.js';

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
const TAG_ORDER = [...TAGS.keys()];
const TAG_OF = new Map([...TAGS].map(([tag, dtype]) => [dtype, tag]));

/** How a dtype is written: those narrower than a byte take a whole one, and complex128 is pairs along a last axis. */
export function tagOf(dtype: Dtype): string {
  const { bits, kind } = DTYPES[dtype];
  if (bits < 8) return kind === 'int' ? 'I8' : 'U8';
  return TAG_OF.get(dtype) ?? 'F64';
}

interface Entry {
  name: string;
  tag: string;
  dtype: Dtype;
  shape: number[];
  start: number;
  end: number;
}

function readHeader(file: Input): { header: Record<string, unknown>; dataStart: number } {
  const lead = bytesAt(file, 0, 9);
  const length = Number(lead.readBigUInt64LE());
  const invalid = () => refusal(file, 'FORMAT', 'its header is not the JSON of a safetensors file. Save it again.');
  if (length > MAX_HEADER_BYTES) {
    const problem = `its header claims ${length} bytes, over the limit of ${MAX_HEADER_BYTES} for safetensors.`;
    throw refusal(file, 'LIMIT', problem);
  }
  const text = bytesAt(file, 8, length).toString();
  if (!text.trimStart().startsWith('{')) throw invalid();
  try {
    return { header: JSON.parse(text), dataStart: 8 + length };
  } catch {
    throw invalid();
  }
}

function entryOf(file: Input, name: string, described: unknown, dataStart: number): Entry {
  const place = { label: `${file.label}, tensor ${name}` };
  const { dtype: tag, shape: claimed, data_offsets: offsets } = Object(described);
  const dtype = TAGS.get(tag);
  if (!dtype) throw unexpected('DTYPE', place.label, `one of the dtypes ${TAG_ORDER.join(', ')}`, tag);
  const shape = checkedShape(place, claimed);
  const bytes = packedBytes(DTYPES[dtype], sizeOf(shape));
  if (!Array.isArray(offsets) || !offsets.every(isCount) || offsets[1] - offsets[0] !== bytes)
    throw unexpected('DAMAGED', place.label, `data_offsets that are ${bytes} bytes apart`, offsets);
  const end = dataStart + offsets[1];
  if (end > file.size) throw cutShort(file, end);
  return { name, tag, dtype, shape, start: end - bytes, end };
}

const byName = (a: Entry, b: Entry): number => (a.name < b.name ? -1 : 1);

/** The library sorts by dtype and name, and lists by name. Any other layout is a writer's choice, and is kept. */
function inListedOrder(laidOut: Entry[]): Entry[] {
  const compare = (a: Entry, b: Entry) => TAG_ORDER.indexOf(a.tag) - TAG_ORDER.indexOf(b.tag) || byName(a, b);
  const filled = laidOut.filter(({ start, end }) => end > start);
  return filled.every((entry, i) => i === 0 || compare(filled[i - 1], entry) < 0) ? laidOut.sort(byName) : laidOut;
}

function found(file: Input, { name, tag, dtype, shape, start }: Entry, origin: Origin | undefined): Found {
  const values = from(file, start);
  const restored = origin && tagOf(origin.dtype) === tag ? DTYPES[origin.dtype] : undefined;
  if (restored?.name === 'complex128' && shape.at(-1) === 2)
    return { name, dtype: restored.name, shape: shape.slice(0, -1), values, origin };
  if (restored && restored.bits < 8)
    return { name, dtype: restored.name, shape, values: extended(values, restored), origin };
  return { name, dtype, shape, values: unpacked(values, DTYPES[dtype]), origin };
}

export function read(file: Input): Found[] {
  const { header, dataStart } = readHeader(file);
  const entries = Object.entries(header)
    .filter(([name]) => name !== METADATA)
    .map(([name, described]) => entryOf(file, name, described, dataStart))
    .sort((a, b) => a.start - b.start || a.end - b.end);
  const overlapping = entries.find((entry, i) => i > 0 && entry.start < entries[i - 1].end);
  if (overlapping) throw refusal(file, 'DAMAGED', `tensor ${overlapping.name} overlaps another. Save it again.`);
  const origins = parseOrigins(file, Object(header[METADATA])[METADATA_KEY] ?? '[]');
  const byKey = new Map(inListedOrder(entries).map((entry) => [entry.name, entry]));
  return inOriginalOrder(byKey, origins).map(([entry, origin]) => found(file, entry, origin));
}
