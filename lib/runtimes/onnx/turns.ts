// One replay at a time, so that the program's calls settle in the order in which the runtime's did.
import type { ValueMap } from './backend.js';

export type Settled<Result = ValueMap> = { readonly outputs: Result } | { readonly error: unknown };

/** Records the rest of a run, and ends its step. */
export type Finish<Result = ValueMap> = (outcome: Settled<Result>) => unknown;

/** More microtasks than a run of the wasm back end takes. */
const WASM_RUN_MICROTASKS = 1000;

let unsettled = 0;
let waitingTurns = 0;
let lastTurn: Promise<unknown> = Promise.resolve();
/** Resolves when the calls that the program has made of the wasm back end are over. */
let wasmIdle: Promise<unknown> = Promise.resolve();

/** What waits for the last turn to end. */
const afterLastTurn: (() => void)[] = [];

const ignore = (): void => {};

/** Whether a call that went straight through could overtake one that is being recorded. */
export const isRecording = (): boolean => unsettled > 0;

export const isTurnWaiting = (): boolean => waitingTurns > 0;

export function inTurn<Result>(work: () => Result | Promise<Result>): Promise<Result> {
  waitingTurns++;
  const turn = lastTurn.then(work).finally(() => {
    if (--waitingTurns === 0) for (const release of afterLastTurn.splice(0)) release();
  });
  lastTurn = turn.then(ignore, ignore);
  return turn;
}

/**
 * Two runs of the wasm back end corrupt each other's stack if one begins while the other is half done. So what the
 * program begins when one promise settles must be over before the next one does.
 */
async function letWasmFinish(): Promise<void> {
  for (let tick = 0; tick < WASM_RUN_MICROTASKS; tick++) await undefined;
  await wasmIdle;
}

/** Settles as the runtime's promise does, once `finish` has had its turn. */
export async function settleInTurn<Result>(
  real: Promise<Result>,
  wasm: boolean,
  finish: Finish<Result> = ignore,
  onFault: (fault: unknown) => void = ignore,
): Promise<Result> {
  unsettled++;
  if (wasm) wasmIdle = Promise.allSettled([wasmIdle, real]).then(ignore);
  let outcome: Settled<Result>;
  try {
    outcome = { outputs: await real };
  } catch (error) {
    outcome = { error };
  }
  const wasAlone = unsettled === 1 && waitingTurns === 0;
  const turn = inTurn(async () => {
    try {
      const work = finish(outcome);
      // Nothing was put off, and no other call is under way, as with most healthy runs at level `watch`.
      if (work === undefined && wasAlone && unsettled === 1) return;
      await work;
    } catch (fault) {
      onFault(fault);
    }
    if (wasm) await letWasmFinish();
  });
  // onnxruntime-node 1.14 ends several calls in one tick, and the program must go on from all of them in one too.
  await (wasm ? turn : new Promise<void>((release) => afterLastTurn.push(release)));
  unsettled--;
  if ('error' in outcome) throw outcome.error;
  return outcome.outputs;
}
