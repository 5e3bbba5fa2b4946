// One replay at a time, so that the program's runs settle in the order in which the real ones did.
import type { Values } from './engine.js';

export type Outcome = { readonly outputs: Values } | { readonly error: unknown };

/** Records the rest of a run, and ends its step. */
export type Finish = (outcome: Outcome) => unknown;

let unsettled = 0;
let waitingTurns = 0;
let lastTurn: Promise<unknown> = Promise.resolve();
/** Resolves when the program's wasm runs that began out of turn are over. */
let wasmIdle: Promise<unknown> = Promise.resolve();

const ignore = (): void => {};

/** Whether a run that went straight through could overtake one that is being recorded. */
export const isRecording = (): boolean => unsettled > 0;

export function inTurn<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  waitingTurns++;
  const turn = lastTurn
    .then(() => wasmIdle)
    .then(work)
    .finally(() => waitingTurns--);
  lastTurn = turn.then(ignore, ignore);
  return turn;
}

/** Runs of the wasm back end corrupt each other's stack if they overlap, so a replay must not overlap the program's. */
function startOnWasm(start: () => Promise<Values>): Promise<Values> {
  if (waitingTurns > 0) return inTurn(start);
  const real = start();
  wasmIdle = Promise.allSettled([wasmIdle, real]).then(ignore);
  return real;
}

/** Settles as the program's run does, once `finish` has had its turn. */
export async function runAndFinish(
  start: () => Promise<Values>,
  wasm: boolean,
  finish: Finish,
  onFault: (fault: unknown) => void,
): Promise<Values> {
  unsettled++;
  let outcome: Outcome;
  try {
    outcome = { outputs: await (wasm ? startOnWasm(start) : start()) };
  } catch (error) {
    outcome = { error };
  }
  await inTurn(() => finish(outcome)).catch(onFault);
  unsettled--;
  if ('error' in outcome) throw outcome.error;
  return outcome.outputs;
}
