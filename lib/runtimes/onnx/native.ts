// The back end of onnxruntime-node.
import { writeFileSync } from 'node:fs';
import { leadingProvider, providersOf } from '../../onnx/session-options.js';
import { agreementOf } from './agreement.js';
import type { Handler, OrtBackend } from './backend.js';
import { withTemporaryModel } from './model-file.js';
import { loadProfiled } from './placement.js';
import type { SessionOptions } from './source.js';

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

const runningAtOnce = (handler: Handler): Handler => ({
  outputMetadata: handler.outputMetadata,
  run: (...args) => atOnce(() => handler.run(...args)),
  endProfiling: () => handler.endProfiling?.(),
  dispose: () => handler.dispose(),
});

/** `InferenceSession.create` drops any other provider before its handler sees it. */
export function withKnownProviders(options: SessionOptions, runtime: NativeRuntime): SessionOptions {
  const known = new Set(['cpu', ...(runtime.listSupportedBackends?.() ?? []).map(({ name }) => name)]);
  const names = providersOf(options);
  return { ...options, executionProviders: options.executionProviders?.filter((_, i) => known.has(names[i])) ?? [] };
}

/** The back end of one of the program's handlers. */
export function nativeBackend(handler: Handler, runtime: NativeRuntime): OrtBackend {
  const Handler = handler.constructor as HandlerClass;
  const kind = isLegacy(runtime) ? 'legacy' : 'native';
  return {
    kind,
    hasFloat16: kind === 'native',
    hidesTypes: handler.outputMetadata === undefined,
    compare: agreementOf,
    async load(model, given, findsNodesOnCpu) {
      const options = withKnownProviders(given, runtime);
      const open = async (more: SessionOptions) => {
        const all = { ...options, ...more };
        return runningAtOnce(await atOnce(() => Handler.create?.(model, all) ?? new Handler(model, all)));
      };
      // Without a temporary folder there is no profile, but there are still values.
      if (findsNodesOnCpu && leadingProvider(options) === 'webgpu') return loadProfiled(open).catch(() => open({}));
      if (kind === 'native') return open({});
      // 1.14 ignores every option of a model that comes as bytes, and would optimize it.
      return withTemporaryModel(async (path) => {
        writeFileSync(path, model);
        return runningAtOnce(new Handler(path, options));
      });
    },
  };
}
