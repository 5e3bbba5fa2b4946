import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { type OpenOptions, openDump } from '../../lib/index.js';

/** All that a dump holds, read at once. */
export function contents(path: string, options?: OpenOptions) {
  const dump = openDump(path, options);
  try {
    const events = [...dump.events()];
    return {
      events,
      tensors: events.filter((event) => event.kind === 'tensor'),
      holes: events.filter((event) => event.kind === 'hole'),
      streams: dump.streams,
      ...dump.summary(),
    };
  } finally {
    dump.close();
  }
}

export const filesBelow = (folder: string): string[] =>
  readdirSync(folder, { recursive: true, encoding: 'utf8' })
    .map((name) => join(folder, name))
    .filter((path) => statSync(path).isFile())
    .sort();

export const bytesBelow = (folder: string): number =>
  filesBelow(folder).reduce((sum, path) => sum + statSync(path).size, 0);

export const bytesOf = (view: ArrayBufferView): Buffer => Buffer.from(view.buffer, view.byteOffset, view.byteLength);

/** A seeded source of numbers in [0, 1). */
export function seeded(seed: number): () => number {
  let state = Math.imul(seed + 1, 0x9e3779b1) | 1;
  return () => {
    state ^= state << 13;
    state ^= state >>> 17;
    state ^= state << 5;
    return (state >>> 0) / 2 ** 32;
  };
}
