// A second instance of onnxruntime-web, for replays alone. The sessions of one instance share its memory, its stack and
// its table of external data, and a trap in one of them can break them all.
import Module, { createRequire, isBuiltin } from 'node:module';
import { resolve } from 'node:path';
import * as timers from 'node:timers';
import { identityModel } from '../../onnx/build.js';
import { agreementOf } from './agreement.js';
import type { Handler, OrtBackend } from './backend.js';
import type { SessionOptions } from './source.js';

/** The exports of onnxruntime-web. */
export interface WebRuntime {
  readonly env: { logLevel?: string; readonly wasm: object; readonly versions?: { readonly web?: string } };
  readonly InferenceSession: { create(model: Uint8Array, options: SessionOptions): Promise<{ handler: Handler }> };
}

/** A load that takes longer, or never ends, is left to itself, so that the program can still end. */
const LONGEST_LOAD_MS = 10_000;

// Taken now, before a test can fake them.
const { setTimeout, clearTimeout } = timers;

/**
 * Keeps the event loop turning while WebAssembly is compiled. With nothing else to wait for, Node blocks until V8's
 * threads are done, and hangs for good if one of them is waiting for a garbage collection (nodejs/node#54918). A
 * model's bytes are large enough to call for one.
 */
export function keepLoopTurning(until: Promise<unknown>): void {
  const timer = setTimeout(() => {}, LONGEST_LOAD_MS);
  const stop = () => clearTimeout(timer);
  until.then(stop, stop);
}

/** Evaluates a CommonJS file and all that it requires afresh, and leaves `require.cache` as it is. */
function loadAfresh(file: string, loaded = new Map<string, Module>()): unknown {
  const known = loaded.get(file);
  if (known) return known.exports;
  const module = new Module(file) as Module & { load(file: string): void };
  const shared = createRequire(file);
  loaded.set(file, module);
  module.require = (id: string) => (isBuiltin(id) ? shared(id) : loadAfresh(shared.resolve(id), loaded));
  module.load(file);
  return module.exports;
}

/** Each build that is an ES module has a CommonJS twin. A bundled runtime has no file, but its package may be near. */
function commonJsBuild(file: string | undefined): string {
  if (file) return file.replace(/(\.bundle)?(\.min)?\.mjs$/, '$2.js');
  return createRequire(resolve(process.argv[1] ?? 'index.js')).resolve('onnxruntime-web');
}

/** Old builds listen for uncaught errors as they start, and end the process at one. */
function withoutNewListeners<Result>(start: () => Result): Result {
  const emitter: NodeJS.EventEmitter = process;
  const before = ['uncaughtException', 'unhandledRejection'].map((event) => [event, emitter.listeners(event)] as const);
  try {
    return start();
  } finally {
    for (const [event, known] of before) {
      for (const listener of emitter.listeners(event)) {
        if (!known.includes(listener)) emitter.off(event, listener as () => void);
      }
    }
  }
}

/** `file` is the one that the program loaded. */
export async function wasmBackend({ env }: WebRuntime, file: string | undefined): Promise<OrtBackend> {
  const copy = loadAfresh(commonJsBuild(file)) as WebRuntime;
  const [ours, theirs] = [copy.env, env].map(({ versions }) => versions?.web);
  if (ours !== theirs) throw new Error(`the program has onnxruntime-web ${theirs}, and ${ours} is installed`);
  Object.assign(copy.env.wasm, env.wasm, { numThreads: 1, proxy: false, initTimeout: 0, trace: false });
  copy.env.logLevel = 'fatal';
  const load: OrtBackend['load'] = async (model, options) => {
    const session = await copy.InferenceSession.create(model, { ...options, executionProviders: ['wasm'] });
    return session.handler;
  };
  // The first session starts the instance.
  const first = withoutNewListeners(() => load(identityModel('float32'), {}));
  keepLoopTurning(first);
  await (await first).dispose();
  // 1.14 has neither float16 tensors nor a version to state.
  return { kind: 'wasm', hasFloat16: ours !== undefined, hidesTypes: false, load, compare: agreementOf };
}
