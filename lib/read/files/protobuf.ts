import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { bytesAt, cutShort, type Input } from './source.js';

/** A field of a message, by where its value lies in the file. */
export interface Field {
  readonly number: number;
  readonly wire: WireType;
  readonly start: number;
  readonly end: number;
}

const WINDOW_BYTES = 64 * 1024;
/** A tag and the longest varint. */
const LOOKAHEAD = 16;

/** Reads a message through a window that slides along its file, so that no large field is ever loaded. */
export class MessageFile {
  #window = new BinaryReader(new Uint8Array(0));
  #windowStart = 0;

  constructor(private readonly file: Input) {}

  *fields(): Generator<Field> {
    for (let position = 0; position < this.file.size; ) {
      const reader = this.#at(position);
      const [number, wire] = reader.tag();
      const length = wire === WireType.LengthDelimited ? Number(reader.uint64()) : undefined;
      const start = this.#position;
      position = start + (length ?? reader.skip(wire, number).length);
      if (position > this.file.size) throw cutShort(this.file, position);
      yield { number, wire, start, end: position };
    }
  }

  /** The varints of a field, packed or single, in batches. */
  *varints<Value>({ start, end }: Field, read: (reader: BinaryReader) => Value): Generator<Value[]> {
    for (let position = start; position < end; ) {
      const reader = this.#at(position);
      const stop = Math.min(end - this.#windowStart, Math.max(reader.pos + 1, reader.len - LOOKAHEAD));
      const batch: Value[] = [];
      while (reader.pos < stop) batch.push(read(reader));
      position = this.#position;
      if (position > end) throw new RangeError('a number reaches past its field');
      yield batch;
    }
  }

  *bytes({ start, end }: Field): Generator<Uint8Array> {
    for (let at = start; at < end; at += WINDOW_BYTES) yield bytesAt(this.file, at, Math.min(WINDOW_BYTES, end - at));
  }

  get #position(): number {
    return this.#windowStart + this.#window.pos;
  }

  #at(position: number): BinaryReader {
    const windowEnd = this.#windowStart + this.#window.len;
    if (position < this.#windowStart || Math.min(position + LOOKAHEAD, this.file.size) > windowEnd) {
      this.#window = new BinaryReader(bytesAt(this.file, position, Math.min(WINDOW_BYTES, this.file.size - position)));
      this.#windowStart = position;
    }
    this.#window.pos = position - this.#windowStart;
    return this.#window;
  }
}
