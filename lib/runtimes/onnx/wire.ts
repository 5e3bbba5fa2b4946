// Protobuf a field at a time, so that weights stay views of the file's bytes and unknown fields pass through.
import { BinaryReader, BinaryWriter, WireType } from '@bufbuild/protobuf/wire';

/** Field numbers, from onnx.proto. */
export const MODEL = { irVersion: 1, graph: 7, opsets: 8, functions: 25 } as const;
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
export const SPARSE = { values: 1 } as const;
export const VALUE = { name: 1, type: 2 } as const;
export const TYPE = { tensor: 1, sequence: 4, optional: 9, element: 1, shape: 2, dims: 1 } as const;
export const ENTRY = { key: 1, value: 2 } as const;

const NOTHING = new Uint8Array(0);
const utf8 = new TextDecoder('utf-8', { ignoreBOM: true });

export class Message {
  readonly #fields: Uint8Array[][] = [];

  constructor(readonly bytes: Uint8Array) {
    const reader = new BinaryReader(bytes);
    while (reader.pos < reader.len) {
      const [field, wireType] = reader.tag();
      this.#fields[field] ??= [];
      this.#fields[field].push(wireType === WireType.LengthDelimited ? reader.bytes() : reader.skip(wireType, field));
    }
  }

  has(field: number): boolean {
    return field in this.#fields;
  }

  all(field: number): readonly Uint8Array[] {
    return this.#fields[field] ?? [];
  }

  /** Every occurrence end to end, which is how both repeated numbers and a message given twice are merged. */
  joined(field: number): Uint8Array {
    const parts = this.all(field);
    return parts.length > 1 ? Buffer.concat(parts) : (parts[0] ?? NOTHING);
  }

  message(field: number): Message {
    return new Message(this.joined(field));
  }

  messages(field: number): Message[] {
    return this.all(field).map((bytes) => new Message(bytes));
  }

  strings(field: number): string[] {
    return this.all(field).map((bytes) => utf8.decode(bytes));
  }

  string(field: number): string {
    return this.strings(field).at(-1) ?? '';
  }

  *bigints(field: number): Iterable<bigint> {
    const reader = new BinaryReader(this.joined(field));
    while (reader.pos < reader.len) yield BigInt(reader.int64());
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
    return Array.from(this.bigints(field), Number);
  }

  int(field: number): number {
    return this.ints(field).at(-1) ?? 0;
  }

  floats(field: number): Float32Array {
    return new Float32Array(new Uint8Array(this.joined(field)).buffer);
  }
}

/** Encoded fields that are yet to be joined, so that nesting copies nothing. */
export type Chunks = readonly Uint8Array[];

export function intField(field: number, value: number): Chunks {
  return [new BinaryWriter().tag(field, WireType.Varint).int32(value).finish()];
}

export function stringField(field: number, value: string): Chunks {
  return [new BinaryWriter().tag(field, WireType.LengthDelimited).string(value).finish()];
}

export function messageField(field: number, ...parts: Chunks[]): Chunks {
  const chunks = parts.flat();
  const length = chunks.reduce((total, chunk) => total + chunk.length, 0);
  return [new BinaryWriter().tag(field, WireType.LengthDelimited).uint32(length).finish(), ...chunks];
}
