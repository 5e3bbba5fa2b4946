// Until a program calls `nextStep`, level `watch` cuts its own calls into steps at their natural ends.
import { currentLabel } from '../label.js';
import type { OrderedStep } from '../ordered-step.js';
import { type RequestSpan, spanOf } from '../span.js';

/** A step that has had this many names ends with its turn, as they may be made anew for each request. */
const MOST_NAMES = 1024;

/** The step of the calls that have no label. */
interface Unlabelled {
  readonly step: OrderedStep;
  readonly firstName: string;
  readonly firstTurn: RequestSpan;
  /** The turn in which each name first came. */
  readonly turns: Map<string, RequestSpan>;
}

/**
 * One request may wait several times, and so may the first step of a program that is yet to call `nextStep`. So a new turn
 * begins a new step only once it repeats a name of an earlier turn. An open task may have a loop inside it, and so it
 * holds the step together until the step's very first name comes again.
 */
function isOver({ step, firstName, firstTurn, turns }: Unlabelled, name: string, turn: RequestSpan): boolean {
  const earlier = turns.get(name) ?? (turns.size === MOST_NAMES ? firstTurn : turn);
  return earlier !== turn && (name === firstName || !step.watch?.hasOpenTask);
}

export class Requests {
  readonly #labelled = new Map<RequestSpan, OrderedStep>();
  #unlabelled: Unlabelled | undefined;

  constructor(private readonly beginStep: () => OrderedStep) {}

  /** The step that a tensor or a task of this name belongs to. */
  stepFor(name: string): OrderedStep {
    const span = spanOf(currentLabel());
    return span.label === '' ? this.#stepInTurn(name, span) : (this.#labelled.get(span) ?? this.#beginLabelled(span));
  }

  /** The program has called `nextStep`. */
  end(): void {
    for (const span of this.#labelled.keys()) this.#endLabelled(span);
    this.#unlabelled?.step.end();
  }

  #stepInTurn(name: string, turn: RequestSpan): OrderedStep {
    let open = this.#unlabelled;
    if (!open || isOver(open, name, turn)) {
      open?.step.end();
      open = { step: this.beginStep(), firstName: name, firstTurn: turn, turns: new Map() };
      this.#unlabelled = open;
    }
    if (open.turns.size < MOST_NAMES && !open.turns.has(name)) open.turns.set(name, turn);
    return open.step;
  }

  #beginLabelled(span: RequestSpan): OrderedStep {
    const step = this.beginStep();
    this.#labelled.set(span, step);
    span.listeners.push(() => this.#endLabelled(span));
    return step;
  }

  #endLabelled(span: RequestSpan): void {
    const step = this.#labelled.get(span);
    this.#labelled.delete(span);
    step?.end();
  }
}
