// Applies `exitOnNan` to a page's calls, by the rule that a program in Node has.
import { EAGER_MODEL } from '../native/format.js';
import { ExitOnNaN } from '../record/exit-on-nan.js';
import type { Site } from '../record/sink.js';
import type { Stream } from '../record/stream.js';

type StepName = Pick<Site, 'step' | 'model'>;

const keyOf = ({ step, model }: StepName): string => `${step} ${model}`;

export class NaNWatch extends ExitOnNaN {
  /** One site for each step that has a NaN and has not ended, as the rule tells steps by identity. */
  readonly #steps = new Map<string, Site>();

  /** A page's event loop has turned when it says that it is idle. `afterEagerStep` is to be called then. */
  constructor(stream: Stream, stop: () => void) {
    super(stream, stop, () => {});
  }

  override add(name: string, sequence: number | undefined, site: Site): void {
    const step = this.#steps.get(keyOf(site)) ?? site;
    if (site.model !== EAGER_MODEL) this.#steps.set(keyOf(site), step);
    super.add(name, sequence, step);
  }

  endStep(name: StepName): void {
    const step = this.#steps.get(keyOf(name));
    this.#steps.delete(keyOf(name));
    if (name.model === EAGER_MODEL) this.afterEagerStep();
    else if (step) this.afterStep(step);
  }
}
