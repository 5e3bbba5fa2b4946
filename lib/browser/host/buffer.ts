// The bundler takes the global `Buffer` of the shared code from here. The whole class would be a sixth of the module.
const encoder = new TextEncoder();
const decoder = new TextDecoder('utf-8', { ignoreBOM: true });

class Bytes extends Uint8Array {
  /** As UTF-8. */
  override toString(): string {
    return decoder.decode(this);
  }

  override includes(wanted: string | number): boolean {
    const word = typeof wanted === 'string' ? encoder.encode(wanted) : [wanted];
    for (let at = this.indexOf(word[0]); at >= 0; at = this.indexOf(word[0], at + 1)) {
      if (word.every((byte, i) => this[at + i] === byte)) return true;
    }
    return false;
  }
}

export const Buffer = {
  /** A view of a buffer, or a copy of an array. */
  from: (...args: [ArrayBuffer, number, number] | [Uint8Array]): Bytes => Reflect.construct(Bytes, args),
  allocUnsafe: (length: number): Bytes => new Bytes(length),
  byteLength: (text: string): number => encoder.encode(text).length,

  concat(parts: readonly Uint8Array[]): Bytes {
    const whole = new Bytes(parts.reduce((length, part) => length + part.length, 0));
    let at = 0;
    for (const part of parts) {
      whole.set(part, at);
      at += part.length;
    }
    return whole;
  },

  compare(a: Uint8Array, b: Uint8Array): number {
    for (let i = 0; i < a.length && i < b.length; i++) if (a[i] !== b[i]) return Math.sign(a[i] - b[i]);
    return Math.sign(a.length - b.length);
  },
};
