import type { Task, TaskOptions } from '../recorder.js';
import type { HeldTask } from './held.js';

/** Tensors by name, as the program has them. */
export type Named = Readonly<Record<string, unknown>>;

/**
 * How an adapter runs a step at level `watch` without copying every tensor: it looks at the results itself, and records
 * into the step only once that is kept.
 */
export interface Watch {
  /** Whether the step's `record` and `beginTask` now work as at level `full`. */
  readonly isKept: boolean;
  /** Whether the option `when` is set. */
  readonly hasCondition: boolean;
  /** Begins a task that is in the dump, with its inputs, only if the process dies before it is released. */
  hold(name: string, options: TaskOptions): HeldTask;
  /** What `when` says. It never throws. */
  isWanted(outputs: Named, inputs: Named): boolean;
  /** Stores, once and with no count, why a result was not looked at. `check` then does not call the run clean. */
  skipResult(reason: string): void;
  /** Counts the step as wrong. True if its origin is worth finding, where that costs as much as a replay. */
  mayInvestigate(symptom: string): boolean;
  /** Counts the step as wrong, and keeps it unless enough of that origin are kept. `why` is told to the program. */
  keep(origin: string, why: string): boolean;
  /** Whether `keep` would keep the step. It counts nothing. */
  hasRoomFor(origin: string): boolean;
  /** Goes back to watching, if the step is kept and may never end. */
  resume(): void;
  /** Records a task whether or not the step is kept, for one that belongs to another step's fault. */
  beginKeptTask(name: string, options: TaskOptions): Task;
  /** Has `settle` called once if the step ends or the collector closes. Undefined takes that back. */
  beforeEnd(settle: (() => void) | undefined): void;
}
