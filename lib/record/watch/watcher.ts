import { messageOf } from '../../errors.js';
import { EAGER_MODEL } from '../../native/format.js';
import type { CollectorOptions } from '../options.js';
import type { Named } from '../recorder.js';
import { say } from '../say.js';
import type { Sink, Site } from '../sink.js';
import { WANTED } from './fault.js';
import { MOST_KEPT, Quota } from './quota.js';

/** Tasks that never end must not pile up. Past this many, the oldest lets go of its inputs. */
const MOST_OPEN_TASKS = 1024;

/** What has been counted of a step. Those that count as one step share it. */
export interface Counted {
  isWrong: boolean;
  isKept: boolean;
}

/** What a watcher needs of its recording. */
interface WatcherHost {
  readonly stream: Sink;
  readonly isOpen: boolean;
  remarkOnce(kind: 'filter' | 'note', text: string): void;
}

interface HoldsInputs {
  dropInputs(): void;
}

/** What the steps of one collector share at level `watch`: their counts, the quota, and the option `when`. */
export class Watcher {
  /** The steps that hold calls in a backlog. */
  readonly backlogged = new Set<{ settle(ending: { error: string | undefined }): void }>();
  readonly hasCondition: boolean;
  readonly #quota = new Quota();
  readonly #openTasks = new Set<HoldsInputs>();
  #healthySteps = 0;
  #latest: Counted = { isWrong: false, isKept: false };
  /** The last of the program's own steps that has been counted, and whether a model's step stands for it. */
  #programStep = -1;
  #hasModelStep = false;
  #hasComplained = false;

  constructor(
    private readonly recording: WatcherHost,
    /** Undefined if the dump may yet be removed, and so the program is not told of it. */
    private readonly folder: string | undefined,
    private readonly when: CollectorOptions['when'],
    /** The most that one step may hold. */
    readonly mostHeldBytes: number,
  ) {
    this.hasCondition = when !== undefined;
  }

  /** Each step of a model counts. What the program does outside them counts only in a step of its own that has none. */
  countStep(model: string, programStep: number): Counted {
    const isOfModel = model !== '' && model !== EAGER_MODEL;
    const isNew = programStep !== this.#programStep;
    const counts = isNew || (isOfModel && this.#hasModelStep);
    this.#hasModelStep = isOfModel || (this.#hasModelStep && !isNew);
    this.#programStep = programStep;
    if (!counts) return this.#latest;
    this.#healthySteps++;
    this.recording.stream.countStep('watched');
    this.#latest = { isWrong: false, isKept: false };
    return this.#latest;
  }

  countAsWrong(step: Counted): void {
    // Any origin may be among those that follow, so `check` must not say that there was no NaN.
    if (this.#quota.isUsedUp)
      this.recording.remarkOnce('filter', `steps after the ${MOST_KEPT} that level watch keeps`);
    if (step.isWrong) return;
    step.isWrong = true;
    this.#healthySteps--;
    this.recording.stream.countStep('wentWrong');
  }

  countAsKept(step: Counted): void {
    if (!step.isKept) this.recording.stream.countStep('kept');
    step.isKept = true;
  }

  addOpenTask(task: HoldsInputs): void {
    if (this.#openTasks.add(task).size <= MOST_OPEN_TASKS) return;
    const [oldest] = this.#openTasks;
    this.#openTasks.delete(oldest);
    oldest.dropInputs();
    this.recording.remarkOnce('note', `over ${MOST_OPEN_TASKS} tasks were open, so the oldest have no inputs`);
  }

  removeOpenTask(task: HoldsInputs): void {
    this.#openTasks.delete(task);
  }

  mayInvestigate(symptom: string): boolean {
    return this.recording.isOpen && this.#quota.mayInvestigate(symptom, this.#healthySteps);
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
    // Nothing else in the dump shows why such a step is there.
    if (number > 0 && why === WANTED) this.recording.remarkOnce('note', `${which} was kept, as ${why}`);
    return number > 0;
  }

  isWanted(outputs: Named, inputs: Named): boolean {
    try {
      const answer: unknown = this.when?.(outputs, inputs);
      if (typeof Object(answer).then !== 'function') return Boolean(answer);
      Promise.resolve(answer).catch(() => {});
      this.#complain('the function "when" returned a promise, which counts as false. It must not be async');
    } catch (error) {
      this.#complain(`the function "when" threw, which counts as false: ${messageOf(error)}`);
    }
    return false;
  }

  #complain(message: string): void {
    if (this.#hasComplained) return;
    this.#hasComplained = true;
    this.recording.remarkOnce('note', message);
    say(message);
  }
}
