// Accounts for every tensor and task of a run, from the frames that are there and from the streams' states.
import type { DumpSummary, Status, StreamInfo, TaskBegin, UnfinishedTask } from '../dump.js';
import type { StoredBatch } from './batch.js';
import type { StreamState } from './state.js';

export interface StreamTotals extends Pick<DumpSummary, 'recorded' | 'dropped' | 'overwritten' | 'unfinished'> {
  readonly id: string;
  readonly state: StreamState;
}

/** For one stream. */
export class Tally {
  nextSequence = 0;
  /** As the latest Drop frame has it. */
  dropped = 0;
  readonly #open = new Map<number, TaskBegin>();
  #overwritten = 0;
  #lastGap: 'overwritten' | 'damaged' | undefined;

  constructor(
    private readonly state: StreamState,
    private readonly stream: StreamInfo,
  ) {}

  addBatch({ count, columns, highlights, dropped }: StoredBatch): void {
    if (count > 0) this.#advance(columns.sequences[count - 1] + 1, count);
    this.dropped = dropped;
    for (const { event } of highlights) {
      if (event.kind === 'begin') this.#open.set(event.id, event);
      else if (event.kind === 'end') this.#open.delete(event.id);
    }
  }

  /** Frames are missing from here on. */
  addGap(cause: 'overwritten' | 'damaged'): void {
    this.#lastGap = cause;
  }

  totals(): StreamTotals {
    const { state } = this;
    const isRunning = state.status === 'running';
    // A kill may come between a tensor's frame and its count. A running stream counts the tensor under way as offered.
    const recorded = isRunning ? this.nextSequence : Math.max(state.recorded, this.nextSequence);
    const unrecorded = isRunning && state.lastDropReason === 0 ? 0 : state.offered - Math.max(state.recorded, recorded);
    this.#advance(recorded, 0);
    return {
      id: this.stream.id,
      state,
      recorded,
      dropped: Math.max(unrecorded, this.dropped),
      overwritten: this.#overwritten,
      unfinished: this.#unfinished(),
    };
  }

  /** Of the tensors up to a sequence number, `found` are there. The latest gap has the others. */
  #advance(sequence: number, found: number): void {
    if (this.#lastGap === 'overwritten') this.#overwritten += Math.max(0, sequence - this.nextSequence - found);
    this.nextSequence = sequence;
  }

  /** The state's slots are always right but few. The frames have all tasks, unless an end is missing from them. */
  #unfinished(): UnfinishedTask[] {
    const { state, stream } = this;
    const framesAreWhole = this.#lastGap === undefined && state.lostTaskEnds === 0;
    const tasks = new Map(state.openTasks.map((task) => [task.id, task]));
    for (const [id, task] of this.#open) if (framesAreWhole || tasks.has(id)) tasks.set(id, task);
    return [...tasks.values()].map(({ id, name, step }) => ({ id, name, step, stream })).sort((a, b) => a.id - b.id);
  }
}

const WORST_FIRST: readonly Status[] = ['failed', 'running', 'killed', 'aborted', 'complete'];

export function summarize(streams: readonly StreamTotals[]): DumpSummary {
  const states = new Map(streams.map(({ id, state }) => [id, state]));
  const all = [...states.values()];
  const born = all.filter((state) => state.condition !== 'unborn' || state.status === 'failed');
  // Under `tensordump run` the command's own ending decides, so a pool that kills its workers is still complete.
  const endings = (born.length > 0 ? born : all)
    .map((state) => (state.status === 'failed' ? state : (states.get(state.identity.supervisor ?? '') ?? state)))
    .sort((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
  const sum = (key: 'recorded' | 'dropped' | 'overwritten') => streams.reduce((total, it) => total + it[key], 0);
  const count = (key: 'watched' | 'wentWrong' | 'keptSteps') => all.reduce((total, state) => total + state[key], 0);
  return {
    status: endings[0]?.status ?? 'killed',
    reason: endings[0]?.reason ?? null,
    recorded: sum('recorded'),
    dropped: sum('dropped'),
    overwritten: sum('overwritten'),
    watched: count('watched'),
    wentWrong: count('wentWrong'),
    keptSteps: count('keptSteps'),
    unfinished: streams.flatMap(({ unfinished }) => unfinished),
  };
}
