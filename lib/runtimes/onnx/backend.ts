// What opens the replay's sessions. They are bare handlers, which spares the program a second round of the runtime's
// warnings and trace events.
import type { DenseTensor } from '../../native/comparison.js';
import type { Value } from '../../onnx/elements.js';
import type { Agreement } from './agreement.js';
import type { SessionOptions } from './source.js';

export type ValueMap = Record<string, Value>;

/** What an `InferenceSession` holds of its back end. */
export interface Handler {
  readonly outputMetadata?: readonly { readonly name: string; readonly type?: string }[];
  /** Only in onnxruntime-web. */
  readonly loadModel?: unknown;
  /** Those that its provider does not take. Known after the first run, and only if `load` was asked to find them. */
  readonly nodesOnCpu?: ReadonlySet<string>;
  endProfiling?(): void;
  run(feeds: ValueMap, fetches: Record<string, null>, options: object): Promise<ValueMap>;
  dispose(): Promise<void>;
}

export const isWasm = (handler: Handler | undefined): boolean => handler?.loadModel !== undefined;

export interface OrtBackend {
  /** `legacy`: onnxruntime-node before 1.21, which ignores most options. */
  readonly kind: 'native' | 'legacy' | 'wasm';
  /** Whether float16 tensors can be fed and fetched. */
  readonly hasFloat16: boolean;
  /** Whether it would hand over an int4 tensor, which aborts the process, without stating the type first. */
  readonly hidesTypes: boolean;
  load(model: Uint8Array, options: SessionOptions, findsNodesOnCpu?: boolean): Promise<Handler>;
  /** As `agreementOf`. A page has no kernels, and asks the listener. */
  compare(value: DenseTensor, expected: DenseTensor, inFloat16: boolean): Agreement | Promise<Agreement>;
}

/** The log level at which the runtime says nothing. */
export const FATAL_ONLY = 4;

export function runHandler(
  handler: Handler,
  feeds: Iterable<readonly [string, Value]>,
  outputs: readonly string[],
): Promise<ValueMap> {
  // The binding would take an inherited name, such as `constructor`, for a feed or a fetch.
  const bare = <T>(entries: Iterable<readonly [string, T]>) => Object.setPrototypeOf(Object.fromEntries(entries), null);
  const fetches = bare(outputs.map((name) => [name, null]));
  return handler.run(bare(feeds), fetches, { logSeverityLevel: FATAL_ONLY });
}
