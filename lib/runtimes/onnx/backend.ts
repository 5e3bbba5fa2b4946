// What opens the replay's sessions. They are bare handlers, which spares the program a second round of the runtime's
// warnings and trace events.
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Value } from '../../onnx/elements.js';
import type { SessionOptions } from './source.js';

export type Values = Record<string, Value>;

/** What an `InferenceSession` holds of its back end. */
export interface Handler {
  readonly outputMetadata?: readonly { readonly name: string; readonly type?: string }[];
  /** Only in onnxruntime-web. */
  readonly loadModel?: unknown;
  run(feeds: Values, fetches: Record<string, null>, options: object): Promise<Values>;
  dispose(): Promise<void>;
}

export const isWasm = (handler: Handler | undefined): boolean => handler?.loadModel !== undefined;

export interface Backend {
  /** `legacy`: onnxruntime-node before 1.21, which ignores most options. */
  readonly kind: 'native' | 'legacy' | 'wasm';
  /** Whether float16 tensors can be fed and fetched. */
  readonly hasFloat16: boolean;
  /** Whether it would hand over an int4 tensor, which aborts the process, without stating the type first. */
  readonly hidesTypes: boolean;
  load(model: Uint8Array, options: SessionOptions): Promise<Handler>;
}

/** The exports of onnxruntime-node. */
export interface NativeRuntime {
  readonly env?: { readonly versions?: { readonly node?: string } };
  listSupportedBackends?(): readonly { readonly name: string }[];
}

export function isLegacy({ env }: NativeRuntime): boolean {
  // 1.14 does not state its version.
  const [major, minor] = (env?.versions?.node ?? '1.14').split('.').map(Number);
  return major === 1 && minor < 21;
}

interface HandlerClass {
  new (model: Uint8Array | string, options: SessionOptions): Handler;
  /** Takes the constructor's place from 1.31 on. */
  create?(model: Uint8Array, options: SessionOptions): Promise<Handler>;
}

/**
 * onnxruntime-node defers its work with `setImmediate`, or `process.nextTick` in 1.14, and then blocks. Ours goes in a
 * microtask instead, so that none of the program's timers, callbacks or other runs gets in between a run and the
 * settling of its promise.
 */
function atOnce<Result>(begin: () => Result): Result {
  const [{ setImmediate }, { nextTick }] = [globalThis, process];
  const soon = (work: () => void) => void Promise.resolve().then(work);
  Reflect.set(globalThis, 'setImmediate', soon);
  Reflect.set(process, 'nextTick', soon);
  try {
    return begin();
  } finally {
    Reflect.set(globalThis, 'setImmediate', setImmediate);
    Reflect.set(process, 'nextTick', nextTick);
  }
}

/** The log level at which the runtime says nothing. */
export const FATAL_ONLY = 4;

export function runAtOnce(
  handler: Handler,
  feeds: Iterable<readonly [string, Value]>,
  outputs: readonly string[],
): Promise<Values> {
  // The binding would take an inherited name, such as `constructor`, for a feed or a fetch.
  const bare = <T>(entries: Iterable<readonly [string, T]>) => Object.setPrototypeOf(Object.fromEntries(entries), null);
  const fetches = bare(outputs.map((name) => [name, null]));
  return atOnce(() => handler.run(bare(feeds), fetches, { logSeverityLevel: FATAL_ONLY }));
}

/** Gives a path for a model in a temporary folder, and removes the folder afterwards. */
export async function withTemporaryModel<Result>(use: (path: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-'));
  try {
    return await use(join(folder, 'model.onnx'));
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

/** The back end of one of the program's handlers. */
export function nativeBackend(handler: Handler, runtime: NativeRuntime): Backend {
  const Handler = handler.constructor as HandlerClass;
  // `InferenceSession.create` drops any other provider before its handler sees it.
  const known = new Set(['cpu', ...(runtime.listSupportedBackends?.() ?? []).map(({ name }) => name)]);
  const kind = isLegacy(runtime) ? 'legacy' : 'native';
  return {
    kind,
    hasFloat16: kind === 'native',
    hidesTypes: handler.outputMetadata === undefined,
    async load(model, given) {
      const executionProviders = given.executionProviders?.filter((p) => known.has(typeof p === 'string' ? p : p.name));
      const options = { ...given, executionProviders: executionProviders ?? [] };
      if (kind === 'native') return atOnce(() => Handler.create?.(model, options) ?? new Handler(model, options));
      // 1.14 ignores every option of a model that comes as bytes, and would optimize it.
      return withTemporaryModel(async (path) => {
        writeFileSync(path, model);
        return new Handler(path, options);
      });
    },
  };
}
