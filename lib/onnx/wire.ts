// Protobuf a field at a time, so that weights stay views of the file's bytes and unknown fields pass through.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Field numbers, from onnx.proto. */
export const MODEL = { irVersion: 1, graph: 7, opsets: 8, functions: 25 } as const;
export const OPSET = { version: 2 } as const;
export const FUNCTION = { name: 1, outputs: 5, nodes: 7, domain: 10 } as const;
export const GRAPH = { nodes: 1, name: 2, weights: 5, inputs: 11, outputs: 12, values: 13, sparseWeights: 15 } as const;
export const NODE = { inputs: 1, outputs: 2, name: 3, op: 4, attributes: 5, domain: 7 } as const;
export const ATTRIBUTE = {
  name: 1,
  float: 2,
  int: 3,
  string: 4,
  tensor: 5,
  graph: 6,
  floats: 7,
  ints: 8,
  type: 20,
  sparse: 22,
} as const;
export const SPARSE = { values: 1, indices: 2, dims: 3 } as const;
export const VALUE = { name: 1, type: 2 } as const;
export const TYPE = { tensor: 1, sequence: 4, optional: 9, element: 1, shape: 2, dims: 1 } as const;
export const ENTRY = { key: 1, value: 2 } as const;

/** Encoded fields that are yet to be joined, so that nesting copies nothing. */
export type Chunks = readonly Uint8Array[];

/** One occurrence of a field. Its tag starts at `from`, and its value at `start`. */
interface Span {
  readonly field: number;
  readonly from: number;
  readonly start: number;
  readonly end: number;
}

/** The messages inside one another share both, as a view or a reader for each would be most of the cost of parsing. */
interface Encoding {
  readonly bytes: Buffer;
  readonly reader: BinaryReader;
}

export function parseMessage({ buffer, byteOffset, length }: Uint8Array): Message {
  const reader = new BinaryReader(new Uint8Array(buffer, byteOffset, length));
  const bytes = Buffer.from(buffer, byteOffset, length);
  return new Message({ bytes, reader }, { field: 0, from: 0, start: 0, end: length });
}

class Message {
  readonly #encoding: Encoding;
  readonly #span: Span;
  readonly #fields: Span[] = [];

  constructor(encoding: Encoding, span: Span) {
    this.#encoding = encoding;
    this.#span = span;
    const { reader } = encoding;
    for (reader.pos = span.start; reader.pos < span.end; ) {
      const from = reader.pos;
      const [field, wireType] = reader.tag();
      const length = wireType === WireType.LengthDelimited ? reader.uint32() : undefined;
      const start = reader.pos;
      if (length !== undefined) reader.pos += length;
      else if (wireType === WireType.Varint) reader.uint32();
      else reader.skip(wireType, field);
      if (reader.pos > span.end) throw new RangeError('a field reaches past the end of its message');
      this.#fields.push({ field, from, start, end: reader.pos });
    }
  }

  /** The length of its encoding. */
  get size(): number {
    return this.#span.end - this.#span.start;
  }

  /** Itself as the field that it is of the message around it, with `more` fields added. */
  asField(more?: Chunks): Chunks {
    const { field, from, start, end } = this.#span;
    const { bytes } = this.#encoding;
    return more ? messageField(field, [bytes.subarray(start, end)], more) : [bytes.subarray(from, end)];
  }

  /** Its fields, but for these. */
  without(...fields: number[]): Chunks {
    const kept = this.#fields.filter(({ field }) => !fields.includes(field));
    return kept.map(({ from, end }) => this.#encoding.bytes.subarray(from, end));
  }

  has(field: number): boolean {
    return this.#fields.some((span) => span.field === field);
  }

  count(field: number): number {
    return this.#all(field).length;
  }

  /** Every occurrence end to end, which is how both repeated numbers and a message given twice are merged. */
  joined(field: number): Uint8Array {
    const parts = this.#all(field).map(({ start, end }) => this.#encoding.bytes.subarray(start, end));
    return parts.length === 1 ? parts[0] : Buffer.concat(parts);
  }

  message(field: number): Message {
    const spans = this.#all(field);
    return spans.length === 1 ? new Message(this.#encoding, spans[0]) : parseMessage(this.joined(field));
  }

  messages(field: number): Message[] {
    return this.#all(field).map((span) => new Message(this.#encoding, span));
  }

  strings(field: number): string[] {
    return this.#all(field).map(({ start, end }) => this.#encoding.bytes.toString('utf8', start, end));
  }

  string(field: number): string {
    const last = this.#fields.findLast((span) => span.field === field);
    return last ? this.#encoding.bytes.toString('utf8', last.start, last.end) : '';
  }

  bigints(field: number): bigint[] {
    return this.#varints(field, (reader) => BigInt(reader.int64()));
  }

  /** The low 32 bits of each number, without a bigint for each. */
  words(field: number): Uint32Array {
    const reader = new BinaryReader(this.joined(field));
    const words = new Uint32Array(reader.len);
    let count = 0;
    while (reader.pos < reader.len) words[count++] = reader.uint32();
    return words.subarray(0, count);
  }

  ints(field: number): number[] {
    return this.#varints(field, (reader) => Number(reader.int64()));
  }

  int(field: number): number {
    return this.ints(field).at(-1) ?? 0;
  }

  floats(field: number): Float32Array {
    return new Float32Array(new Uint8Array(this.joined(field)).buffer);
  }

  #all(field: number): readonly Span[] {
    return this.#fields.filter((span) => span.field === field);
  }

  #varints<Value>(field: number, read: (reader: BinaryReader) => Value): Value[] {
    const { reader } = this.#encoding;
    const values: Value[] = [];
    for (const { start, end } of this.#all(field)) {
      for (reader.pos = start; reader.pos < end; ) values.push(read(reader));
    }
    return values;
  }
}

export type { Message };

/** It keeps its buffer from one `finish` to the next. */
const writer = new BinaryWriter();

export function intField(field: number, value: number): Chunks {
  return [writer.tag(field, WireType.Varint).int32(value).finish()];
}

export function stringField(field: number, value: string): Chunks {
  return [writer.tag(field, WireType.LengthDelimited).string(value).finish()];
}

export function messageField(field: number, ...parts: Chunks[]): Chunks {
  const chunks = parts.flat();
  const length = chunks.reduce((total, chunk) => total + chunk.length, 0);
  return [writer.tag(field, WireType.LengthDelimited).uint32(length).finish(), ...chunks];
}
