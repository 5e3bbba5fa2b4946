import { existsSync, readFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { AT, END_FLAG, KIND } from '../../layout.js';
import type { DumpEvent, Hole, StreamInfo } from '../dump.js';
import type { Stretch } from '../skim.js';
import { Heads, LABEL } from './frames.js';
import type { Sieve } from './sieve.js';
import type { Skimmer } from './skimmer.js';
import { heldSource, type Span, type StreamBytes } from './stream-bytes.js';
import { type StreamTotals, Tally } from './tally.js';
import { StoredTask } from './task.js';
import { type Home, StoredTensor } from './tensor.js';
import { type Resume, walk } from './walk.js';

export interface PassOptions {
  /** Called if the pass is taken to its end. */
  onEnd?(totals: StreamTotals): void;
  readonly skimmer?: Skimmer;
  readonly resume?: Resume;
  /** The position from which no further event is begun. */
  readonly end?: number;
  /** The tensors that it holds back are counted, and may be left out. */
  readonly sieve?: Sieve;
}

/** One reading of one stream: turns its frames into events. */
export class StreamPass {
  /** When the latest event was recorded, in microseconds. */
  time = 0;
  readonly #bytes: StreamBytes;
  readonly home: Home;
  readonly #tally: Tally;
  readonly #verify: boolean;
  /** Values past this position are checked, tensor by tensor, before they are given out. */
  #trustedEnd: number;
  /** A tensor whose pieces are still coming. */
  #pending: StoredTensor | undefined;

  constructor(bytes: StreamBytes, stream: StreamInfo, ordinal: number, verify: boolean) {
    this.#bytes = bytes;
    this.home = { stream, ordinal, source: bytes };
    this.#tally = new Tally(bytes.state, stream);
    this.#verify = verify;
    // With no arena, the last block of a stream that died may end in zeros where a frame was to go on.
    this.#trustedEnd = verify || bytes.arena ? Infinity : bytes.state.stored;
  }

  *events({ onEnd, skimmer, resume, end = Infinity, sieve }: PassOptions): Generator<DumpEvent | Stretch, void> {
    const { state, spans, folder } = this.#bytes;
    const tally = this.#tally;
    if (state.condition === 'damaged')
      yield tally.hole('damaged', 0, `the state file of ${basename(folder)} is damaged or missing`);

    let position = spans[0]?.start ?? state.head;
    if (resume) position = resume.start;
    else if (position > 0 && state.evicts) yield* this.#keptBefore(position);
    else position = 0;

    for (const span of spans) {
      if (resume && span.end <= resume.start) continue;
      const index = this.#verify ? 'verified' : 'trusted';
      for (const batch of walk(this.#bytes, span, { index, resume, buffer: skimmer?.buffer })) {
        // Later tensors may go on from these frames, or share their values.
        if (this.#verify && (!batch.isFromIndex || batch.start !== position)) this.#trustedEnd = -1;
        if (batch.start !== position) yield* this.#gap(position, batch.start, span);
        position = batch.end;
        const mustVerify = batch.end > this.#trustedEnd;
        for (const part of skimmer ? skimmer.split(batch, tally.nextSequence, mustVerify) : [batch.heads]) {
          if (part instanceof Heads) {
            for (let at = 0, length = part.bytes.length; at < length; at += part.u32(at + AT.headBytes)) {
              if (!this.#pending && end < Infinity && part.u64(at + AT.position) >= end) return;
              if (sieve?.(part, at)) {
                tally.countTensor(part.u64(at + AT.sequence));
                continue;
              }
              const event = this.#decode(this.home, part, at, mustVerify);
              if (event) yield event;
            }
          } else {
            tally.countTensor(part.firstSequence, part.count);
            yield part;
          }
        }
      }
    }
    if (position < state.head && !(state.isLocked && state.arenaBytes === 0)) yield* this.#gap(position, state.head);

    const totals = tally.totals();
    const lastDrops = tally.drops(totals.dropped, state.lastDropReason);
    if (lastDrops) yield lastDrops;
    onEnd?.(totals);
  }

  *#gap(from: number, to: number, next?: Span): Generator<Hole> {
    const { state, spans, folder } = this.#bytes;
    this.#pending = undefined;
    const span = spans.findLast(({ start }) => start <= from);
    // Its segment was evicted before this pass came to it; or the arena, which starts anywhere, is all that is left.
    if (state.evicts && (span?.path ? !existsSync(span.path) : span === next)) {
      yield this.#tally.gap('overwritten', 'keepLastBytes removed them');
    } else {
      yield this.#tally.gap('damaged', `bytes ${from} to ${to} of ${basename(folder)} are damaged or missing`);
    }
  }

  /** What outlived the eviction of the frames before `position`. */
  *#keptBefore(position: number): Generator<DumpEvent> {
    yield this.#tally.gap('overwritten', 'keepLastBytes removed them');
    const path = join(this.#bytes.folder, 'kept');
    const kept = new Heads(existsSync(path) ? new Uint8Array(readFileSync(path)) : new Uint8Array(0));
    for (let at = 0; at < kept.bytes.length; at += kept.frameBytes(at)) {
      if (!kept.isSound(at)) return yield this.#tally.hole('damaged', null, `${path} is damaged`);
      const start = kept.u64(at + AT.position);
      if (start >= position) return;
      const source = heldSource({ start, bytes: kept.bytes.subarray(at) });
      const event = this.#decode({ ...this.home, source }, kept, at, true);
      if (event) yield event;
    }
  }

  #decode(home: Home, heads: Heads, at: number, mustVerify: boolean): DumpEvent | undefined {
    const kind = heads.bytes[at + AT.kind];
    if (kind === KIND.pad) return undefined;
    if (kind === KIND.piece) {
      this.#pending?.addPiece(heads, at);
    } else {
      this.time = heads.u64(at + AT.time);
      if (kind !== KIND.tensor) return this.#decodeEvent(kind, heads, at);
      this.#pending = new StoredTensor(home, heads, at);
    }
    const tensor = this.#pending;
    if (!tensor?.isWhole) return undefined;
    this.#pending = undefined;
    this.#tally.countTensor(tensor.sequence);
    if (!mustVerify || tensor.verify()) return tensor;
    return this.#tally.hole(
      'damaged',
      1,
      `the values of ${JSON.stringify(tensor.name)} in step ${tensor.step} fail their checksum`,
    );
  }

  #decodeEvent(kind: number, heads: Heads, at: number): DumpEvent | undefined {
    const { stream } = this.home;
    const tally = this.#tally;
    const value = heads.u64(at + AT.value);
    const detail = heads.u32(at + AT.detail);
    if (kind === KIND.begin) {
      const task = new StoredTask(stream, heads, at);
      tally.begun.set(value, task);
      return task;
    }
    const endedWell = kind === KIND.end && (detail & END_FLAG.failed) === 0;
    const text = endedWell ? '' : heads.string(at + AT.eventLabel, LABEL.text);
    switch (kind) {
      case KIND.end:
        tally.begun.delete(value);
        return {
          kind: 'end',
          id: value,
          stream,
          error: endedWell ? null : text,
          lacksOutputs: (detail & END_FLAG.lacksOutputs) !== 0,
        };
      case KIND.drop:
        return tally.drops(value, detail);
      case KIND.skip:
        return tally.hole('skipped', value, text);
      case KIND.filter:
        return tally.hole('filtered', null, text);
      case KIND.note:
        return { kind: 'note', message: text, stream };
      case KIND.disagreement:
        return { ...JSON.parse(text), kind: 'disagreement', stream };
      default:
        return undefined;
    }
  }
}
