// Decides when `exitOnNan` ends the program. A NaN in a runtime's operation first gets the chance to meet a guard.
import { EAGER_MODEL } from '../native/format.js';
import type { Site } from './sink.js';
import type { Stream } from './stream.js';

/** A guard has to come within this many tensors. */
const LONGEST_WAIT = 2 ** 14;

/** A tensor of the program's that holds a NaN, and that no task has read. */
interface UnreadNaN {
  readonly sequence: number;
  readonly step: Site;
}

const isEager = ({ step }: UnreadNaN): boolean => step.model === EAGER_MODEL;

export class ExitOnNaN {
  #unread: UnreadNaN[] = [];
  /** The tensor in which the latest NaN began. Undefined until there has been one. */
  #where: string | undefined;
  /** Set once a NaN is past the help of any guard. */
  #isCertain = false;

  /** `afterTurn` calls back once the program's event loop has turned, and all that came before that is recorded. */
  constructor(
    private readonly stream: Stream,
    private readonly stop: (where: string) => void,
    private readonly afterTurn: (step: Site, work: () => void) => void,
  ) {}

  /** With no sequence number if the tensor was dropped. */
  add(name: string, sequence: number | undefined, step: Site): void {
    const isFirst = this.#unread.length === 0;
    if (isFirst && !this.#isCertain) this.#where = `${name} at step ${step.step}`;
    if (sequence === undefined || step.model === '') this.#isCertain = true;
    else this.#unread.push({ sequence, step });
    // An eager step has no end, so its guard has until the event loop next turns.
    if (isFirst && step.model === EAGER_MODEL) this.afterTurn(step, () => this.afterEagerStep());
  }

  /** Called when a call has recorded all that it was given. A replay is left to finish. */
  afterCall(isReplay: boolean): void {
    if (this.#where === undefined) return;
    if (isReplay) this.#review();
    else this.#stopIf(({ sequence }) => this.stream.recorded > sequence + LONGEST_WAIT);
  }

  /** The NaNs of other runs that are under way may yet be discarded. */
  afterStep(ended: Site): void {
    this.#stopIf(({ step }) => step === ended);
  }

  afterEagerStep(): void {
    this.#stopIf(isEager);
  }

  atEnd(): void {
    this.#stopIf(() => true);
  }

  #stopIf(isOverdue: (nan: UnreadNaN) => boolean): void {
    if (this.#where === undefined || !this.stream.isOpen) return;
    this.#review();
    if (this.#isCertain || this.#unread.some(isOverdue)) this.stop(this.#where);
  }

  #review(): void {
    this.#unread = this.#unread.filter(({ sequence }) => this.stream.isNaNUnread(sequence));
    this.#isCertain ||= this.stream.nanMatters();
  }
}
