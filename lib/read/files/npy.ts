import { byteLengthOf, DTYPES, DTYPES_BY_CODE, type Dtype, type DtypeInfo } from '../../tensor/dtypes.js';
import { rowMajor } from './fortran.js';
import {
  bytesAt,
  CHANGED_LINE_ENDS,
  cutShort,
  extended,
  from,
  type Input,
  refusal,
  startsWith,
  swapped,
} from './source.js';
import { checkedShape, type ReadOptions, type TensorHeader } from './tensor.js';

export const NPY_MAGIC = '\x93NUMPY';
/** NumPy's own default is 10,000, and a numeric array with 64 axes needs under 2,000. */
const MAX_HEADER_BYTES = 64 * 1024;
/** The magic, the version and the header's length. */
const LONGEST_PREFIX = 12;

const TYPE_CODES = { bool: 'b', int: 'i', uint: 'u', float: 'f', complex: 'c' } as const;

const NOT_NUMBERS: Record<string, string> = {
  O: 'Python objects, which are a pickle and are never loaded',
  S: 'strings',
  U: 'strings',
  M: 'datetimes',
  m: 'time differences',
};

/** How a dtype is written. The floats that NumPy lacks are opaque bytes, as ml_dtypes saves them. */
export function descrOf({ name, kind, bytes }: DtypeInfo): string {
  if (kind === 'float' && !/^float\d+$/.test(name)) return `<V${bytes}`;
  return `${bytes === 1 ? '|' : '<'}${TYPE_CODES[kind]}${bytes}`;
}

/** By type code and width. */
const KNOWN = new Map<string, Dtype>([
  ...DTYPES_BY_CODE.filter((dtype) => dtype.bits >= 8 && !descrOf(dtype).includes('V')).map(
    (dtype): [string, Dtype] => [descrOf(dtype).slice(1), dtype.name],
  ),
  // Of the dtypes of ml_dtypes, only these two can be told from the way that they are saved.
  ['V2', 'bfloat16'],
  ['f1', 'float8_e5m2'],
]);

function dtypeOf(input: Input, descr: string, { dtype: asked, provenance }: ReadOptions): Dtype {
  if (provenance && descrOf(DTYPES[provenance.dtype]) === descr) return provenance.dtype;
  const type = descr.replace(/^[<>|=]/, '');
  if (asked && type === `V${DTYPES[asked].bytes}`) return asked;
  const known = KNOWN.get(type);
  if (known) return known;
  const fitting = DTYPES_BY_CODE.filter((dtype) => type === `V${dtype.bytes}`).map((dtype) => dtype.name);
  if (fitting.length > 0) {
    const problem = `it holds opaque bytes (${descr}). Say what they are with --dtype, one of ${fitting.join(', ')}.`;
    throw refusal(input, 'DTYPE', problem);
  }
  const content = NOT_NUMBERS[type[0]] ?? 'a dtype that is not supported';
  throw refusal(input, 'DTYPE', `it holds ${content} (${descr.slice(0, 40)}). Save numbers only, such as float32.`);
}

/** The text of the header at `offset`, and where the values start. */
function readHeader(input: Input, offset: number): { text: string; start: number } {
  const lead = bytesAt(input, offset, Math.min(LONGEST_PREFIX, input.size - offset));
  if (lead.toString('latin1', 0, NPY_MAGIC.length) !== NPY_MAGIC)
    throw refusal(input, 'FORMAT', 'it does not start as an .npy file does. Write it with numpy.save.');
  if (lead.length < LONGEST_PREFIX) throw cutShort(input, offset + LONGEST_PREFIX);
  const major = lead[NPY_MAGIC.length];
  if (major < 1 || major > 3)
    throw refusal(input, 'FORMAT', `it is .npy version ${major}, and versions 1 to 3 are supported.`);
  const prefix = major === 1 ? 10 : LONGEST_PREFIX;
  const length = lead.readUIntLE(8, prefix - 8);
  if (length > MAX_HEADER_BYTES)
    throw refusal(input, 'LIMIT', `its header claims ${length} bytes, over the limit of ${MAX_HEADER_BYTES}.`);
  return { text: bytesAt(input, offset + prefix, length).toString('latin1'), start: offset + prefix + length };
}

/** The header is a Python literal, of which only the three values are picked out: nothing is evaluated. */
function parseHeader(input: Input, text: string): { descr: string; fortran: boolean; shape: number[] } {
  if (text.endsWith('\r')) throw refusal(input, 'DAMAGED', `its header ends in CR, so ${CHANGED_LINE_ENDS}`);
  if (/['"]descr['"]\s*:\s*[[({]/.test(text))
    throw refusal(input, 'DTYPE', 'it holds a structured dtype. Save each field as an array of its own.');
  const descr = /['"]descr['"]\s*:\s*['"]([^'"]+)['"]/.exec(text)?.[1];
  const order = /['"]fortran_order['"]\s*:\s*(True|False)/.exec(text)?.[1];
  const extents = /['"]shape['"]\s*:\s*\(([\d\sL,]*)\)/.exec(text)?.[1];
  if (!descr || !order || extents === undefined)
    throw refusal(input, 'FORMAT', 'its header lacks a valid descr, fortran_order or shape. Save it again.');
  // Python 2 wrote long integers with an L.
  const items = extents.split(',').map((item) => item.trim().replace(/L$/, ''));
  if (items.at(-1) === '') items.pop();
  const shape = items.map((item) => (/^\d+$/.test(item) ? Number(item) : item));
  return { descr, fortran: order === 'True', shape: checkedShape(input, shape) };
}

/** The array that starts at `offset`, and where it ends. */
export function readArray(input: Input, offset: number, options: ReadOptions): [TensorHeader, end: number] {
  const { text, start } = readHeader(input, offset);
  const { descr, fortran, shape } = parseHeader(input, text);
  const dtype = DTYPES[dtypeOf(input, descr, options)];
  const end = start + byteLengthOf(dtype.name, shape);
  if (end > input.size) throw cutShort(input, end);
  const isBigEndian = descr.startsWith('>');
  const open = () => {
    const stored = extended(from(input, start), dtype);
    const values = isBigEndian ? swapped(stored, dtype) : stored;
    return fortran ? rowMajor(input.workspace, values, dtype, shape) : values;
  };
  return [{ dtype: dtype.name, shape, provenance: options.provenance, open }, end];
}

/** Calls of `numpy.save` on one open file put arrays one after another, and all of them are read. */
export function* readNpy(file: Input, options: ReadOptions): Generator<TensorHeader> {
  let offset = 0;
  do {
    const [array, end] = readArray(file, offset, options);
    yield array;
    offset = end;
  } while (startsWith(file, NPY_MAGIC, offset));
}
