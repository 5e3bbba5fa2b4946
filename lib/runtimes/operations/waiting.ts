// Copies of the operations of steps that have yet to be judged, within a bound on their memory.
import { currentLabel } from '../../record/label.js';
import type { Birth, Period } from './births.js';
import type { Finished } from './operation.js';
import { sizeInBytes } from './reader.js';
import type { StepWatcher } from './watcher.js';

const MAX_BYTES = 2 ** 26;
/** What a copy costs in memory besides its values. */
const COPY_BYTES = 4096;
/** A loop of eager operations may never let the event loop turn. Past this many, its harmless copies are let go. */
const MAX_EAGER_COPIES = 2048;

export interface OperationCopy {
  readonly operation: Finished;
  readonly step: StepWatcher;
  readonly period: Period;
  readonly label: string;
  /** The faults that it has met. */
  readonly births: readonly Birth[];
  readonly bytes: number;
}

export class WaitingOperations {
  #copies: OperationCopy[] = [];
  #bytes = 0;

  /** `live` are the faults that would matter if their period ended now. */
  constructor(private readonly live: ReadonlySet<Birth>) {}

  /** An operation in which a fault begins gets twice the room, as all else is of no use without it. */
  add(step: StepWatcher, period: Period, births: readonly Birth[], isOrigin: boolean, copy: () => Finished): void {
    const isCrowded = this.#bytes > MAX_BYTES || (step.isEager && this.#copies.length > MAX_EAGER_COPIES);
    if (isCrowded && (this.live.size === 0 || isOrigin)) {
      for (const birth of this.dropHarmless(() => true)) birth.isCut = true;
    }
    if (this.#bytes > (isOrigin ? 2 * MAX_BYTES : MAX_BYTES)) {
      for (const birth of births) birth.isCut = true;
      return;
    }
    const operation = copy();
    const bytes = COPY_BYTES + sizeInBytes(operation.inputs) + sizeInBytes(operation.outputs);
    this.#copies.push({ operation, step, period, label: currentLabel(), births, bytes });
    this.#bytes += bytes;
  }

  /** Lets go of the copies that pass a test, unless they have met a live fault. Gives the faults that they had met. */
  dropHarmless(test: (copy: OperationCopy) => boolean): Birth[] {
    const dropped = this.take((copy) => test(copy) && !copy.births.some((birth) => this.live.has(birth)));
    return dropped.flatMap(({ births }) => births);
  }

  /** Removes the copies that pass a test, and gives them. */
  take(test: (copy: OperationCopy) => boolean): OperationCopy[] {
    const taken = new Set(this.#copies.filter(test));
    this.#copies = this.#copies.filter((copy) => !taken.has(copy));
    for (const { bytes } of taken) this.#bytes -= bytes;
    return [...taken];
  }
}
