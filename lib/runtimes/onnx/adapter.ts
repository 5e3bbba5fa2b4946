// The adapter in Node, for onnxruntime-node and onnxruntime-web. A page has lib/browser/onnx/adapter.ts in its place.
import { leadingProvider } from '../../onnx/session-options.js';
import { clearTimeout, setTimeout } from '../../record/timers.js';
import type { AdapterContext } from '../adapter.js';
import type { Method } from '../intercept.js';
import { manifestAbove } from '../package-entry.js';
import { type Handler, isWasm, type OrtSession, type SessionRuntime } from './backend.js';
import { isolatedBackend } from './isolated/backend.js';
import { nativeToLoad, webToLoad } from './isolated/runtime-file.js';
import { isLegacy, type NativeRuntime, nativeBackend, withKnownProviders } from './native.js';
import { Sessions, sourceOf } from './sessions.js';
import { ModelSource } from './source.js';
import { spareMemory } from './spare-memory.js';
import { isTurnWaiting, settleInTurn } from './turns.js';
import { type WebRuntime, wasmBackend } from './wasm.js';

type OrtExports = NativeRuntime & WebRuntime & { readonly InferenceSession: { readonly prototype: object } };

/** One of the two packages, as the program loaded it. */
interface LoadedPackage {
  readonly exports: OrtExports;
  readonly file: string | undefined;
}

const NATIVE = 'onnxruntime-node';
const WEB = 'onnxruntime-web';

/** A load that takes longer, or never ends, is left to itself, so that the program can still end. */
const LONGEST_LOAD_MS = 10_000;

/**
 * Keeps the event loop turning while WebAssembly is compiled. With nothing else to wait for, Node blocks until V8's
 * threads are done, and hangs for good if one of them is waiting for a garbage collection (nodejs/node#54918). Our copy
 * of a model's bytes is large enough to call for one.
 */
function keepLoopTurning(until: Promise<unknown>): void {
  const timer = setTimeout(() => {}, LONGEST_LOAD_MS);
  const stop = () => clearTimeout(timer);
  until.then(stop, stop);
}

/** Version 1.14 does not state its own. */
function versionOf(stated: string | undefined, loaded: LoadedPackage | undefined): string | null {
  const version = stated ?? (loaded?.file && manifestAbove(loaded.file)?.version);
  return typeof version === 'string' ? version : null;
}

function nativeRuntime(handler: Handler, loaded: LoadedPackage | undefined): SessionRuntime {
  const exports: NativeRuntime = loaded?.exports ?? {};
  const local = { ...nativeBackend(handler, exports), spareMemory };
  return {
    version: { name: NATIVE, version: versionOf(exports.env?.versions?.node, loaded) },
    localBackend: () => local,
    isolatedBackend(timeoutMs) {
      const runtime = nativeToLoad(exports, loaded?.file);
      return runtime && isolatedBackend(local, runtime, timeoutMs);
    },
    // onnxruntime-node does not tell its adapter.
    provider: (options) => ({ name: leadingProvider(withKnownProviders(options, exports)) ?? 'cpu', adapter: null }),
  };
}

function webRuntime(loaded: LoadedPackage | undefined): SessionRuntime {
  return {
    version: { name: WEB, version: versionOf(loaded?.exports.env.versions?.web, loaded) },
    localBackend: () => undefined,
    isolatedBackend(timeoutMs) {
      if (!loaded) throw new Error('the onnxruntime-web that runs it was not seen');
      const { exports, file } = loaded;
      return isolatedBackend({ ...wasmBackend(exports), spareMemory }, webToLoad(exports, file), timeoutMs);
    },
    provider: () => ({ name: 'wasm', adapter: null }),
  };
}

/** The two packages may share one `InferenceSession` class. */
class NodeSessions extends Sessions {
  #native?: LoadedPackage;
  #web?: LoadedPackage;
  #hasWasmStarted = false;

  add(exports: OrtExports, file: string | undefined): void {
    if (exports.listSupportedBackends || (file && manifestAbove(file)?.name === NATIVE))
      this.#native = { exports, file };
    else if (!this.#web?.file) this.#web = { exports, file };
  }

  create(create: Method, self: unknown, args: unknown[]): unknown {
    const source = sourceOf(args);
    const real = Reflect.apply(create, self, args) as Promise<OrtSession>;
    if (this.#web && !this.#hasWasmStarted) keepLoopTurning(real);
    const wantsWasm = source instanceof ModelSource && source.options.executionProviders?.[0] === 'wasm';
    // Before 1.21 a load can end in the same tick as a run, and then has to wait for that run's replay too.
    if (this.#native && isLegacy(this.#native.exports) && !wantsWasm) {
      return settleInTurn(real, false, (outcome) => 'outputs' in outcome && this.adopt(outcome.outputs, source));
    }
    return real.then(
      (session) => {
        this.adopt(session, source);
        if (!isWasm(session?.handler)) return session;
        this.#hasWasmStarted = true;
        // A load on the wasm back end takes only microtasks, so it could overtake a run that is being recorded.
        return settleInTurn(real, true);
      },
      (error) => {
        if (source instanceof ModelSource) source.close();
        if (this.#hasWasmStarted && isTurnWaiting()) return settleInTurn(real, true);
        throw error;
      },
    );
  }

  protected runtimeOf(handler: Handler): SessionRuntime {
    return isWasm(handler) ? webRuntime(this.#web) : nativeRuntime(handler, this.#native);
  }
}

const attached = new WeakMap<object, NodeSessions>();

export function attach(exports: unknown, context: AdapterContext, file?: string): void {
  const runtime = exports as OrtExports;
  const { InferenceSession } = runtime;
  const sessions = attached.get(InferenceSession) ?? new NodeSessions(context);
  attached.set(InferenceSession, sessions);
  sessions.add(runtime, file);
  sessions.attachTo(InferenceSession);
}
