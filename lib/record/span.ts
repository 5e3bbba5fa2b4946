// Where work outside any model comes to a natural end, in a program that does not call `nextStep`.

import { threadState } from '../thread-state.js';
import { setImmediate, setTimeout } from './timers.js';

/** Bodies that never end must not pile up. Past this many labels, the oldest is taken to have ended. */
const MOST_BODIES = 2 ** 14;

/** The time until a body of `withLabel` ends, or else what is left of a turn of the event loop. It is of one label. */
export interface RequestSpan {
  readonly label: string;
  /** Called when it ends. */
  readonly listeners: (() => void)[];
}

interface Spans {
  /** How many bodies of each label are under way. */
  readonly bodies: Map<string, number>;
  readonly ofBody: Map<string, RequestSpan>;
  readonly ofTurn: Map<string, RequestSpan>;
}

const { bodies, ofBody, ofTurn } = threadState<Spans>('tensordump.spans', () => ({
  bodies: new Map(),
  ofBody: new Map(),
  ofTurn: new Map(),
}));

function end(spans: Map<string, RequestSpan>, label: string): void {
  const span = spans.get(label);
  spans.delete(label);
  for (const listener of span?.listeners ?? []) listener();
}

function endTurnSoon(): void {
  // Neither keeps the program alive, or makes `beforeExit` come again. The timer wakes a loop that is idle.
  setImmediate(() => {
    for (const label of [...ofTurn.keys()]) end(ofTurn, label);
  }).unref?.();
  setTimeout(() => {}).unref?.();
}

export function spanOf(label: string): RequestSpan {
  const spans = bodies.has(label) ? ofBody : ofTurn;
  const known = spans.get(label);
  if (known) return known;
  if (spans === ofTurn && ofTurn.size === 0) endTurnSoon();
  const span = { label, listeners: [] };
  spans.set(label, span);
  return span;
}

function endBody(label: string, left = (bodies.get(label) ?? 1) - 1): void {
  if (left > 0) bodies.set(label, left);
  else bodies.delete(label);
  end(ofBody, label);
}

/** Whether a new promise can stand in for it. A method of its own, such as `cancel`, would be lost. */
const isPlainPromise = (value: unknown): value is Promise<unknown> =>
  value instanceof Promise && value.constructor === Promise && Object.getOwnPropertyNames(value).length === 0;

/** Runs a body of `withLabel`. One that returns a plain promise lasts until that settles. */
export function runBody<Result>(label: string, body: () => Result): Result {
  bodies.set(label, (bodies.get(label) ?? 0) + 1);
  if (bodies.size > MOST_BODIES) endBody(bodies.keys().next().value as string, 0);
  let isPending = false;
  try {
    const result = body();
    if (!isPlainPromise(result)) return result;
    isPending = true;
    // The caller gets the new promise, so that a rejection which it leaves unhandled is still reported.
    return result.finally(() => endBody(label)) as Result;
  } finally {
    if (!isPending) endBody(label);
  }
}
