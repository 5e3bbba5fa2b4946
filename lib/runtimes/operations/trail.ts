// Follows each NaN and new Inf at level `watch` until its step is over, and only then decides whether it mattered. A
// guard may discard it first, and such a step must be neither reported nor kept. Meanwhile the operations wait as copies.

import { underLabel } from '../../record/label.js';
import { setImmediate } from '../../record/timers.js';
import { countOf, describeFault } from '../../record/watch/fault.js';
import type { NonFinite, Stats } from '../../tensor/stats.js';
import { Birth, byImportance, originOf, type Period } from './births.js';
import { type Finished, store } from './operation.js';
import { isAddition, isNewInf, looksLikeMask, type Observation, swallowsNaN, useOf } from './rules.js';
import { type OperationCopy, WaitingOperations } from './waiting.js';
import type { StepWatcher } from './watcher.js';

/** Outside a model, a guard has to come within this many operations. */
const HORIZON = 2 ** 14;

const TOO_LARGE = 'a step that went wrong was too large to be kept whole, so its later operations are missing';

export class Trail {
  /** Until then a finite result needs no further look. */
  hasBegun = false;
  readonly #birthOf = { NaN: new WeakMap<object, Birth>(), Inf: new WeakMap<object, Birth>() };
  /** Those that would matter if their period ended now, oldest first. */
  readonly #live = new Set<Birth>();
  /** By step. All eager steps share the one under `this`. */
  readonly #periods = new WeakMap<object, Period>();
  /** By model: what finishes the step whose results may yet be mended. */
  readonly #awaited = new Map<string, () => void>();
  readonly #waiting = new WaitingOperations(this.#live);
  #count = 0;

  constructor(private readonly note: (message: string) => void) {}

