// What a user would write in place of the collector, and the limits of the disk.
import { closeSync, constants, fdatasyncSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { crc32 } from 'node:zlib';
import { noise } from './measure.js';

/** The same figures as the collector's, in one pass. */
export function statsInJs(values: ArrayLike<number>): object {
  let [nan, posInf, negInf, zeros, min, max, sum, squares] = [0, 0, 0, 0, Infinity, -Infinity, 0, 0];
  for (let i = 0; i < values.length; i++) {
    const value = values[i];
    if (Number.isNaN(value)) nan++;
    else if (value === Infinity) posInf++;
    else if (value === -Infinity) negInf++;
    else {
      if (value === 0) zeros++;
      if (value < min) min = value;
      if (value > max) max = value;
      sum += value;
      squares += value * value;
    }
  }
  const count = values.length - nan - posInf - negInf;
  return {
    nan,
    posInf,
    negInf,
    zeros,
    min,
    max,
    mean: sum / count,
    std: Math.sqrt(squares / count - (sum / count) ** 2),
  };
}

/** `fs.writeSync` of the values, plus a JSON line. */
export class ScriptDump {
  readonly #paths: string[];
  readonly #values: number;
  readonly #lines: number;
  #offset = 0;

  constructor(folder: string) {
    this.#paths = ['values.bin', 'index.jsonl'].map((name) => join(folder, name));
    [this.#values, this.#lines] = this.#paths.map((path) => openSync(path, 'w'));
  }

  writeValues(data: NodeJS.ArrayBufferView): void {
    this.#offset += writeSync(this.#values, data);
  }

  writeLine(line: object): void {
    writeSync(this.#lines, `${JSON.stringify(line)}\n`);
  }

  record(name: string, data: NodeJS.ArrayBufferView, shape: readonly number[], dtype = 'float32'): void {
    this.writeLine({ name, dtype, shape, offset: this.#offset });
    this.writeValues(data);
  }

  recordChecked(name: string, data: Float32Array): void {
    this.writeLine({ name, shape: [data.length], offset: this.#offset, stats: statsInJs(data), crc: crc32(data) });
    this.writeValues(data);
  }

  sync(): void {
    for (const fd of [this.#values, this.#lines]) fdatasyncSync(fd);
  }

  remove(): void {
    for (const fd of [this.#values, this.#lines]) closeSync(fd);
    for (const path of this.#paths) rmSync(path);
  }
}

/** Puts this many bytes on the device with direct I/O, in pieces of 8 MiB, and then flushes the device's cache. */
export function directWrite(folder: string, bytes: number): { totalMs: number; flushMs: number } {
  // Wasm memory starts on a page, as direct I/O needs.
  const { Memory } = Reflect.get(globalThis, 'WebAssembly');
  const piece = new Float32Array(new Memory({ initial: 128 }).buffer as ArrayBuffer);
  piece.set(noise(piece.length));
  const path = join(folder, 'direct.bin');
  const start = performance.now();
  const fd = openSync(path, constants.O_WRONLY | constants.O_CREAT | constants.O_DIRECT);
  for (let done = 0; done < bytes; ) done += writeSync(fd, piece);
  const written = performance.now();
  fdatasyncSync(fd);
  const end = performance.now();
  closeSync(fd);
  rmSync(path);
  return { totalMs: end - start, flushMs: end - written };
}
