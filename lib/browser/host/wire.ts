// Stands in for `@bufbuild/protobuf/wire`, of which onnx/wire.ts uses a fifth. The whole would take the module past 60 kB.
export const WireType = { Varint: 0, Bit64: 1, LengthDelimited: 2, Bit32: 5 };

export class BinaryReader {
  pos = 0;
  readonly len: number;

  constructor(private readonly bytes: Uint8Array) {
    this.len = bytes.length;
  }

  tag(): [field: number, wireType: number] {
    const tag = this.uint32();
    return [tag >>> 3, tag & 7];
  }

  /** The low bits of a varint of any length. */
  uint32(): number {
    let value = 0;
    for (let shift = 0, byte = 0x80; byte & 0x80; shift += 7) {
      if (this.pos >= this.len) throw new RangeError('premature EOF');
      byte = this.bytes[this.pos++];
      if (shift < 32) value |= (byte & 0x7f) << shift;
    }
    return value >>> 0;
  }

  uint64(): bigint {
    const bits = this.skip(WireType.Varint).reduceRight((sum, byte) => (sum << 7n) | BigInt(byte & 0x7f), 0n);
    return BigInt.asUintN(64, bits);
  }

  int64(): bigint {
    return BigInt.asIntN(64, this.uint64());
  }

  /** Gives the bytes of a number. */
  skip(wireType: number): Uint8Array {
    const start = this.pos;
    if (wireType === WireType.Varint) this.uint32();
    else if (wireType === WireType.Bit32) this.pos += 4;
    else if (wireType === WireType.Bit64) this.pos += 8;
    else throw new RangeError(`cannot skip wire type ${wireType}`);
    return this.bytes.subarray(start, this.pos);
  }
}

export class BinaryWriter {
  readonly #bytes: number[] = [];

  tag(field: number, wireType: number): this {
    return this.int64(field * 8 + wireType);
  }

  int64(value: number | bigint): this {
    let rest = BigInt.asUintN(64, BigInt(value));
    for (; rest > 0x7f; rest >>= 7n) this.#bytes.push(Number(rest & 0x7fn) | 0x80);
    this.#bytes.push(Number(rest));
    return this;
  }

  readonly uint32 = this.int64;

  string(text: string): this {
    const bytes = new TextEncoder().encode(text);
    this.int64(bytes.length);
    for (const byte of bytes) this.#bytes.push(byte);
    return this;
  }

  finish(): Uint8Array {
    return Uint8Array.from(this.#bytes.splice(0));
  }
}
