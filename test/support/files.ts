import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { onTestFinished } from 'vitest';
import { openFiles } from '../../lib/read/files/open.js';
import { bytesOf } from './dump.js';
import { scratch } from './scratch.js';

/** An .npy file with this header text, which may be wrong. */
export function rawNpy(header: string, data: ArrayBufferView = new Uint8Array(0)): Buffer {
  const lead = Buffer.from('\x93NUMPY\x02\x00\x00\x00\x00\x00', 'latin1');
  lead.writeUInt32LE(header.length, 8);
  return Buffer.concat([lead, Buffer.from(header), bytesOf(data)]);
}

export function npy(descr: string, shape: readonly number[], data?: ArrayBufferView, fortran = false): Buffer {
  const extents = shape.map((extent) => `${extent},`).join(' ');
  return rawNpy(`{'descr': '${descr}', 'fortran_order': ${fortran ? 'True' : 'False'}, 'shape': (${extents})}\n`, data);
}

export function safetensors(header: object, data: ArrayBufferView = new Uint8Array(0)): Buffer {
  const json = Buffer.from(JSON.stringify(header));
  return Buffer.concat([bytesOf(BigUint64Array.of(BigInt(json.length))), json, bytesOf(data)]);
}

/** Writes a file into a new scratch folder. */
export function saved(name: string, content: Uint8Array | string): string {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/** The tensors of a file or folder, readable until the test ends. */
export function tensorsOf(path: string, options = {}) {
  const dump = openFiles(path, options);
  if (!dump) throw new Error(`no tensor files at ${path}`);
  onTestFinished(() => dump.close());
  return [...dump.tensors()];
}
