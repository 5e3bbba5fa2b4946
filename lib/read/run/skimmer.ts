import { KIND } from '../../native/format.js';
import { DTYPES_BY_CODE } from '../../tensor/dtypes.js';
import { STAT } from '../../tensor/stats.js';
import type { DumpTensor, StreamInfo } from '../dump.js';
import { type Stretch, TRAIT } from '../skim.js';
import { AT, Heads, TENSOR_FLAG } from './frames.js';
import { type Origin, StoredTensor, seriesOf } from './tensor.js';
import { BATCH_BYTES, type Batch, type Resume } from './walk.js';

const MOST_ROWS = Math.ceil(BATCH_BYTES / AT.tensorLabel);

/** How far `resumeBefore` goes back, in bytes of heads: always the first, and at most the second. */
const CONTEXT_BYTES = [2 ** 20, 2 ** 23] as const;

const FLOAT_TRAIT = new Uint8Array(256);
for (const { code, kind } of DTYPES_BY_CODE)
  if (kind === 'float' || kind === 'complex') FLOAT_TRAIT[code] = TRAIT.float;

interface Bookmark extends Resume {
  /** The bytes of heads before it, and the step of the last tensor among them. */
  readonly bytesBefore: number;
  readonly stepBefore: number;
}

/** Splits one stream's batches into stretches, which it stands for itself, and the frames that need decoding. */
export class Skimmer implements Stretch {
  readonly kind = 'stretch';
  readonly stream: StreamInfo;
  count = 0;
  readonly steps = new Uint32Array(MOST_ROWS);
  readonly series = new Float64Array(MOST_ROWS);
  readonly maxAbs = new Float64Array(MOST_ROWS);
  readonly min = new Float64Array(MOST_ROWS);
  readonly max = new Float64Array(MOST_ROWS);
  readonly traits = new Uint8Array(MOST_ROWS);
  /** Every batch is read into this, so whatever is to outlast one is copied. */
  readonly buffer = Buffer.allocUnsafeSlow(BATCH_BYTES);

  readonly #origin: Origin;
  readonly #offsets = new Uint32Array(MOST_ROWS);
  #heads = new Heads(this.buffer);
  /** The offsets of the tasks that have begun in this stretch and not yet ended. */
  readonly #begun: number[] = [];
  #faultsSeen = 0;
  readonly #bookmarks: Bookmark[] = [];
  #bytes = 0;
  #step = 0;

  constructor(origin: Origin) {
    this.#origin = origin;
    this.stream = origin.stream;
  }

  get place(): number {
    return this.#bookmarks.length - 1;
  }

  get firstSequence(): number {
    return this.#heads.u64(this.#offsets[0] + AT.sequence);
  }

  tensor(row: number): DumpTensor {
    return new StoredTensor(this.#origin, this.#copy(this.#offsets[row]), 0);
  }

  /** Undefined for the start of the stream. */
  resumeBefore(place: number, step?: number): Resume | undefined {
    const marks = this.#bookmarks;
    let at = place;
    for (; at > 0 && step !== undefined; at--) {
      const behind = marks[place].bytesBefore - marks[at].bytesBefore;
      if (behind >= CONTEXT_BYTES[marks[at].stepBefore === step ? 1 : 0]) break;
    }
    return at > 0 ? marks[at] : undefined;
  }

  /** A batch whose values must be verified is all decoded. */
  *split({ heads, start, indexOffset }: Batch, mustVerify: boolean): Generator<Skimmer | Heads> {
    const { length } = heads.bytes;
    this.#bookmarks.push({ start, indexOffset, bytesBefore: this.#bytes, stepBefore: this.#step });
    this.#bytes += length;
    this.#heads = heads;
    if (mustVerify) return yield new Heads(new Uint8Array(heads.bytes));
    for (let at = 0; at < length; at += heads.u32(at + AT.headBytes)) {
      at = this.#fill(heads, at);
      if (this.count > 0) yield this;
      for (const begin of this.#begun.splice(0)) yield this.#copy(begin);
      if (at === length) return;
      yield this.#copy(at);
    }
  }

  #copy(at: number): Heads {
    const heads = this.#heads;
    return new Heads(new Uint8Array(heads.bytes.subarray(at, at + heads.u32(at + AT.headBytes))));
  }

  /** Fills the columns, and returns the offset of the frame that needs decoding, or of the end. This is the hot loop. */
  #fill({ bytes, words, doubles }: Heads, from: number): number {
    const { steps, series, maxAbs, min, max, traits } = this;
    const { ordinal } = this.#origin;
    const offsets = this.#offsets;
    const begun = this.#begun;
    let at = from;
    let count = 0;
    for (const end = bytes.length; at < end && count < MOST_ROWS; at += words[(at + AT.headBytes) >>> 2]) {
      const kind = bytes[at + AT.kind];
      if (kind === KIND.begin) begun.push(at);
      else if (kind === KIND.end) {
        const id = words[(at + AT.value) >>> 2];
        const isLatest = begun.length > 0 && words[(begun[begun.length - 1] + AT.value) >>> 2] === id;
        if (!isLatest || words[(at + AT.detail) >>> 2] !== 0) break;
        begun.pop();
      } else if (kind === KIND.tensor) {
        const stats = (at + AT.stats) >>> 3;
        const label = (at + AT.tensorLabel) >>> 2;
        const names = words[label];
        const more = words[label + 1];
        const shape = label + 2 + 2 * (((names & 0xffff) + (names >>> 16) + (more & 0xffff) + (more >>> 16) + 7) >>> 3);
        let size = 1;
        for (let i = shape, last = shape + 2 * bytes[at + AT.rank]; i < last; i += 2)
          size *= words[i] + words[i + 1] * 2 ** 32;
        if (size !== doubles[stats + STAT.count] || bytes[at + AT.flags] & TENSOR_FLAG.partial) break;
        const infinities = doubles[stats + STAT.posInf] + doubles[stats + STAT.negInf];
        const faults = (doubles[stats + STAT.nan] > 0 ? TRAIT.nan : 0) | (infinities > 0 ? TRAIT.inf : 0);
        if (faults & ~this.#faultsSeen) {
          this.#faultsSeen |= faults;
          break;
        }
        offsets[count] = at;
        steps[count] = words[(at + AT.step) >>> 2];
        series[count] = seriesOf(words, label, shape, ordinal);
        maxAbs[count] = Math.max(-doubles[stats + STAT.min], doubles[stats + STAT.max]);
        const anyFinite = size > doubles[stats + STAT.nan] + infinities;
        min[count] = anyFinite ? doubles[stats + STAT.min] : Number.NaN;
        max[count] = anyFinite ? doubles[stats + STAT.max] : Number.NaN;
        traits[count++] = faults | FLOAT_TRAIT[bytes[at + AT.dtype]];
      } else if (kind !== KIND.pad) break;
    }
    this.count = count;
    if (count > 0) this.#step = steps[count - 1];
    return at;
  }
}
