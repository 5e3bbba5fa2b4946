import { existsSync, realpathSync } from 'node:fs';
import { dirname, join, resolve, sep } from 'node:path';
import { WireType } from '@bufbuild/protobuf/wire';
import { messageOf, TensorDumpError } from '../../errors.js';
import { decodeValues, ELEMENTS, externalValues, plainValues } from '../../onnx/tensor-proto.js';
import { type Message, Overrun, openMessage, TENSOR } from '../../onnx/wire.js';
import { DTYPES, type DtypeInfo, packedBytes, sizeOf } from '../../tensor/dtypes.js';
import { isCount } from './provenance.js';
import {
  bytesAt,
  cutShort,
  FileInput,
  type FileSource,
  from,
  type Input,
  refusal,
  sequential,
  unpacked,
} from './source.js';
import { checkedShape, type TensorHeader } from './tensor.js';

/** The fields that are read whole, and how long they may be. */
const HEADER_FIELDS: readonly number[] = [TENSOR.dims, TENSOR.element, TENSOR.name, TENSOR.external];
const MAX_HEADER_BYTES = 128 * 1024;

function checkHeader(tensor: Message): void {
  let bytes = 0;
  for (const { field, wireType, from, end } of tensor.spans()) {
    // A model has its producer's name in this field.
    if (field === TENSOR.element && wireType !== WireType.Varint)
      throw new RangeError(`field ${field} is not a tensor's`);
    if (HEADER_FIELDS.includes(field)) bytes += end - from;
  }
  if (bytes > MAX_HEADER_BYTES) throw new RangeError(`its header is over the limit of ${MAX_HEADER_BYTES} bytes`);
  if (tensor.int(TENSOR.element) === 0) throw new RangeError('it has no data_type');
}

function externalSource(file: Input, location: string, offset: number, bytes: number): FileSource {
  const folder = realpathSync(dirname(file.label));
  const path = resolve(folder, location);
  if (!existsSync(path) || !realpathSync(path).startsWith(join(folder, sep)) || !isCount(offset))
    throw refusal(file, 'NOT_FOUND', `its values are kept in ${location}, which has to be a file in its folder.`);
  const data = new FileInput(file.workspace, path);
  if (offset + bytes > data.size) throw cutShort(data, offset + bytes);
  return from(data, offset);
}

const messageIn = (file: Input): Message => openMessage(file.size, (start, end) => bytesAt(file, start, end - start));

/** The values in the tensor's own file, and their length. */
function ownSource(file: Input, tensor: Message, dtype: DtypeInfo): [FileSource, bytes: number] {
  const plain = plainValues(tensor);
  if (plain) return [from(file, plain.start), plain.end - plain.start];
  let bytes = 0;
  for (const piece of decodeValues(tensor, dtype)) bytes += piece.length;
  return [sequential(file, () => decodeValues(messageIn(file), dtype)), bytes];
}

function readTensor(file: Input): TensorHeader {
  const tensor = messageIn(file);
  checkHeader(tensor);
  const dataType = tensor.int(TENSOR.element);
  const element = ELEMENTS[dataType];
  if (!element || element === 'string') {
    const content = element ? 'strings' : `data_type ${dataType}, which is not supported`;
    throw refusal(file, 'DTYPE', `it holds ${content}. Save numbers only, such as float32.`);
  }
  const dtype = DTYPES[element];
  const shape = checkedShape(file, tensor.ints(TENSOR.dims));
  const expected = packedBytes(dtype, sizeOf(shape));
  const external = externalValues(tensor);
  const [source, bytes] = external
    ? [externalSource(file, external.location, external.offset, expected), expected]
    : ownSource(file, tensor, dtype);
  if (bytes !== expected)
    throw refusal(file, 'DAMAGED', `its shape needs ${expected} bytes of values, but it has ${bytes}. Save it again.`);
  return {
    name: tensor.string(TENSOR.name) || undefined,
    dtype: dtype.name,
    shape,
    open: () => unpacked(source, dtype),
  };
}

export function readTensorProto(file: Input): TensorHeader[] {
  try {
    return [readTensor(file)];
  } catch (error) {
    if (error instanceof TensorDumpError || 'syscall' in Object(error)) throw error;
    if (error instanceof Overrun && error.end > file.size) throw cutShort(file, error.end);
    const problem = `it is not a single ONNX tensor (${messageOf(error)})`;
    throw refusal(file, 'FORMAT', `${problem}. If it is a model, record a run of it with "tensordump run".`);
  }
}
