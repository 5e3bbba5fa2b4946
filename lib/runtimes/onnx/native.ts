// The back end of onnxruntime-node.
import { writeFileSync } from 'node:fs';
import { agreementOf } from './agreement.js';
import type { Backend, Handler } from './backend.js';
import { withTemporaryModel } from './model-file.js';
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
  dispose: () => handler.dispose(),
});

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
    compare: agreementOf,
    async load(model, given) {
      const executionProviders = given.executionProviders?.filter((p) => known.has(typeof p === 'string' ? p : p.name));
      const options = { ...given, executionProviders: executionProviders ?? [] };
      if (kind === 'native')
        return runningAtOnce(await atOnce(() => Handler.create?.(model, options) ?? new Handler(model, options)));
      // 1.14 ignores every option of a model that comes as bytes, and would optimize it.
      return withTemporaryModel(async (path) => {
        writeFileSync(path, model);
        return runningAtOnce(new Handler(path, options));
      });
    },
  };
}
