// What opens the replay's sessions. They are bare handlers, which spares the program a second round of the runtime's
// warnings and trace events.
import type { BackendInfo } from '../../backend.js';
import type { DenseTensor } from '../../native/comparison.js';
import type { Value } from '../../onnx/elements.js';
import type { RuntimeVersion } from '../../replayed.js';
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

/** An `InferenceSession`. */
export interface OrtSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly handler: Handler;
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
  /** The bytes that its sessions may still take. Absent where the system does not tell. */
  spareMemory?(): number;
}

/** The runtime of one of the program's sessions. */
export interface SessionRuntime {
  readonly version: RuntimeVersion;
  /** The back end in the program's own process, unless a replay has to stay out of that. */
  localBackend(): OrtBackend | undefined;
  /** One in a child process, where that can load the runtime. A run of one of its sessions may take `timeoutMs`. */
  isolatedBackend?(timeoutMs: () => number): OrtBackend | undefined;
  /** The provider that gets the first choice of nodes in a session with these options. */
  provider(options: SessionOptions): Omit<BackendInfo, 'runtime'>;
  /** Copies a tensor out of GPU memory, as it is at the call. Without it, a session of the back end makes the copy. */
  readBack?(tensor: Value): Promise<Value>;
}

/** The log level at which the runtime says nothing. */
export const FATAL_ONLY = 4;

/** The binding would take an inherited name, such as `constructor`, for a feed or a fetch. */
const bare = <T>(entries: Iterable<readonly [string, T]>): Record<string, T> =>
  Object.setPrototypeOf(Object.fromEntries(entries), null);

export function runHandler(
  handler: Handler,
  feeds: Iterable<readonly [string, Value]>,
  outputs: readonly string[],
): Promise<ValueMap> {
  const fetches = bare(outputs.map((name) => [name, null]));
  return handler.run(bare(feeds), fetches, { logSeverityLevel: FATAL_ONLY });
}
