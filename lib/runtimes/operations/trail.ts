// Follows each NaN and new Inf at level `watch` until its step is over, and only then decides whether it mattered. A
// guard may discard it first, and such a step must be neither reported nor kept. Meanwhile the operations wait as copies.
import * as timers from 'node:timers';
import { currentLabel, underLabel } from '../../record/label.js';
import type { Watch } from '../../record/recorder.js';
import { describeFault } from '../../record/watch/fault.js';
import type { Stats } from '../../tensor/stats.js';
import { isAddition, isLogOfZero, isNewInf, looksLikeMask, type Sighting, swallowsNaN, useOf } from './births.js';
import { type Compiled, type Finished, store } from './operation.js';
import { countOf, type Kind, sizeInBytes } from './reader.js';

// Taken now, before a test can fake it.
const { setImmediate } = timers;

const MAX_WAITING_BYTES = 2 ** 26;
/** What a copy costs in memory besides its values. */
const COPY_BYTES = 4096;
/** A loop of eager operations may never let the event loop turn. Past this many, its harmless copies are let go. */
const MAX_EAGER_COPIES = 2048;
/** Outside a model, a guard has to come within this many operations. */
const HORIZON = 2 ** 14;
/** So many eager operations on the result of a kept step are kept too, to show what the program did with it. */
const TAIL = 32;

const TOO_LARGE = 'a step that went wrong was too large to be kept whole, so its later operations are missing';

export interface TrailStep {
  readonly watch: Watch;
  readonly isEager: boolean;
  readonly programStep: number;
  /** Whether one of the inputs that the program gave it holds a NaN. */
  readonly isFedNaN: boolean;
  /** Set when a fault that has come its way is found to matter. */
  isWrong: boolean;
  /** Called before its operations are stored. */
  storeInputs(): void;
  /** Does the work once the operations that the program has run so far have their values. */
  inTurn(work: () => void): void;
}

/** The time that a guard has: a model's step, or for eager operations one turn of the event loop. */
interface Period {
  /** A step of it, whose `beforeEnd` is set. */
  readonly watch: Watch;
  isOver: boolean;
  /** The faults that a model's step returned. They are judged with it, wherever they have gone since. */
  inResults?: readonly Birth[];
}

/** Where a NaN or an Inf began. */
interface Birth {
  readonly kind: Kind;
  readonly name: string;
  readonly label: string;
  /** The count of operations at the time. */
  readonly at: number;
  readonly home: TrailStep;
  /** The function in which it began, until that has been replayed. */
  compiled: Compiled | undefined;
  /** The copy of the operation that made it. */
  operation?: Finished;
  readonly isMask: boolean;
  readonly isLogOfZero: boolean;
  /** The tensors that hold it and that no operation has read. */
  readonly unread: Set<object>;
  /** Those of the latest operation that met it. */
  step: TrailStep;
  period: Period;
  /** It was swallowed, or the program has read it. */
  matters: boolean;
  /** False if enough steps of this origin are kept. It is then followed only to be counted. */
  hasRoom: boolean;
  /** Some operation that met it could not be copied. */
  isCut: boolean;
  /** Once it has been found to matter: how much of `TAIL` is left. */
  tail?: number;
  /** The first later eager step that met it. */
  handledIn?: TrailStep;
}

interface Copy {
  readonly operation: Finished;
  readonly step: TrailStep;
  readonly period: Period;
  readonly label: string;
  readonly births: readonly Birth[];
  readonly bytes: number;
}

const originOf = ({ kind, name }: Pick<Birth, 'kind' | 'name'>): string => `${kind} ${name}`;
const isJudged = ({ tail }: Birth): boolean => tail !== undefined;

/** A NaN comes before an Inf, as in `check`. */
const byImportance = (a: Birth, b: Birth): number => Number(b.kind === 'NaN') - Number(a.kind === 'NaN') || a.at - b.at;

/** Gives the name of the part of a compiled function in which the fault began, if a replay shows it. */
function lookInside(birth: Birth): string | undefined {
  const { compiled, operation } = birth;
  birth.compiled = undefined;
  if (!compiled || !operation || operation.parts) return undefined;
  const replay = compiled.replay(operation);
  operation.parts = replay?.parts;
  return replay?.origin;
}

export class Trail {
  /** Until then a finite result needs no further look. */
  hasBegun = false;
  readonly #birthOf = { NaN: new WeakMap<object, Birth>(), Inf: new WeakMap<object, Birth>() };
  /** Those that would matter if their period ended now, oldest first. */
  readonly #live = new Set<Birth>();
  /** By step. All eager steps share the one under `this`. */
  readonly #periods = new WeakMap<object, Period>();
  readonly #keptEager = new Set<Watch>();
  /** By model: what finishes the step whose results may yet be mended. */
  readonly #awaited = new Map<string, () => void>();
  #copies: Copy[] = [];
  #bytes = 0;
  #count = 0;

  constructor(private readonly note: (message: string) => void) {}

