// What a page and `tensordump listen` say to each other over a WebSocket. docs/browser.md has the limits.
//
// A page sends binary messages: a u32 with the length of a JSON array of calls, that array, and then the row-major values
// of its tensors in their order. The array and each tensor are padded to 8 bytes. The listener sends JSON text.

import type { STEP_COUNT } from '../layout.js';
import type { CollectorOptions } from '../record/options.js';
import type { JsonRemark, Site } from '../record/sink.js';
import type { Agreement } from '../runtimes/onnx/agreement.js';
import type { Dtype } from '../tensor/dtypes.js';

/** A page's module must be of the same version as its listener. */
export const PROTOCOL = 'tensordump.1';

export const MOST_TENSOR_BYTES = 2 ** 29;
/** A message is sent once it has so many bytes, of which its calls are a part. Its last tensor comes on top. */
export const BATCH_BYTES = 2 ** 18;

export const padded = (bytes: number): number => bytes + (-bytes & 7);

/** A tensor whose values are in the message. */
export interface Described {
  dtype: Dtype;
  shape: readonly number[];
}

/** The listener answers these at once, in order. */
export type Question =
  | { op: 'ping' }
  /** The tensor with which the next `compare` compares its own. */
  | ({ op: 'expect' } & Described)
  | ({ op: 'compare'; inFloat16: boolean } & Described);

/** JSON has no infinities, so the ratio is text. */
export type SentAgreement = Omit<Agreement, 'snr'> & { snr: string };

/** `held` is the page's own key for a frame that is held, and not recorded. */
export type RecordCall =
  | ({
      op: 'tensor';
      name: string;
      role: number;
      flags: number;
      held?: number;
    } & Described &
      Site)
  | ({ op: 'begin'; details: string; traits: number; edges: readonly number[]; held?: number } & Site)
  | { op: 'end'; taskId: number; error?: string; lacksOutputs: boolean }
  | { op: 'remark'; kind: 'skip' | 'filter' | 'note'; text: string; count: number }
  | { op: 'json'; kind: JsonRemark; json: string }
  | { op: 'release'; held: number }
  | { op: 'count'; count: keyof typeof STEP_COUNT }
  | { op: 'waiting'; tensors: number }
  /** Only with `exitOnNan`. For the eager model it is the end of one of the program's own steps. */
  | ({ op: 'stepEnd' } & Pick<Site, 'step' | 'model'>);

export type Call =
  | RecordCall
  /** Every `RecordCall` comes between these two. A stream that breaks off between them may have lost its end. */
  | { op: 'busy' | 'idle' }
  | { op: 'flush' }
  /** The answer to `ending`: all that the page had recorded came before it. */
  | { op: 'caughtUp' }
  | Question
  /** `stop` says that the page has reached `exitAfterStep`. A listener that has this option then ends. */
  | { op: 'close'; status: 'complete' | 'aborted'; reason: string; stop: boolean };

/** The options that the page applies itself. */
type PageOptions = Omit<CollectorOptions, 'dir' | 'runId' | 'when' | 'signal'>;

export type ListenerReply =
  | { op: 'hello'; options: PageOptions; asOptimized: boolean; stallTimeoutMs: number; folder: string }
  /** One for each `flush`, in order. */
  | { op: 'flushed' }
  /** One for each question, in order. */
  | { op: 'answer'; agreement?: SentAgreement }
  /** The listener is about to end. */
  | { op: 'ending' }
  /** The connection is closed after it. */
  | { op: 'refused'; cause: string };
