import zlib from 'node:zlib';

/** The checksum of zip files, which is not that of dumps. Node has had a faster one of its own since 20.15. */
export const crc32: (bytes: Uint8Array, seed: number) => number =
  zlib.crc32 ?? ((bytes, seed) => (require('crc-32') as typeof import('crc-32')).buf(bytes, seed) >>> 0);
