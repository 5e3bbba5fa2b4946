import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { messageOf, TensorDumpError } from '../../errors.js';
import { MAX_NDIM } from '../../layout.js';
import { ELEMENTS, TENSOR } from '../../onnx/onnx-proto.js';
import { DTYPES, type Dtype, type DtypeInfo, packedBytes, sizeOf } from '../../tensor/dtypes.js';
import { type Field, MessageFile } from './protobuf.js';
import { isCount } from './provenance.js';
import {
  bytesAt,
  cutShort,
  FileInput,
  from,
  type Input,
  refusal,
  type Source,
  sequential,
  unpacked,
} from './source.js';
import { checkedShape, type Found } from './tensor.js';

/** The field that has a dtype's values if `raw_data` does not, where that is not `int32_data`. */
const TYPED_FIELDS: Partial<Record<Dtype, number>> = {
  float32: TENSOR.floats,
  complex64: TENSOR.floats,
  float64: TENSOR.doubles,
  complex128: TENSOR.doubles,
  int64: TENSOR.int64s,
  uint32: TENSOR.uint64s,
  uint64: TENSOR.uint64s,
};

const MAX_TEXT_BYTES = 64 * 1024;

interface Description {
  name?: string;
  dims: number[];
  dataType: number;
  raw?: Field;
  external: Partial<Record<'location' | 'offset', string>>;
}

/** A stretch of the tensor's own file or of another, or the number of a repeated field that has to be decoded. */
type Place = { start: number; external?: string } | { field: number };

function describe(file: Input, message: MessageFile): Description {
  const found: Description = { dims: [], dataType: 0, external: {} };
  const numbers = (field: Field) => message.varints(field, (reader) => Number(reader.int64())).next().value ?? [];
  const text = ({ start, end }: Field) => {
    if (end - start > MAX_TEXT_BYTES) throw new RangeError(`a text is over the limit of ${MAX_TEXT_BYTES} bytes`);
    return bytesAt(file, start, end - start);
  };
  for (const field of message.fields()) {
    const { number, wire } = field;
    if (number === TENSOR.segment || (number === TENSOR.element && wire !== WireType.Varint))
      throw new RangeError(`field ${number} is not a tensor's`);
    if (number === TENSOR.dims && found.dims.length <= MAX_NDIM) found.dims = found.dims.concat(numbers(field));
    else if (number === TENSOR.element) [found.dataType] = numbers(field);
    else if (number === TENSOR.name) found.name = text(field).toString() || undefined;
    else if (number === TENSOR.raw) found.raw = field;
    else if (number === TENSOR.external) {
      const pair: string[] = [];
      for (const reader = new BinaryReader(text(field)); reader.pos < reader.len; )
        pair[Math.min(3, reader.tag()[0])] = reader.string();
      if (pair[1] === 'location' || pair[1] === 'offset') found.external[pair[1]] = pair[2];
    }
  }
  if (found.dataType === 0) throw new RangeError('it has no data_type');
  return found;
}

function externalPlace(file: Input, location: string, offset: number, bytes: number): Place {
  const folder = realpathSync(dirname(file.label));
  const path = resolve(folder, location);
  if (!existsSync(path) || !realpathSync(path).startsWith(join(folder, sep)) || !isCount(offset))
    throw refusal(file, 'NOT_FOUND', `its values are kept in ${location}, which has to be a file in its folder.`);
  const data = new FileInput(file.workspace, path);
  if (offset + bytes > data.size) throw cutShort(data, offset + bytes);
  return { start: offset, external: path };
}

/** The low bytes of each varint, which are an element's bits. */
function* narrowed(message: MessageFile, field: Field, bytes: number): Generator<Uint8Array> {
  if (bytes === 8) {
    for (const batch of message.varints(field, (reader) => BigInt(reader.uint64())))
      yield new Uint8Array(new BigUint64Array(batch).buffer);
    return;
  }
  const array = bytes === 4 ? Uint32Array : bytes === 2 ? Uint16Array : Uint8Array;
  for (const batch of message.varints(field, (reader) => reader.uint32()))
    yield new Uint8Array(new array(batch).buffer);
}

const isFixedWidth = (number: number): boolean => number === TENSOR.floats || number === TENSOR.doubles;

/** A repeated field may come in any number of parts. */
function* partsOf(message: MessageFile, number: number): Generator<Field> {
  for (const field of message.fields()) if (field.number === number) yield field;
}

function* decoded(message: MessageFile, number: number, dtype: DtypeInfo): Generator<Uint8Array> {
  for (const field of partsOf(message, number))
    yield* isFixedWidth(number) ? message.bytes(field) : narrowed(message, field, dtype.bytes);
}

const stretchOf = ({ start, end }: Field): [Place, bytes: number] => [{ start }, end - start];

function repeatedPlace(message: MessageFile, number: number, dtype: DtypeInfo): [Place, bytes: number] {
  const [first, second] = partsOf(message, number);
  if (isFixedWidth(number) && first && !second) return stretchOf(first);
  let bytes = 0;
  for (const chunk of decoded(message, number, dtype)) bytes += chunk.length;
  return [{ field: number }, bytes];
}

function readTensor(file: Input): Found<Place> {
  const message = new MessageFile(file);
  const { name, dims, dataType, raw, external } = describe(file, message);
  const element = ELEMENTS[dataType];
  if (!element || element === 'string') {
    const content = element ? 'strings' : `data_type ${dataType}, which is not supported`;
    throw refusal(file, 'DTYPE', `it holds ${content}. Save numbers only, such as float32.`);
  }
  const dtype = DTYPES[element];
  const shape = checkedShape(file, dims);
  const expected = packedBytes(dtype, sizeOf(shape));
  const [place, bytes] = external.location
    ? [externalPlace(file, external.location, Number(external.offset ?? 0), expected), expected]
    : raw
      ? stretchOf(raw)
      : repeatedPlace(message, TYPED_FIELDS[element] ?? TENSOR.int32s, dtype);
  if (bytes !== expected)
    throw refusal(file, 'DAMAGED', `its shape needs ${expected} bytes of values, but it has ${bytes}. Save it again.`);
  return { name, dtype: dtype.name, shape, place };
}

export function read(file: Input): Found<Place>[] {
  try {
    return [readTensor(file)];
  } catch (error) {
    if (error instanceof TensorDumpError || 'syscall' in Object(error)) throw error;
    const problem = `it is not a single ONNX tensor (${messageOf(error)})`;
    throw refusal(file, 'FORMAT', `${problem}. If it is a model, record a run of it with "tensordump run".`);
  }
}

export function valuesOf(file: Input, { dtype, place }: Found<Place>): Source {
  const stored =
    'field' in place
      ? sequential(file, () => decoded(new MessageFile(file), place.field, DTYPES[dtype]))
      : from(place.external ? new FileInput(file.workspace, place.external) : file, place.start);
  return unpacked(stored, DTYPES[dtype]);
}
