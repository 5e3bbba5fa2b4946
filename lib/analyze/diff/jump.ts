import type { DumpEvent, StreamInfo, TaskBegin } from '../../read/dump.js';
import { type ComparedPair, describePair, errorOf } from './pair.js';
import type { ErrorJump } from './report.js';

/** Less growth than this is error that has crept past the tolerance, and no one operation's doing. */
const LEAST_GROWTH = 10;
/** Bounds the memory that tasks which never end, and steps with very many names, can take. */
const MOST_REMEMBERED = 2 ** 17;

/** A tensor's error, or NaN unless it was compared and agrees. */
type Errors = Map<string, number>;

interface StreamState {
  readonly open: Map<number, { begin: TaskBegin; inputs: [string, number][] }>;
  /** What each model has recorded in its current step. */
  readonly steps: Map<string | null, { step: number | null; errors: Errors }>;
}

/** Looks for the first task whose inputs agree and whose output does not. It is given one side's events in order. */
export class JumpSearch {
  found: ErrorJump | null = null;
  readonly #streams = new Map<StreamInfo, StreamState>();

  /** `pair` is there for a tensor that was compared. */
  add(event: DumpEvent, pair?: ComparedPair): void {
    if (this.found || !event.stream) return;
    if (event.kind === 'begin') remember(this.#stateOf(event.stream).open, event.id, { begin: event, inputs: [] });
    if (event.kind === 'end') this.#stateOf(event.stream).open.delete(event.id);
    if (event.kind !== 'tensor') return;

    const state = this.#stateOf(event.stream);
    const error = pair?.result.equal ? errorOf(pair.result) : Number.NaN;
    const task = state.open.get(event.taskId);
    let current = state.steps.get(event.model);
    if (current?.step !== event.step) {
      current = { step: event.step, errors: new Map() };
      remember(state.steps, event.model, current);
    }
    if (task && event.role === 'input') task.inputs.push([event.name, error]);
    if (task && event.role === 'output' && pair && !pair.result.equal) {
      this.found = jumpOf(task.begin, task.inputs, current.errors, pair);
    }
    remember(current.errors, event.name, error);
  }

  #stateOf(stream: StreamInfo): StreamState {
    let state = this.#streams.get(stream);
    if (!state) {
      state = { open: new Map(), steps: new Map() };
      this.#streams.set(stream, state);
    }
    return state;
  }
}

function remember<Key, Value>(map: Map<Key, Value>, key: Key, value: Value): void {
  if (map.size >= MOST_REMEMBERED) map.clear();
  map.set(key, value);
}

function jumpOf(begin: TaskBegin, given: [string, number][], earlier: Errors, output: ComparedPair): ErrorJump | null {
  const { op = null, reads = [] } = begin.details;
  // What a task reads but was never recorded is a weight.
  const read = reads.filter((name) => earlier.has(name)).map((name) => [name, earlier.get(name) as number] as const);
  const inputs = [...given, ...read].map(([name, error]) => ({ name, error }));
  const jumped = inputs.length > 0 && inputs.every(({ error }) => error * LEAST_GROWTH < errorOf(output.result));
  return jumped ? { task: begin.name, op, inputs, output: describePair(output) } : null;
}
