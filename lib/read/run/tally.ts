import { DROP_REASONS } from '../../layout.js';
import type { Hole, StreamInfo, TaskBegin, UnfinishedTask } from '../dump.js';
import type { StreamState } from './state.js';

const WHY_DROPPED: Record<(typeof DROP_REASONS)[number], string> = {
  none: 'the process died while it recorded them',
  bufferFull: 'the buffer was full',
  maxBytes: 'the dump had reached maxBytes',
  freeSpace: 'the disk was almost full',
  failure: 'the dump could not be written',
};

export interface StreamTotals {
  readonly state: StreamState;
  readonly recorded: number;
  readonly dropped: number;
  readonly overwritten: number;
  readonly unfinished: readonly UnfinishedTask[];
}

/** Accounts for every tensor and task of a stream, from the frames that are there and from its state. */
export class Tally {
  readonly begun = new Map<number, TaskBegin>();
  #nextSequence = 0;
  #overwritten = 0;
  #dropsTold = 0;
  #lastGap: 'overwritten' | 'damaged' | undefined;

  constructor(
    private readonly state: StreamState,
    private readonly stream: StreamInfo,
  ) {}

  get nextSequence(): number {
    return this.#nextSequence;
  }

  countTensor(sequence: number, count = 1): void {
    this.#reach(sequence);
    this.#nextSequence = sequence + count;
  }

  /** Frames are missing from here on. */
  gap(cause: 'overwritten' | 'damaged', reason: string): Hole {
    this.#lastGap = cause;
    return this.hole(cause, null, reason);
  }

  hole(cause: Hole['cause'], count: number | null, reason: string): Hole {
    return { kind: 'hole', cause, count, reason, stream: this.stream };
  }

  /** The hole for the drops that no earlier one has counted. */
  drops(total: number, reason: number): Hole | undefined {
    const count = total - this.#dropsTold;
    this.#dropsTold = total;
    return count > 0 ? this.hole('dropped', count, WHY_DROPPED[DROP_REASONS[reason]] ?? 'an unknown cause') : undefined;
  }

  totals(): StreamTotals {
    const { state } = this;
    const isRunning = state.status === 'running';
    // A kill may come between a tensor's frame and its count. A running stream counts the tensor under way as offered.
    const recorded = isRunning ? this.#nextSequence : Math.max(state.recorded, this.#nextSequence);
    const unrecorded = isRunning && state.lastDropReason === 0 ? 0 : state.offered - Math.max(state.recorded, recorded);
    this.#reach(recorded);
    this.#nextSequence = recorded;
    const dropped = Math.max(unrecorded, this.#dropsTold);
    return { state, recorded, dropped, overwritten: this.#overwritten, unfinished: this.#unfinished() };
  }

  #reach(sequence: number): void {
    if (sequence > this.#nextSequence && this.#lastGap === 'overwritten')
      this.#overwritten += sequence - this.#nextSequence;
  }

  /** The state's slots are always right but few. The frames have all tasks, unless an end is missing from them. */
  #unfinished(): UnfinishedTask[] {
    const { state, stream } = this;
    const framesAreWhole = this.#lastGap === undefined && state.lostTaskEnds === 0;
    const tasks = new Map(state.openTasks.map((task) => [task.id, task]));
    for (const [id, task] of this.begun) if (framesAreWhole || tasks.has(id)) tasks.set(id, task);
    return [...tasks.values()].map(({ id, name, step }) => ({ id, name, step, stream })).sort((a, b) => a.id - b.id);
  }
}
