import { basename } from 'node:path';
import { Descriptors } from '../descriptors.js';
import type { Dump, DumpEvent, DumpSummary, DumpTensor, OpenOptions, StreamInfo, TensorFilter } from '../dump.js';
import { filterTensors } from '../filter.js';
import type { Skim, Stretch } from '../skim.js';
import { type FoundRun, streamsOf } from './discover.js';
import { mergeByTime, type Timed } from './merge.js';
import { summarize } from './outcome.js';
import { StreamPass } from './pass.js';
import { sieveFor } from './sieve.js';
import { Skimmer } from './skimmer.js';
import { readState, type StreamState } from './state.js';
import { StreamBytes } from './stream-bytes.js';
import type { StreamTotals } from './tally.js';

interface Member {
  readonly folder: string;
  /** The same object in every pass, so that it can be a key. */
  readonly info: { -readonly [Key in keyof StreamInfo]: StreamInfo[Key] };
  readonly ordinal: number;
  state: StreamState;
}

interface StreamSkim {
  readonly skimmer: Skimmer;
  readonly bytes: StreamBytes;
  readonly ordinal: number;
}

const isWrapper = ({ info, state }: Member): boolean => state.identity.supervisor === info.id;

function infoOf(
  id: string,
  { identity: { host, pid, thread, rank, level }, version, status }: StreamState,
): StreamInfo {
  return { id, host, pid, thread, rank, level, format: version, status };
}

/** A recorded run: the streams of all its processes and threads, read as one. */
export class RunDump implements Dump {
  readonly kind = 'run';
  readonly runId: string;
  readonly #folders: readonly string[];
  readonly #verify: boolean;
  readonly #descriptors = new Descriptors();
  readonly #members = new Map<string, Member>();
  #summary: DumpSummary | undefined;

  constructor(
    readonly path: string,
    { runId, folders }: FoundRun,
    { verify = false }: OpenOptions,
  ) {
    this.runId = runId;
    this.#folders = folders;
    this.#verify = verify;
    this.#refresh();
  }

  get streams(): readonly StreamInfo[] {
    return [...this.#members.values()]
      .filter((member) => !isWrapper(member) && member.state.condition !== 'unborn')
      .map(({ info }) => info)
      .sort((a, b) => a.rank - b.rank);
  }

  events(): IterableIterator<DumpEvent> {
    return this.#read({}) as IterableIterator<DumpEvent>;
  }

  skim(): Skim {
    const skims = new Map<StreamInfo, StreamSkim>();
    const of = (stream: StreamInfo) => skims.get(stream) as StreamSkim;
    return {
      events: this.#read({}, skims),
      place: (stream) => of(stream).skimmer.place,
      tensorsBefore: (stream) => of(stream).skimmer.tensorsBefore,
      reread(stream, place, until = Infinity) {
        const { skimmer, bytes, ordinal } = of(stream);
        const pass = new StreamPass(bytes, stream, ordinal, false);
        const range = { resume: skimmer.resumeAt(place), end: skimmer.resumeAt(until)?.start ?? skimmer.end };
        return pass.events(range) as Iterable<DumpEvent>;
      },
    };
  }

  /** Some tensors that fail the filter are left out. There are stretches only with `skims`, which it fills. */
  #read(filter: TensorFilter, skims?: Map<StreamInfo, StreamSkim>): IterableIterator<DumpEvent | Stretch> {
    this.#refresh();
    const members = [...this.#members.values()];
    const totals = new Map<string, StreamTotals>();
    const streams: (Timed<DumpEvent | Stretch> & { events: Generator<DumpEvent | Stretch, void> })[] = [];
    for (const member of members) {
      const bytes = new StreamBytes(member.folder, member.state, this.#descriptors);
      if (this.#verify) (require('./repair.js') as typeof import('./repair.js')).mendIndexes(bytes);
      const pass = new StreamPass(bytes, member.info, member.ordinal, this.#verify);
      const skimmer = skims && new Skimmer(pass.home);
      if (skimmer) skims.set(member.info, { skimmer, bytes, ordinal: member.ordinal });
      const onEnd = (it: StreamTotals): void => {
        if (totals.set(member.info.id, it).size === members.length) this.#summary = summarize(totals);
      };
      const events = pass.events({ onEnd, skimmer, sieve: sieveFor(filter) });
      // A wrapper has no events. Reading it now leaves most runs with one stream, which needs no merging.
      const isSilent = isWrapper(member) && member.state.head === 0 && members.length > 1;
      if (isSilent) events.next();
      else streams.push({ events, time: () => pass.time });
    }
    return streams.length === 1 ? streams[0].events : mergeByTime(streams);
  }

  tensors(filter: TensorFilter = {}): IterableIterator<DumpTensor> {
    return filterTensors(this.#read(filter) as Iterable<DumpEvent>, filter);
  }

  summary(): DumpSummary {
    if (!this.#summary) for (const _event of this.skim().events);
    return this.#summary ?? summarize(new Map());
  }

  close(): void {
    this.#descriptors.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** A running dump gains streams, and their states move on. */
  #refresh(): void {
    for (const folder of this.#folders.flatMap(streamsOf)) {
      const id = basename(folder);
      const member = this.#members.get(id);
      // The same stream may have been copied here twice.
      if (member && (member.folder !== folder || (!member.state.isLocked && member.state.status !== 'killed')))
        continue;
      const state = readState(folder);
      if (!member) this.#members.set(id, { folder, info: infoOf(id, state), ordinal: this.#members.size, state });
      else {
        member.state = state;
        Object.assign(member.info, infoOf(id, state));
      }
    }
  }
}
