import type { STEP_COUNT } from '../layout.js';
import type { View } from '../tensor/view.js';

/** In characters. A longer remark or error, and a longer reason for an ending, are cut. */
export const LONGEST_REMARK = 1000;
export const LONGEST_REASON = 250;

/** The kinds of remark whose text is JSON. */
export type JsonRemark = 'disagreement' | 'source' | 'backend';

/** How the program ended, as far as the dump is concerned. */
export interface Ending {
  readonly status: 'complete' | 'aborted' | 'killed';
  readonly reason?: string;
  /** @internal The dump is about to be removed, so it need not reach the device. */
  readonly unsynced?: boolean;
  /** @internal The collector's threads remove the run, which must be its alone, in place of writing it out. */
  readonly discarded?: boolean;
}

/** The step, and the task if any, that a tensor is recorded in. */
export interface Site {
  readonly step: number;
  readonly model: string;
  /** 0 outside a task. */
  readonly taskId: number;
  readonly task: string;
  /** Of `withLabel`, or empty. */
  readonly label: string;
}

/**
 * Where one stream's records go: to the native collector in Node, or from a page to `tensordump listen`. A sink trusts
 * its arguments, and ignores every call that comes after `requestFinalize`.
 */
export interface Sink {
  /** How many tensors were taken, which is the sequence number of the next. */
  readonly recorded: number;
  readonly recordedBytes: number;
  /** Gives bits of `RESULT`. */
  record(name: string, view: View, site: Site, role: number, flags: number): number;
  /** Gives the token for `endTask`. */
  beginTask(site: Site, details: string, traits: number, edges: readonly number[]): number;
  endTask(id: number, token: number, error: string | undefined, lacksOutputs: boolean): void;
  remark(kind: 'skip' | 'filter' | 'note', text: string, count?: number): void;
  /** The JSON must fit in a task's details. */
  remarkInJson(kind: JsonRemark, json: string): void;

  /** After a `record` or `beginTask` with the flag `held`: the key of its frame, or undefined if there was no room. */
  readonly heldAt: number | undefined;
  copyHeld(key: number, out: ArrayBufferView): void;
  release(key: number): void;
  countStep(count: keyof typeof STEP_COUNT): void;
  /** How many tensors wait for a device. If the stream ends without another word, they count as dropped. */
  setWaiting(tensors: number): void;

  holdWeakly(target: object): number;
  /** Ends the hold. Undefined if the target has been collected. */
  takeBack(key: number): object | undefined;

  flush(): Promise<void>;
  /** Only the first ending counts. */
  requestFinalize(ending: Ending): void;
}
