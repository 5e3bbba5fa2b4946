// The adapter in Node, for onnxruntime-node and onnxruntime-web. A page has lib/browser/onnx/adapter.ts in its place.

import { leadingProvider } from '../../onnx/session-options.js';
import type { AdapterContext } from '../adapter.js';
import type { Method } from '../intercept.js';
import { manifestAbove } from '../package-entry.js';
import { type Handler, isWasm, type OrtBackend } from './backend.js';
import type { OrtSession, SessionRuntime } from './capture.js';
import { isLegacy, type NativeRuntime, nativeBackend, withKnownProviders } from './native.js';
import { Sessions, sourceOf } from './sessions.js';
import { ModelSource } from './source.js';
import { isTurnWaiting, settleInTurn } from './turns.js';
import { keepLoopTurning, type WebRuntime, wasmBackend } from './wasm.js';

type OrtExports = NativeRuntime & WebRuntime & { readonly InferenceSession: { readonly prototype: object } };

const NATIVE = 'onnxruntime-node';
const WEB = 'onnxruntime-web';

/** The two packages may share one `InferenceSession` class. */
class NodeSessions extends Sessions {
  #native?: NativeRuntime;
  #web?: { runtime: WebRuntime; file?: string };
  #wasm?: Promise<OrtBackend>;
  readonly #versions = new Map<string, string>();

  add(runtime: OrtExports, file: string | undefined): void {
    const isNative = runtime.listSupportedBackends !== undefined || (file && manifestAbove(file)?.name === NATIVE);
    const stated = isNative ? runtime.env?.versions?.node : runtime.env?.versions?.web;
    const version = stated ?? (file && manifestAbove(file)?.version);
    if (typeof version === 'string') this.#versions.set(isNative ? NATIVE : WEB, version);
    if (isNative) this.#native = runtime;
    else if (!this.#web?.file) this.#web = { runtime, file };
  }

  create(create: Method, self: unknown, args: unknown[]): unknown {
    const source = sourceOf(args);
    const real = Reflect.apply(create, self, args) as Promise<OrtSession>;
    if (this.#web && !this.#wasm) keepLoopTurning(real);
    const wantsWasm = source instanceof ModelSource && source.options.executionProviders?.[0] === 'wasm';
    // Before 1.21 a load can end in the same tick as a run, and then has to wait for that run's replay too.
    if (this.#native && isLegacy(this.#native) && !wantsWasm) {
      return settleInTurn(real, false, (outcome) => 'outputs' in outcome && this.adopt(outcome.outputs, source));
    }
    return real.then(
      (session) => {
        this.adopt(session, source);
        if (!isWasm(session?.handler)) return session;
        // Starting an instance takes turns of the event loop, as the program's own has just done. A replay must take
        // none, so the instance is started now.
        return settleInTurn(Promise.resolve(session), true, () => this.#backendOf(session.handler));
      },
      (error) => {
        if (source instanceof ModelSource) source.close();
        if (this.#wasm && isTurnWaiting()) return settleInTurn(Promise.reject(error), true);
        throw error;
      },
    );
  }

  protected engineOf(handler: Handler): SessionRuntime {
    const name = isWasm(handler) ? WEB : NATIVE;
    return {
      runtime: { name, version: this.#versions.get(name) ?? null },
      backend: () => this.#backendOf(handler),
      provider: (options) => {
        const first = leadingProvider(withKnownProviders(options, this.#native ?? {})) ?? 'cpu';
        // onnxruntime-node does not tell its adapter.
        return { name: isWasm(handler) ? 'wasm' : first, adapter: null };
      },
    };
  }

  async #backendOf(handler: Handler): Promise<OrtBackend> {
    if (!isWasm(handler)) return nativeBackend(handler, this.#native ?? {});
    if (!this.#web) throw new Error('the onnxruntime-web that runs it was not seen');
    this.#wasm ??= wasmBackend(this.#web.runtime, this.#web.file);
    return this.#wasm;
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
