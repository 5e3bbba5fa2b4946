// Protobuf a field at a time, so that weights stay views of the file's bytes and unknown fields pass through.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Field numbers, from onnx.proto. */
export const MODEL = { irVersion: 1, graph: 7, opsets: 8, functions: 25 } as const;
export const OPSET = { version: 2 } as const;
export const FUNCTION = { name: 1, outputs: 5, nodes: 7, domain: 10 } as const;
export const GRAPH = { nodes: 1, name: 2, weights: 5, inputs: 11, outputs: 12, values: 13, sparseWeights: 15 } as const;
export const NODE = { inputs: 1, outputs: 2, name: 3, op: 4, attributes: 5, doc: 6, domain: 7, metadata: 9 } as const;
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
export const TENSOR = {
  dims: 1,
  element: 2,
  floats: 4,
  int32s: 5,
  int64s: 7,
  name: 8,
  raw: 9,
  doubles: 10,
  uint64s: 11,
  external: 13,
  dataLocation: 14,
} as const;
export const SPARSE = { values: 1, indices: 2, dims: 3 } as const;
export const VALUE = { name: 1, type: 2 } as const;
export const TYPE = { tensor: 1, sequence: 4, optional: 9, element: 1, shape: 2, dims: 1, extent: 1 } as const;
export const ENTRY = { key: 1, value: 2 } as const;

/** Encoded fields that are yet to be joined, so that nesting copies nothing. */
export type Chunks = readonly Uint8Array[];

/** One occurrence of a field. Its tag starts at `from`, and its value at `start`. */
export interface FieldSpan {
  readonly field: number;
  readonly wireType: WireType;
  readonly from: number;
  readonly start: number;
  readonly end: number;
}

/** A field reaches past the end of its message, to `end`. */
export class Overrun extends RangeError {
  constructor(readonly end: number) {
    super('a field reaches past the end of its message');
  }
}

const WINDOW_BYTES = 64 * 1024;
/** A tag and the longest varint. */
const LOOKAHEAD = 16;

/** The bytes of a message, in memory or in a file. They are read through a window, so no large field is loaded. */
class Encoding {
  #window = new BinaryReader(new Uint8Array(0));
  #windowStart = 0;

  constructor(
    readonly size: number,
    readonly slice: (start: number, end: number) => Buffer,
  ) {}

  get position(): number {
    return this.#windowStart + this.#window.pos;
  }

  /** A reader that has at least a tag and a number before it. */
  at(position: number): BinaryReader {
    if (
      position < this.#windowStart ||
      Math.min(position + LOOKAHEAD, this.size) > this.#windowStart + this.#window.len
    ) {
      this.#window = new BinaryReader(this.slice(position, Math.min(position + WINDOW_BYTES, this.size)));
      this.#windowStart = position;
    }
    this.#window.pos = position - this.#windowStart;
    return this.#window;
  }
}

export function openMessage(size: number, slice: Encoding['slice']): Message {
  const whole = { field: 0, wireType: WireType.LengthDelimited, from: 0, start: 0, end: size };
  return new Message(new Encoding(size, slice), whole);
}

export function parseMessage({ buffer, byteOffset, length }: Uint8Array): Message {
  const bytes = Buffer.from(buffer, byteOffset, length);
  return openMessage(length, (start, end) => bytes.subarray(start, end));
}

export class Message {
  constructor(
    private readonly encoding: Encoding,
    private readonly span: FieldSpan,
  ) {}

  /** The length of its encoding. */
  get size(): number {
    return this.span.end - this.span.start;
  }

  /** The occurrences of one field, or of all. */
  *spans(only?: number): Generator<FieldSpan> {
    for (let from = this.span.start, end = from; from < this.span.end; from = end) {
      const reader = this.encoding.at(from);
      const [field, wireType] = reader.tag();
      const length = wireType === WireType.LengthDelimited ? reader.uint32() : undefined;
      const start = this.encoding.position;
      end = start + (length ?? reader.skip(wireType, field).length);
      if (end > this.span.end) throw new Overrun(end);
      if (field === (only ?? field)) yield { field, wireType, from, start, end };
    }
  }

  /** Itself as the field that it is of the message around it, with `more` fields added. */
  asField(more?: Chunks): Chunks {
    const { field, from, start, end } = this.span;
    return more ? messageField(field, [this.encoding.slice(start, end)], more) : [this.encoding.slice(from, end)];
  }

  /** Its fields, but for these. */
  without(...fields: number[]): Chunks {
    const kept = [...this.spans()].filter(({ field }) => !fields.includes(field));
    return kept.map(({ from, end }) => this.encoding.slice(from, end));
  }

  has(field: number): boolean {
    return !this.spans(field).next().done;
  }

  /** Every occurrence end to end, which is how both repeated numbers and a message given twice are merged. */
  joined(field: number): Buffer {
    const parts = Array.from(this.spans(field), ({ start, end }) => this.encoding.slice(start, end));
    return parts.length === 1 ? parts[0] : Buffer.concat(parts);
  }

  message(field: number): Message {
    const messages = this.messages(field);
    return messages.length === 1 ? messages[0] : parseMessage(this.joined(field));
  }

  messages(field: number): Message[] {
    return Array.from(this.spans(field), (span) => new Message(this.encoding, span));
  }

  strings(field: number): string[] {
    return Array.from(this.spans(field), ({ start, end }) => this.encoding.slice(start, end).toString());
  }

  string(field: number): string {
    return this.strings(field).at(-1) ?? '';
  }

  ints(field: number): number[] {
    return [...this.varints(field, (reader) => Number(reader.int64()))].flat();
  }

  int(field: number): number {
    return this.ints(field).at(-1) ?? 0;
  }

  floats(field: number): Float32Array {
    return new Float32Array(new Uint8Array(this.joined(field)).buffer);
  }

  /** The numbers of a field, packed or single, a window's worth at a time. */
  *varints<Value>(field: number, read: (reader: BinaryReader) => Value): Generator<Value[]> {
    for (const { start, end } of this.spans(field)) {
      for (let position = start; position < end; ) {
        const reader = this.encoding.at(position);
        const stop = Math.min(reader.pos + end - position, Math.max(reader.pos + 1, reader.len - LOOKAHEAD));
        const batch: Value[] = [];
        while (reader.pos < stop) batch.push(read(reader));
        position = this.encoding.position;
        if (position > end) throw new RangeError('a number reaches past its field');
        yield batch;
      }
    }
  }

  /** The bytes of a field, a window's worth at a time. */
  *pieces(field: number): Generator<Uint8Array> {
    for (const { start, end } of this.spans(field)) {
      for (let at = start; at < end; at += WINDOW_BYTES)
        yield this.encoding.slice(at, Math.min(at + WINDOW_BYTES, end));
    }
  }
}

/** It keeps its buffer from one `finish` to the next. */
const writer = new BinaryWriter();

export function intField(field: number, value: number): Chunks {
  return [writer.tag(field, WireType.Varint).int64(value).finish()];
}

export function floatField(field: number, value: number): Chunks {
  return [writer.tag(field, WireType.Bit32).float(value).finish()];
}

export function stringField(field: number, value: string): Chunks {
  return [writer.tag(field, WireType.LengthDelimited).string(value).finish()];
}

export function messageField(field: number, ...parts: Chunks[]): Chunks {
  const chunks = parts.flat();
  const length = chunks.reduce((total, chunk) => total + chunk.length, 0);
  return [writer.tag(field, WireType.LengthDelimited).uint32(length).finish(), ...chunks];
}
