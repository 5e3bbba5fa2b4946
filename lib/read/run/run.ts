import { basename } from 'node:path';
import { Descriptors } from '../descriptors.js';
import type {
  Batch,
  Dump,
  DumpEvent,
  DumpSummary,
  DumpTensor,
  OpenOptions,
  Reader,
  StreamInfo,
  TensorFilter,
} from '../dump.js';
import { filterTensors } from '../filter.js';
import { type FoundRun, streamsOf } from './discover.js';
import { mergeByTime } from './merge.js';
import { mendIndexes } from './repair.js';
import { readState, type StreamState } from './state.js';
import { StreamBytes } from './stream-bytes.js';
import { StreamReader } from './stream-reader.js';
import { type StreamTotals, summarize } from './tally.js';

interface Member {
  readonly folder: string;
  /** The same object in every pass, so that it can be a key. */
  readonly info: { -readonly [Key in keyof StreamInfo]: StreamInfo[Key] };
  state: StreamState;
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

  reader(verify = this.#verify): Reader {
    const streams = this.#open(verify);
    let tensors = 0;
    const pass = (function* () {
      for (const { batches } of streams.values()) {
        for (const batch of batches) {
          tensors += batch.count;
          yield batch;
        }
      }
    })();
    const indexOf = (stream: StreamInfo | null) => {
      for (const _batch of pass);
      return (stream && streams.get(stream)?.reader.batches) ?? [];
    };
    return {
      batches: () => pass,
      progress: () => [tensors],
      index: indexOf,
      seek: (stream, position) => indexOf(stream)[position].load(),
    };
  }

  events(): IterableIterator<DumpEvent> {
    return mergeByTime([...this.#open(this.#verify).values()].map(({ batches }) => batches));
  }

  tensors(filter: TensorFilter = {}): IterableIterator<DumpTensor> {
    return filterTensors(this.events(), filter);
  }

  summary(): DumpSummary {
    if (!this.#summary) for (const _batch of this.reader().batches());
    return this.#summary ?? summarize([]);
  }

  close(): void {
    this.#descriptors.close();
  }

  [Symbol.dispose](): void {
    this.close();
  }

  /** Starts a pass over each stream as it is now. Once all of them have ended, the summary is theirs. */
  #open(verify: boolean): Map<StreamInfo, { reader: StreamReader; batches: Iterable<Batch> }> {
    this.#refresh();
    const readers = [...this.#members.values()].map(({ folder, state, info }, ordinal) => {
      const bytes = new StreamBytes(folder, state, this.#descriptors);
      if (verify) mendIndexes(bytes);
      return new StreamReader(bytes, info, ordinal);
    });
    const totals: StreamTotals[] = [];
    let left = readers.length;
    const onEnd = () => {
      if (--left === 0) this.#summary = summarize(totals);
    };
    function* read(reader: StreamReader, ordinal: number): Generator<Batch> {
      totals[ordinal] = yield* reader.read(verify);
      onEnd();
    }
    return new Map(readers.map((reader, ordinal) => [reader.stream, { reader, batches: read(reader, ordinal) }]));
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
      if (!member) this.#members.set(id, { folder, info: infoOf(id, state), state });
      else {
        member.state = state;
        Object.assign(member.info, infoOf(id, state));
      }
    }
  }
}