  add(step: StepWatcher, observation: Observation, copyOperation: () => Finished): void {
    this.hasBegun = true;
    this.#count++;
    const [oldest] = this.#live;
    if (oldest && (oldest.step.programStep !== step.programStep || this.#count > oldest.at + HORIZON)) {
      for (const model of this.#awaited.keys()) this.endWaitOf(model);
      if (oldest.step.isEager) this.settle(oldest.step);
    }
    const births = [...this.#follow('NaN', step, observation), ...this.#follow('Inf', step, observation)];
    const born = births.filter(({ at }) => at === this.#count);
    const copy = (): Finished => {
      const operation = copyOperation();
      for (const birth of born) birth.operation = operation;
      return operation;
    };
    if (step.watch.isKept || births.some((birth) => birth.takeTail())) this.#store(step, copy(), births);
    else if (this.#isWanted(step, observation, births))
      this.#waiting.add(step, this.#periodOf(step), births, born.length > 0, copy);
  }

  /** An operation has thrown. */
  fail(step: StepWatcher, origin: string, why: string, copy: () => Finished): void {
    if (this.#keep(step, origin, why, [])) this.#store(step, copy(), []);
  }

  /** The program is reading a tensor. True if it holds a NaN that is kept, so that the read belongs in the dump. */
  read(key: object): boolean {
    const [nan, inf] = [this.#birthOf.NaN.get(key), this.#birthOf.Inf.get(key)];
    const birth = nan ?? (inf?.unread.has(key) ? inf : undefined);
    if (birth && !birth.isJudged && !birth.period.isOver) this.#judge([birth]);
    return nan?.takeTail() ?? false;
  }

  /**
   * A model's step has returned. If all its faults lie unread in its results, a guard may yet be applied to those. Then this
   * gives true, and calls `finish` when the event loop turns or the model runs again.
   */
  awaitGuard(step: StepWatcher, results: readonly object[], finish: () => void): boolean {
    const { model } = step;
    const period = this.#periods.get(step);
    if (!period) return false;
    const births = [...this.#live].filter((birth) => birth.period === period);
    const isInResults = ({ matters, unread }: Birth) => !matters && [...unread].every((key) => results.includes(key));
    if (births.length === 0 || step.watch.isKept || !births.every(isInResults)) return false;
    this.endWaitOf(model);
    period.inResults = births;
    this.#awaited.set(model, finish);
    setImmediate(() => step.inTurn(() => this.#awaited.get(model) === finish && this.endWaitOf(model)));
    return true;
  }

  endWaitOf(model: string): void {
    const finish = this.#awaited.get(model);
    this.#awaited.delete(model);
    finish?.();
  }

  /** Ends a step's period, and judges the faults that are left in it. */
  settle(step: StepWatcher): void {
    const key = step.isEager ? this : step;
    const period = this.#periods.get(key);
    if (!period) return;
    const isDue = (birth: Birth) => birth.period === period || period.inResults?.includes(birth);
    const births = [...this.#live].filter(isDue).sort(byImportance);
    // Eager operations may be those of several requests.
    for (const label of new Set(births.map((birth) => birth.label))) {
      this.#judge(births.filter((birth) => birth.label === label));
    }
    period.isOver = true;
    period.watch.beforeEnd(undefined);
    this.#periods.delete(key);
    // A fault that has gone on into another step keeps its copies, as it is traced back through them.
    for (const birth of this.#waiting.dropHarmless((copy) => copy.period.isOver)) birth.operation = undefined;
  }

  #periodOf(step: StepWatcher): Period {
    const key = step.isEager ? this : step;
    const known = this.#periods.get(key);
    if (known) return known;
    const period = { watch: step.watch, isOver: false };
    const settle = () => void (period.isOver || this.settle(step));
    this.#periods.set(key, period);
    step.watch.beforeEnd(settle);
    if (step.isEager) setImmediate(() => step.inTurn(settle));
    return period;
  }

  /** Takes one kind of fault through an operation. Gives the births that it has met. */
  #follow(kind: NonFinite, step: StepWatcher, observation: Observation): Birth[] {
    const holders = observation.outputs.filter(({ stats }) => countOf(kind, stats) > 0);
    const isAbsorbed = observation.outputs.every(({ stats }) => countOf(kind, stats) + countOf('NaN', stats) === 0);
    const births: Birth[] = [];
    for (const key of observation.inputs) {
      const birth = this.#birthOf[kind].get(key);
      if (!birth?.goesOnIn(step)) continue;
      births.push(birth);
      const use = isAbsorbed ? useOf(observation) : undefined;
      if (use === 'ignores' || birth.isJudged) continue;
      birth.unread.delete(key);
      birth.matters ||= use === 'computes' && !birth.isLogOfZero;
      Object.assign(birth, { step, period: this.#periodOf(step) });
    }
    if (kind === 'NaN' && step.isFedNaN && births.length === 0 && isAbsorbed && swallowsNaN(observation)) {
      const birth = this.#bear(kind, step, observation, `an input of ${observation.call.name}`);
      if (birth) births.push(Object.assign(birth, { matters: true }));
    }
    const birth =
      holders.length > 0 &&
      (births.sort(byImportance)[0] ?? this.#bear(kind, step, observation, holders[0].name, holders[0].stats));
    // A mask that has been added to scores has done what it is there for.
    if (birth && !(birth.isMask && isAddition(observation))) {
      if (births.length === 0) births.push(birth);
      for (const { key, stats } of holders) {
        this.#birthOf[kind].set(key, birth);
        if (!birth.isJudged && !(stats && looksLikeMask(stats))) birth.unread.add(key);
      }
    }
    for (const it of births) {
      if (!it.isJudged && (it.matters || it.unread.size > 0)) this.#live.add(it);
      else this.#live.delete(it);
    }
    return births;
  }

  /** A NaN of which enough are kept. A step that it spoils has no other origin worth copying. */
  #spoilerOf(step: StepWatcher): Birth | undefined {
    for (const birth of this.#live) if (birth.step === step && birth.kind === 'NaN' && !birth.hasRoom) return birth;
    return undefined;
  }

  #bear(kind: NonFinite, step: StepWatcher, observation: Observation, name: string, stats?: Stats): Birth | undefined {
    const spoiler = this.#spoilerOf(step);
    if (spoiler) return kind === 'NaN' ? spoiler : undefined;
    const inf = kind === 'Inf' ? stats : undefined;
    if (inf && !isNewInf(observation, inf)) return undefined;
    return new Birth({ kind, name }, this.#count, step, this.#periodOf(step), observation, inf);
  }

  /** An Inf is copied even if it is a mask or has no room, since a NaN that it leads to is traced back through it. */
  #isWanted(step: StepWatcher, { outputs }: Observation, births: readonly Birth[]): boolean {
    if (births.some((birth) => !birth.isJudged && birth.hasRoom)) return true;
    const putsOutInf = outputs.some(({ stats }) => stats?.nan === 0) && !births.some((birth) => birth.isJudged);
    if (putsOutInf && !this.#spoilerOf(step) && step.watch.hasRoomFor('NaN')) return true;
    for (const birth of this.#live) if (birth.step === step && birth.hasRoom) return true;
    return false;
  }

  /** These births matter. The step goes by the first. */
  #judge(births: readonly Birth[]): void {
    const [first] = births;
    const { kind, home, compiled } = first;
    const isKept = underLabel(first.label, () => {
      if (compiled && !home.watch.mayInvestigate(originOf(first))) return false;
      const name = first.lookInside() ?? first.name;
      return this.#keep(home, originOf({ kind, name }), describeFault({ kind, name }), births);
    });
    if (isKept && first.isCut) this.note(TOO_LARGE);
    for (const birth of births) {
      birth.markJudged(isKept);
      this.#live.delete(birth);
    }
  }

  /** Stores what has waited of the step, and of any other that the births went on to. */
  #keep(step: StepWatcher, origin: string, why: string, births: readonly Birth[]): boolean {
    if (!step.watch.keep(origin, why)) return false;
    const steps = new Set([step, ...births.map((birth) => birth.step)]);
    for (const it of steps) it.storeInputs();
    const isOfFault = (copy: OperationCopy) => copy.births.some((birth) => births.includes(birth));
    for (const copy of this.#waiting.take((it) => steps.has(it.step) || isOfFault(it))) {
      // Without its guard, a harmless NaN would be taken for the origin.
      if (!isOfFault(copy) && copy.births.some(({ isCut }) => isCut)) continue;
      underLabel(copy.label, () => this.#store(copy.step, copy.operation, copy.births));
    }
    return true;
  }

  #store({ watch }: StepWatcher, operation: Finished, births: readonly Birth[]): void {
    for (const birth of births) if (birth.operation === operation) birth.lookInside();
    store((name, options) => watch.beginKeptTask(name, options), operation);
  }
}
