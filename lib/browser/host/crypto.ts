// Stands in for `node:crypto`, whose SHA-1 is in a model's name. A page's own is asynchronous.
import { sha1 } from '@noble/hashes/legacy';
import { bytesToHex } from '@noble/hashes/utils';

export const createHash = (_algorithm: 'sha1') => ({
  update: (text: string) => ({ digest: (_encoding: 'hex') => bytesToHex(sha1(text)) }),
});
