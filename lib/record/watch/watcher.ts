import { messageOf } from '../../errors.js';
import { plural } from '../../format.js';
import type { CollectorOptions } from '../options.js';
import type { Named } from '../recorder.js';
import type { Recording } from '../recording.js';
import { say } from '../say.js';
import type { Site } from '../sink.js';
import { type Counted, StepCounts } from './counts.js';
import { WANTED } from './fault.js';
import { MOST_ORIGINS, Quota } from './quota.js';
import type { WatchedStep } from './step.js';
import type { WatchedTask } from './task.js';

/** Tasks that never end must not pile up. Past both of these bounds, the oldest lets go of its inputs. */
const MOST_OPEN_TASKS = 1024;
const MOST_OPEN_BYTES = 2 ** 28;

/** Of the origins that the quota shuts out, so many are named. `check` lists no more than 100 notes. */
const MOST_NAMED = 32;

const nameOf = ({ step, model, label }: Site): string =>
  `step ${step}${model && ` of ${model}`}${label && ` (${label})`}`;

const keyOf = ({ model }: Site, origin: string): string => `${model}\0${origin}`;

const firstLine = (text: string): string => text.split('\n')[0].slice(0, 200);

/** What the steps of one collector share at level `watch`: their counts, the quota, and the option `when`. */
export class Watcher {
  /** The steps that hold calls in a backlog. */
  readonly backlogged = new Set<WatchedStep>();
  readonly hasCondition: boolean;
  readonly counts: StepCounts;
  /** One for each kind of fault, so that a flood of errors leaves room for a NaN. */
  readonly #quotas = new Map<string, Quota>();
  readonly #shutOut = new Map<string, { readonly what: string; steps: number; latest?: Counted }>();
  readonly #openTasks = new Set<WatchedTask>();
  #openBytes = 0;
  #hasComplained = false;

  constructor(
    private readonly recording: Recording,
    /** Undefined if the dump may yet be removed, and so the program is not told of it. */
    private readonly folder: string | undefined,
    private readonly when: CollectorOptions['when'],
    /** The most that one step may hold. */
    readonly mostHeldBytes: number,
  ) {
    this.hasCondition = when !== undefined;
    this.counts = new StepCounts(recording.stream);
  }

  addOpenTask(task: WatchedTask): void {
    this.#openTasks.add(task);
    this.#openBytes += task.bytes;
    if (this.#openTasks.size <= MOST_OPEN_TASKS || this.#openBytes <= MOST_OPEN_BYTES) return;
    const [oldest] = this.#openTasks;
    this.removeOpenTask(oldest);
    oldest.dropInputs();
    this.recording.remarkOnce('note', 'so many tasks were open that the oldest have no inputs');
  }

  removeOpenTask(task: WatchedTask): void {
    if (this.#openTasks.delete(task)) this.#openBytes -= task.bytes;
  }

  mayInvestigate(site: Site, step: Counted, symptom: string): boolean {
    if (!this.recording.isOpen) return false;
    if (this.#quotaOf(symptom).mayInvestigate(keyOf(site, symptom), this.counts.healthy)) return true;
    this.#passOver(site, step, symptom, symptom);
    return false;
  }

  hasRoomFor(site: Site, origin: string): boolean {
    return this.#quotaOf(origin).hasRoomFor(keyOf(site, origin));
  }

  /** Whether the step may be kept, and if so counts it. The program is told of the first of each origin. */
  admit(site: Site, step: Counted, origin: string, why: string, symptom: string | undefined): boolean {
    const number = this.#quotaOf(origin).take(keyOf(site, origin), symptom && keyOf(site, symptom));
    if (number === 0) {
      this.#passOver(site, step, origin, why);
      return false;
    }
    if (number === 1 && this.folder) say(`${nameOf(site)} went wrong: ${firstLine(why)}. It is kept in ${this.folder}`);
    // Nothing else in the dump shows why such a step is there.
    if (why === WANTED) this.recording.remarkOnce('note', `${nameOf(site)} was kept, as ${why}`);
    this.counts.markKept(step);
    return true;
  }

  /** Judges the steps that are under way, as the collector is closing. `error` says why the program did not end well. */
  beforeEnd(error: string | undefined): void {
    for (const step of this.backlogged) step.settle({ error });
    for (const { what, steps } of this.#shutOut.values()) {
      if (steps > 1) this.recording.remarkOnce('note', `${what}, and so did ${plural(steps - 1, 'later step')}`);
    }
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

  #quotaOf(origin: string): Quota {
    const [kind] = origin.split(' ', 1);
    const quota = this.#quotas.get(kind) ?? new Quota();
    this.#quotas.set(kind, quota);
    return quota;
  }

  /** Names and counts a step that is not kept, unless the dump has another of its origin. */
  #passOver(site: Site, step: Counted, origin: string, why: string): void {
    const key = keyOf(site, origin);
    if (!this.#quotaOf(origin).shutsOut(key)) return;
    // With this, `check` does not say that there was no NaN.
    this.recording.remarkOnce('filter', `steps of origins after the ${MOST_ORIGINS} that level watch keeps`);
    if (!this.#shutOut.has(key) && this.#shutOut.size < MOST_NAMED) {
      const what = `${nameOf(site)} went wrong (${firstLine(why)})`;
      const message = `${what}. It is only counted, as ${MOST_ORIGINS} other origins are kept`;
      this.#shutOut.set(key, { what, steps: 0 });
      this.recording.remarkOnce('note', message);
      if (this.folder) say(message);
    }
    const named = this.#shutOut.get(key);
    if (named && named.latest !== step) Object.assign(named, { steps: named.steps + 1, latest: step });
  }

  #complain(message: string): void {
    if (this.#hasComplained) return;
    this.#hasComplained = true;
    this.recording.remarkOnce('note', message);
    say(message);
  }
}
