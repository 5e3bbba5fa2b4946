import { AT, KIND } from '../../layout.js';
import type { TensorFilter } from '../dump.js';
import type { Heads } from './frames.js';

/** Tells from a frame's bytes that it is a whole tensor which cannot pass a filter, so that it need not be decoded. */
export type Sieve = (heads: Heads, at: number) => boolean;

/** Undefined if the bytes tell nothing about this filter. It is asked about the frames of a batch in their order. */
export function sieveFor({ name = '', task = '', step }: TensorFilter): Sieve | undefined {
  const literal = `${name}*${task}`.split(/[*?\\]/).reduce((a, b) => (b.length > a.length ? b : a));
  if (literal === '' && step === undefined) return undefined;
  const needle = Buffer.from(literal);
  let searched: Heads | undefined;
  let found = 0;
  return (heads, at) => {
    const { bytes } = heads;
    const next = at + heads.u32(at + AT.headBytes);
    // Only what follows a tensor shows that no piece of it is still to come.
    if (bytes[at + AT.kind] !== KIND.tensor || next === bytes.length) return false;
    if (bytes[next + AT.kind] === KIND.piece || bytes[next + AT.kind] === KIND.pad) return false;
    if (step !== undefined && heads.u32(at + AT.step) !== step) return true;
    if (literal === '') return false;
    if (heads !== searched || (found >= 0 && found < at)) found = bytes.indexOf(needle, at);
    searched = heads;
    return found < 0 || found >= next;
  };
}
