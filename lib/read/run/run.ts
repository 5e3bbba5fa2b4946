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
import { filterTensors, rowSelector } from '../filter.js';
import { eventsOf, readerOf } from '../reader.js';
import { SharedMemory } from './batch.js';
import { type FoundRun, streamsOf } from './discover.js';
import { mendIndexes } from './repair.js';
import { readState, type StreamState } from './state.js';
import { StreamBytes } from './stream-bytes.js';
import { StreamReader } from './stream-reader.js';
import { type StreamTotals, summarize } from './tally.js';

interface FoundStream {
  readonly folder: string;
  /** The same object in every pass, so that it can be a key. */
  readonly info: StreamInfo;
  readonly state: StreamState;
}

const isWrapper = ({ info, state }: FoundStream): boolean => state.identity.supervisor === info.id;

/** A recorded run: the streams of all its processes and threads, read as one. */
export class RunDump implements Dump {
  readonly kind = 'run';
  readonly runId: string;
  readonly #folders: readonly string[];
  readonly #verify: boolean;
  readonly #descriptors = new Descriptors();
  readonly #found = new Map<string, FoundStream>();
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
    return [...this.#found.values()]
      .filter((stream) => !isWrapper(stream) && stream.state.condition !== 'unborn')
      .map(({ info }) => info)
      .sort((a, b) => a.rank - b.rank);
  }

  reader(verify = this.#verify): Reader {
    return readerOf(this.#batchesOfStreams(verify, new SharedMemory()));
  }

  events(): IterableIterator<DumpEvent> {
    return eventsOf(this.#batchesOfStreams(this.#verify));
  }

  tensors(filter: TensorFilter = {}): IterableIterator<DumpTensor> {
    return filterTensors(eventsOf(this.#batchesOfStreams(this.#verify), rowSelector(filter)), filter);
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
  #batchesOfStreams(verify: boolean, shared?: SharedMemory): Iterable<Batch>[] {
    this.#refresh();
    const totals: StreamTotals[] = [];
    let unread = this.#found.size;
    return [...this.#found.values()].map(({ folder, state, info }, ordinal) => {
      const bytes = new StreamBytes(folder, state, this.#descriptors);
      if (verify) mendIndexes(bytes);
      return new StreamReader(bytes, info, ordinal, shared).read(verify, (total) => {
        totals[ordinal] = total;
        if (--unread === 0) this.#summary = summarize(totals);
      });
    });
  }

  /** A running dump gains streams, and their states move on. */
  #refresh(): void {
    for (const folder of this.#folders.flatMap(streamsOf)) {
      const id = basename(folder);
      const known = this.#found.get(id);
      // The same stream may have been copied here twice.
      if (known && (known.folder !== folder || (!known.state.isLocked && known.state.status !== 'killed'))) continue;
      const state = readState(folder);
      const { host, pid, thread, rank, level } = state.identity;
      const info = { id, host, pid, thread, rank, level, format: state.version, status: state.status };
      this.#found.set(id, { folder, state, info: Object.assign(known?.info ?? {}, info) });
    }
  }
}