  add(step: TrailStep, sighting: Sighting, copyOperation: () => Finished): void {
    this.hasBegun = true;
    this.#count++;
    const [oldest] = this.#live;
    if (oldest && (oldest.step.programStep !== step.programStep || this.#count > oldest.at + HORIZON)) {
      for (const model of this.#awaited.keys()) this.endWaitOf(model);
      if (oldest.step.isEager) this.settle(oldest.step);
    }
    const births = [...this.#follow('NaN', step, sighting), ...this.#follow('Inf', step, sighting)];
    const copy = (): Finished => {
      const operation = copyOperation();
      for (const birth of births) birth.operation ??= birth.at === this.#count ? operation : undefined;
      return operation;
    };
    if (step.watch.isKept || births.some((birth) => this.#takeTail(birth))) this.#store(step, copy(), births);
    else if (this.#isWanted(step, sighting, births)) this.#wait(step, births, copy);
  }

  /** An operation has thrown. */
  fail(step: TrailStep, origin: string, why: string, copy: () => Finished): void {
    if (this.#keep(step, origin, why, [])) this.#store(step, copy(), []);
  }

  /** The program is reading a tensor. True if it holds a NaN that is kept, so that the read belongs in the dump. */
  read(key: object): boolean {
    const [nan, inf] = [this.#birthOf.NaN.get(key), this.#birthOf.Inf.get(key)];
    const birth = nan ?? (inf?.unread.has(key) ? inf : undefined);
    if (birth && !isJudged(birth) && !birth.period.isOver) this.#judge([birth]);
    return nan !== undefined && this.#takeTail(nan);
  }

  /**
   * A model's step has returned. If all its faults lie unread in its results, a guard may yet be applied to those. Then this
   * gives true, and calls `finish` when the event loop turns or the model runs again.
   */
  awaitGuard(step: TrailStep, model: string, results: readonly object[], finish: () => void): boolean {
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
  settle(step: TrailStep): void {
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
    // A fault that has gone on into another step is still traced back through these.
    for (const copy of this.#take((it) => it.period.isOver && !it.births.some((birth) => this.#live.has(birth))))
      for (const birth of copy.births) birth.operation = undefined;
    if (step.isEager) for (const watch of this.#keptEager) if (this.#keptEager.delete(watch)) watch.resume();
  }

  #periodOf(step: TrailStep): Period {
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

  /**
   * What is left over from an earlier step is a new fault in a model, and in another request. It is none in the eager
   * code that handles that step's result.
   */
  #inherited(kind: Kind, key: object, step: TrailStep): Birth | undefined {
    const birth = this.#birthOf[kind].get(key);
    if (!birth || !isJudged(birth)) return birth?.period.isOver ? undefined : birth;
    if (!step.isEager) return step === birth.step && !birth.period.isOver ? birth : undefined;
    if (step.programStep !== birth.step.programStep) return undefined;
    if (step === birth.step || step.programStep > 0 || (birth.label !== '' && birth.label === currentLabel()))
      return birth;
    birth.handledIn ??= step;
    return birth.handledIn === step ? birth : undefined;
  }

  /** Takes one kind of fault through an operation. Gives the births that it has met. */
  #follow(kind: Kind, step: TrailStep, sighting: Sighting): Birth[] {
    const holders = sighting.outputs.filter(({ stats }) => countOf(kind, stats) > 0);
    const isAbsorbed = sighting.outputs.every(({ stats }) => countOf(kind, stats) + countOf('NaN', stats) === 0);
    const births: Birth[] = [];
    for (const key of sighting.inputs) {
      const birth = this.#inherited(kind, key, step);
      if (!birth) continue;
      births.push(birth);
      const use = isAbsorbed ? useOf(sighting) : undefined;
      if (use === 'ignores' || isJudged(birth)) continue;
      birth.unread.delete(key);
      birth.matters ||= use === 'computes' && !birth.isLogOfZero;
      Object.assign(birth, { step, period: this.#periodOf(step) });
    }
    if (kind === 'NaN' && step.isFedNaN && births.length === 0 && isAbsorbed && swallowsNaN(sighting)) {
      const birth = this.#bear(kind, step, sighting, { name: `an input of ${sighting.call.name}` });
      if (birth) births.push(Object.assign(birth, { matters: true }));
    }
    const birth = holders.length > 0 && (births.sort(byImportance)[0] ?? this.#bear(kind, step, sighting, holders[0]));
    // A mask that has been added to scores has done what it is there for.
    if (birth && !(birth.isMask && isAddition(sighting))) {
      if (births.length === 0) births.push(birth);
      for (const { key, stats } of holders) {
        this.#birthOf[kind].set(key, birth);
        if (!isJudged(birth) && !(stats && looksLikeMask(stats))) birth.unread.add(key);
      }
    }
    for (const it of births) {
      if (!isJudged(it) && (it.matters || it.unread.size > 0)) this.#live.add(it);
      else this.#live.delete(it);
    }
    return births;
  }

  /** A NaN of which enough are kept. A step that it spoils has no other origin worth copying. */
  #spoilerOf(step: TrailStep): Birth | undefined {
    for (const birth of this.#live) if (birth.step === step && birth.kind === 'NaN' && !birth.hasRoom) return birth;
    return undefined;
  }

  #bear(
    kind: Kind,
    step: TrailStep,
    sighting: Sighting,
    { name, stats }: { name: string; stats?: Stats },
  ): Birth | undefined {
    const spoiler = this.#spoilerOf(step);
    if (spoiler) return kind === 'NaN' ? spoiler : undefined;
    const inf = kind === 'Inf' ? stats : undefined;
    if (inf && !isNewInf(sighting, inf)) return undefined;
    const isFed = () => sighting.inputStats().some((input) => countOf(kind, input) > 0);
    const compiled = sighting.call.compiled && !isFed() ? sighting.call.compiled : undefined;
    return {
      kind,
      name,
      label: currentLabel(),
      at: this.#count,
      home: step,
      compiled,
      isMask: inf !== undefined && looksLikeMask(inf),
      isLogOfZero: inf !== undefined && isLogOfZero(sighting, inf),
      unread: new Set(),
      step,
      period: this.#periodOf(step),
      matters: false,
      hasRoom: step.watch.hasRoomFor(originOf({ kind, name })),
      isCut: false,
    };
  }

  #takeTail(birth: Birth): boolean {
    if (!birth.tail) return false;
    birth.tail--;
    return true;
  }

  /** An Inf is copied even if it is a mask or has no room, since a NaN that it leads to is traced back through it. */
  #isWanted(step: TrailStep, { outputs }: Sighting, births: readonly Birth[]): boolean {
    if (births.some((birth) => !isJudged(birth) && birth.hasRoom)) return true;
    const putsOutInf = outputs.some(({ stats }) => stats?.nan === 0) && !births.some(isJudged);
    if (putsOutInf && !this.#spoilerOf(step) && step.watch.hasRoomFor('NaN')) return true;
    for (const birth of this.#live) if (birth.step === step && birth.hasRoom) return true;
    return false;
  }

  #wait(step: TrailStep, births: readonly Birth[], copy: () => Finished): void {
    const isFull = () => this.#bytes > MAX_WAITING_BYTES;
    const isCrowded = isFull() || (step.isEager && this.#copies.length > MAX_EAGER_COPIES);
    if (isCrowded && (this.#live.size === 0 || births.some(({ at }) => at === this.#count))) {
      for (const dropped of this.#take((it) => !it.births.some((birth) => this.#live.has(birth)))) {
        for (const birth of dropped.births) birth.isCut = true;
      }
    }
    if (isFull() && !births.some(({ at }) => at === this.#count && this.#bytes < 2 * MAX_WAITING_BYTES)) {
      for (const birth of births) birth.isCut = true;
      return;
    }
    const operation = copy();
    const bytes = COPY_BYTES + sizeInBytes(operation.inputs) + sizeInBytes(operation.outputs);
    this.#copies.push({ operation, step, period: this.#periodOf(step), label: currentLabel(), births, bytes });
    this.#bytes += bytes;
  }

  /** Removes the copies that pass a test, and gives them. */
  #take(test: (copy: Copy) => boolean): Copy[] {
    const taken = new Set(this.#copies.filter(test));
    this.#copies = this.#copies.filter((copy) => !taken.has(copy));
    for (const { bytes } of taken) this.#bytes -= bytes;
    return [...taken];
  }

  /** These births matter. The step goes by the first. */
  #judge(births: readonly Birth[]): void {
    const [first] = births;
    const { kind, home, compiled } = first;
    const isKept = underLabel(first.label, () => {
      if (compiled && !home.watch.mayInvestigate(originOf(first))) return false;
      const name = lookInside(first) ?? first.name;
      return this.#keep(home, originOf({ kind, name }), describeFault({ kind, name }), births);
    });
    if (isKept && first.isCut) this.note(TOO_LARGE);
    for (const birth of births) {
      birth.home.isWrong = birth.step.isWrong = true;
      birth.tail = isKept ? TAIL : 0;
      birth.operation = undefined;
      birth.unread.clear();
      this.#live.delete(birth);
    }
  }

  /** Stores what has waited of the step, and of any other that the births went on to. */
  #keep(step: TrailStep, origin: string, why: string, births: readonly Birth[]): boolean {
    if (!step.watch.keep(origin, why)) return false;
    if (step.isEager) {
      this.#keptEager.add(step.watch);
      this.#periodOf(step);
    }
    const steps = new Set([step, ...births.map((birth) => birth.step)]);
    for (const it of steps) it.storeInputs();
    const isOfFault = (copy: Copy) => copy.births.some((birth) => births.includes(birth));
    for (const copy of this.#take((it) => steps.has(it.step) || isOfFault(it))) {
      // Without its guard, a harmless NaN would be taken for the origin.
      if (!isOfFault(copy) && copy.births.some(({ isCut }) => isCut)) continue;
      underLabel(copy.label, () => this.#store(copy.step, copy.operation, copy.births));
    }
    return true;
  }

  #store({ watch }: TrailStep, operation: Finished, births: readonly Birth[]): void {
    for (const birth of births) if (birth.operation === operation) lookInside(birth);
    store((name, options) => watch.beginKeptTask(name, options), operation);
  }
}
