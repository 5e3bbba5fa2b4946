import { AT, KIND } from '../../layout.js';
import { storage } from '../../native/storage.js';
import type { DumpTensor, StreamInfo } from '../dump.js';
import type { Stretch } from '../skim.js';
import { Heads } from './frames.js';
import { type Home, StoredTensor } from './tensor.js';
import type { Batch, Resume } from './walk.js';

const BUFFER_BYTES = 2 ** 18;
const MOST_ROWS = Math.ceil(BUFFER_BYTES / AT.tensorLabel);

/** The fields of SkimCursor in native/format/skim.h. */
const CURSOR = { at: 0, ordinal: 1, faultsSeen: 2, rows: 3, begun: 4 } as const;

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
  readonly buffer = Buffer.allocUnsafeSlow(BUFFER_BYTES);
  /** By place. */
  readonly tensorsBefore: number[] = [];
  /** The position that it has come to. */
  end = 0;

  readonly #home: Home;
  readonly #offsets = new Uint32Array(MOST_ROWS);
  #heads = new Heads(this.buffer);
  readonly #begun = new Uint32Array(BUFFER_BYTES / 64);
  readonly #cursor = new Uint32Array(Object.keys(CURSOR).length);
  readonly #bookmarks: Resume[] = [];

  constructor(home: Home) {
    this.#home = home;
    this.stream = home.stream;
    this.#cursor[CURSOR.ordinal] = home.ordinal;
  }

  get place(): number {
    return this.#bookmarks.length - 1;
  }

  get firstSequence(): number {
    return this.#heads.u64(this.#offsets[0] + AT.sequence);
  }

  tensor(row: number): DumpTensor {
    return new StoredTensor(this.#home, this.#copy(this.#offsets[row]), 0);
  }

  /** Undefined for the start of the stream, and past its end. */
  resumeAt(place: number): Resume | undefined {
    return place > 0 ? this.#bookmarks[place] : undefined;
  }

  /** A batch whose values must be verified is all decoded. */
  *split({ heads, start, end, indexOffset }: Batch, tensors: number, mustVerify: boolean): Generator<Skimmer | Heads> {
    const { length } = heads.bytes;
    // The first place has the frames that outlived eviction too.
    this.tensorsBefore.push(this.#bookmarks.length === 0 ? 0 : tensors);
    this.#bookmarks.push({ start, indexOffset });
    this.end = end;
    this.#heads = heads;
    if (mustVerify) return yield new Heads(new Uint8Array(heads.bytes));
    for (let at = 0; at < length; at += heads.u32(at + AT.headBytes)) {
      // The pieces of a large tensor go together, as a call for each would cost more than they do.
      const pieces = at;
      while (at < length && heads.bytes[at + AT.kind] === KIND.piece) at += heads.u32(at + AT.headBytes);
      if (at > pieces) yield new Heads(new Uint8Array(heads.bytes.subarray(pieces, at)));
      at = this.#fill(heads, at);
      if (this.count > 0) yield this;
      for (let i = 0; i < this.#cursor[CURSOR.begun]; i++) yield this.#copy(this.#begun[i]);
      if (at === length) return;
      yield this.#copy(at);
    }
  }

  #copy(at: number): Heads {
    const heads = this.#heads;
    return new Heads(new Uint8Array(heads.bytes.subarray(at, at + heads.u32(at + AT.headBytes))));
  }

  /** Fills the columns, and returns the offset of the frame that needs decoding, or of the end. */
  #fill({ bytes }: Heads, from: number): number {
    const { steps, series, maxAbs, min, max, traits } = this;
    const cursor = this.#cursor;
    cursor[CURSOR.at] = from;
    storage().skim(bytes, cursor, this.#offsets, steps, series, maxAbs, min, max, traits, this.#begun);
    this.count = cursor[CURSOR.rows];
    return cursor[CURSOR.at];
  }
}
