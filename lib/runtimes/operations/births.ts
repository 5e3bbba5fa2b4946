// A NaN or an Inf at level `watch`, from the operation in which it began until it has been judged.

import { currentLabel } from '../../record/label.js';
import type { Watch } from '../../record/recorder.js';
import { countOf, type Fault } from '../../record/watch/fault.js';
import type { NonFinite, Stats } from '../../tensor/stats.js';
import type { Compiled, Finished } from './operation.js';
import { isLogOfZero, looksLikeMask, type Observation } from './rules.js';
import type { StepWatcher } from './watcher.js';

/** So many eager operations on the result of a kept step are kept too, to show what the program did with it. */
const TAIL = 32;

/** The time that a guard has: a model's step, or for eager operations one turn of the event loop. */
export interface Period {
  /** A step of it, whose `beforeEnd` is set. */
  readonly watch: Watch;
  isOver: boolean;
  /** The faults that a model's step returned. They are judged with it, wherever they have gone since. */
  inResults?: readonly Birth[];
}

export const originOf = ({ kind, name }: Fault): string => `${kind} ${name}`;

/** A NaN comes before an Inf, as in `check`. */
export const byImportance = (a: Birth, b: Birth): number =>
  Number(b.kind === 'NaN') - Number(a.kind === 'NaN') || a.at - b.at;

export class Birth implements Fault {
  readonly kind: NonFinite;
  readonly name: string;
  readonly label = currentLabel();
  readonly home: StepWatcher;
  readonly isMask: boolean;
  readonly isLogOfZero: boolean;
  /** False if enough steps of this origin are kept. It is then followed only to be counted. */
  readonly hasRoom: boolean;
  /** The tensors that hold it and that no operation has read. */
  readonly unread = new Set<object>();
  /** The function in which it began, until that has been replayed. */
  compiled: Compiled | undefined;
  /** The copy of the operation that made it. */
  operation: Finished | undefined;
  /** An operation has swallowed it. */
  matters = false;
  /** Some operation that met it could not be copied. */
  isCut = false;
  isJudged = false;
  #tail = 0;
  /** The first later eager step that met it. */
  #handledIn: StepWatcher | undefined;

  /** `at` is the count of operations so far. The step and the period move on to those of each operation that meets it. */
  constructor(
    fault: Fault,
    readonly at: number,
    public step: StepWatcher,
    public period: Period,
    observation: Observation,
    inf: Stats | undefined,
  ) {
    const { compiled } = observation.call;
    this.kind = fault.kind;
    this.name = fault.name;
    this.home = step;
    this.isMask = inf !== undefined && looksLikeMask(inf);
    this.isLogOfZero = inf !== undefined && isLogOfZero(observation, inf);
    this.hasRoom = step.watch.hasRoomFor(originOf(fault));
    if (compiled && observation.inputStats().every((input) => countOf(fault.kind, input) === 0))
      this.compiled = compiled;
  }

  /**
   * Whether it is the same fault still when this step meets it. What is left over from an earlier step is a new fault in a
   * model, and in another request. It is none in the eager code that handles that step's result.
   */
  goesOnIn(step: StepWatcher): boolean {
    if (!this.isJudged) return !this.period.isOver;
    if (!step.isEager) return step === this.step && !this.period.isOver;
    if (step.programStep !== this.step.programStep) return false;
    if (step === this.step || step.programStep > 0 || (this.label !== '' && this.label === currentLabel())) return true;
    this.#handledIn ??= step;
    return this.#handledIn === step;
  }

  /** Gives the name of the part of a compiled function in which it began, if a replay shows that. */
  lookInside(): string | undefined {
    const { compiled, operation } = this;
    this.compiled = undefined;
    if (!compiled || !operation || operation.parts) return undefined;
    const replay = compiled.replay(operation);
    operation.parts = replay?.parts;
    return replay?.origin;
  }

  /** It has been found to matter. */
  markJudged(isKept: boolean): void {
    this.isJudged = this.home.isWrong = this.step.isWrong = true;
    this.#tail = isKept ? TAIL : 0;
    this.operation = undefined;
    this.unread.clear();
  }

  /** Whether one more operation that meets it is to be kept. */
  takeTail(): boolean {
    return this.#tail-- > 0;
  }
}
