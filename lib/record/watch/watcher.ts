import { messageOf } from '../../errors.js';
import { EAGER_MODEL } from '../../native/format.js';
import type { CollectorOptions } from '../options.js';
import type { Recording } from '../recording.js';
import { say } from '../say.js';
import type { Scope } from '../scope.js';
import type { Site } from '../sink.js';
import { Quota } from './quota.js';
import type { Named } from './watch.js';

/** What the steps of one collector share at level `watch`: their counts, the quota, and the option `when`. */
export class Watcher {
  /** The steps that hold calls in a backlog. */
  readonly backlogged = new Set<Scope>();
  readonly hasCondition: boolean;
  readonly #quota = new Quota();
  #healthySteps = 0;
  /** The last of the program's own steps that has been counted, and whether a model's step stands for it. */
  #programStep = -1;
  #hasModelStep = false;
  #whenHasThrown = false;

  constructor(
    private readonly recording: Recording,
    /** Undefined if the dump may yet be removed, and so the program is not told of it. */
    private readonly folder: string | undefined,
    private readonly when: CollectorOptions['when'],
    /** The most that one step may hold. */
    readonly mostHeldBytes: number,
  ) {
    this.hasCondition = when !== undefined;
  }

  /** Each step of a model counts. What the program does outside them counts only in a step of its own that has none. */
  countStep(model: string, programStep: number): void {
    const isOfModel = model !== '' && model !== EAGER_MODEL;
    const isNew = programStep !== this.#programStep;
    const counts = isNew || (isOfModel && this.#hasModelStep);
    this.#hasModelStep = isOfModel || (this.#hasModelStep && !isNew);
    this.#programStep = programStep;
    if (!counts) return;
    this.#healthySteps++;
    this.recording.stream.countStep('watched');
  }

  countWrongStep(): void {
    this.#healthySteps--;
    this.recording.stream.countStep('wentWrong');
  }

  mayInvestigate(symptom: string): boolean {
    return this.#quota.mayInvestigate(symptom, this.#healthySteps);
  }

  hasRoomFor(model: string, origin: string): boolean {
    return this.#quota.hasRoomFor(`${model}\0${origin}`);
  }

  /** Whether the step may be kept. The program is told of the first of each origin. */
  admit({ step, model, label }: Site, origin: string, why: string, symptom: string | undefined): boolean {
    const number = this.#quota.take(`${model}\0${origin}`, symptom);
    const which = `step ${step}${model && ` of ${model}`}${label && ` (${label})`}`;
    if (number === 1 && this.folder)
      say(`${which} went wrong: ${why.split('\n')[0].slice(0, 200)}. It is kept in ${this.folder}`);
    return number > 0;
  }

  isWanted(outputs: Named, inputs: Named): boolean {
    try {
      return Boolean(this.when?.(outputs, inputs));
    } catch (error) {
      const message = `the function "when" threw, which counts as false: ${messageOf(error)}`;
      if (this.#whenHasThrown) return false;
      this.#whenHasThrown = true;
      this.recording.remarkOnce('note', message);
      say(message);
      return false;
    }
  }
}
