// Messages over a blocking socket. Each is a head, which V8 serializes, and then the bytes of its typed arrays, which go
// straight from their own memory into that of the copies.
import fs from 'node:fs';
import { DefaultDeserializer, DefaultSerializer } from 'node:v8';
import { bytesOf, type TypedArray } from '../../../tensor/dtypes.js';

// Taken now, so that the program's spies and stubs get none of these calls.
const { readSync, writeSync } = fs;

const MOST_BYTES_A_CALL = 2 ** 30;

export class ChannelClosed extends Error {}

class HeadWriter extends DefaultSerializer {
  readonly arrays: TypedArray[] = [];

  _writeHostObject(array: TypedArray): void {
    this.arrays.push(array);
    this.writeValue([array[Symbol.toStringTag], array.length]);
  }
}

class HeadReader extends DefaultDeserializer {
  /** They are yet to be filled. */
  readonly arrays: TypedArray[] = [];

  _readHostObject(): TypedArray {
    const [type, length] = this.readValue();
    const array: TypedArray = new (Reflect.get(globalThis, type))(length);
    this.arrays.push(array);
    return array;
  }
}

export class Channel<Sent, Received> {
  /** `onWait` is called whenever the socket's own timeout has passed. It throws to give up. */
  constructor(
    private readonly socket: number,
    private readonly onWait: () => void,
  ) {}

  send(message: Sent): void {
    const writer = new HeadWriter();
    writer.writeHeader();
    writer.writeValue(message);
    const head = writer.releaseBuffer();
    for (const array of [Uint32Array.of(head.length), head, ...writer.arrays]) this.#move(writeSync, array);
  }

  receive(): Received {
    const [length] = this.#move(readSync, new Uint32Array(1));
    const reader = new HeadReader(this.#move(readSync, Buffer.alloc(length)));
    reader.readHeader();
    const message = reader.readValue();
    for (const array of reader.arrays) this.#move(readSync, array);
    return message;
  }

  /** Reads or writes the whole array. */
  #move<Array extends TypedArray>(
    call: (fd: number, bytes: Uint8Array, offset: number, length: number, position: null) => number,
    array: Array,
  ): Array {
    const bytes = bytesOf(array);
    for (let done = 0; done < bytes.length; ) {
      try {
        const count = call(this.socket, bytes, done, Math.min(bytes.length - done, MOST_BYTES_A_CALL), null);
        if (count === 0) throw new ChannelClosed();
        done += count;
      } catch (error) {
        const { code } = error as NodeJS.ErrnoException;
        if (code !== 'EAGAIN' && code !== 'EINTR') throw new ChannelClosed();
        this.onWait();
      }
    }
    return array;
  }
}
