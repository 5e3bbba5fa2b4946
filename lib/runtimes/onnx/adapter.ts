// The program's sessions are left as they are and give it its results. Each sampled run is then replayed beside them.
import type { RuntimeVersion } from '../../replayed.js';
import type { AdapterContext } from '../adapter.js';
import { wrapMethod } from '../intercept.js';
import { manifestAbove } from '../package-entry.js';
import {
  type Backend,
  type Handler,
  isLegacy,
  isWasm,
  type NativeRuntime,
  nativeBackend,
  type Values,
} from './backend.js';
import { Capture, type Session } from './capture.js';
import { ModelSource } from './source.js';
import { type Finish, inTurn, isRecording, isTurnWaiting, settleInTurn } from './turns.js';
import { keepLoopTurning, type WebRuntime, wasmBackend } from './wasm.js';

type Runtime = NativeRuntime & WebRuntime & { readonly InferenceSession: { readonly prototype: object } };
type Method = (...args: unknown[]) => unknown;

const NATIVE = 'onnxruntime-node';
const WEB = 'onnxruntime-web';
const UNKNOWN_MODEL = 'its model is unknown, as when a session is made before the adapter is attached';

const captures = new WeakMap<Handler, Capture>();

/** The sessions of one `InferenceSession` class, which onnxruntime-node and onnxruntime-web may share. */
class Sessions {
  #native?: NativeRuntime;
  #web?: { runtime: WebRuntime; file?: string };
  #wasm?: Promise<Backend>;
  readonly #versions = new Map<string, string>();

  constructor(private readonly context: AdapterContext) {}

  add(runtime: Runtime, file: string | undefined): void {
    const isNative = runtime.listSupportedBackends !== undefined || (file && manifestAbove(file)?.name === NATIVE);
    const stated = isNative ? runtime.env?.versions?.node : runtime.env?.versions?.web;
    const version = stated ?? (file && manifestAbove(file)?.version);
    if (typeof version === 'string') this.#versions.set(isNative ? NATIVE : WEB, version);
    if (isNative) this.#native = runtime;
    else if (!this.#web?.file) this.#web = { runtime, file };
  }

  create(create: Method, self: unknown, args: unknown[]): unknown {
    let source: ModelSource | Error;
    try {
      source = new ModelSource(args);
    } catch (error) {
      // Most likely the runtime is about to refuse the same arguments, in its own words.
      source = new Error(`its model could not be read: ${(error as Error).message}`);
    }
    const real = Reflect.apply(create, self, args) as Promise<Session>;
    if (this.#web && !this.#wasm) keepLoopTurning(real);
    const adopt = (session: Session) => this.#guarded(() => this.#captureOf(session, source));
    const wantsWasm = source instanceof ModelSource && source.options.executionProviders?.[0] === 'wasm';
    // Before 1.21 a load can end in the same tick as a run, and then has to wait for that run's replay too.
    if (this.#native && isLegacy(this.#native) && !wantsWasm) {
      return settleInTurn(real, false, (outcome) => 'outputs' in outcome && adopt(outcome.outputs));
    }
    return real.then(
      (session) => {
        adopt(session);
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

  run(run: Method, session: Session, args: unknown[]): unknown {
    const finish = this.#guarded(() => this.#begin(session, args[0]));
    const before = handlerRuns;
    const real = Reflect.apply(run, session, args) as Promise<Values>;
    if (!finish) return real;
    // A call that is refused keeps its own promise, and so its place among the program's others.
    const refusal = handlerRuns > before ? undefined : this.#guarded(() => refusalOf(run, session, args));
    if (!refusal) return settleInTurn(real, isWasm(session.handler), finish, this.#warnOf);
    refusal.catch((error) => finish({ error })).catch(this.#warnOf);
    return real;
  }

  #begin(session: Session, feeds: unknown): Finish | undefined {
    if (!session?.handler) return undefined;
    const capture = this.#captureOf(session);
    const { collector, step } = capture.beginStep();
    const finish = step.sampled ? this.#guarded(() => capture.begin(collector, step, Object(feeds))) : undefined;
    if (finish || isRecording()) return finish ?? (() => step.end());
    step.end();
    return undefined;
  }

  #captureOf(session: Session, source?: ModelSource | Error): Capture {
    const { handler } = session;
    let capture = captures.get(handler);
    if (capture) return capture;
    const name = isWasm(handler) ? WEB : NATIVE;
    const runtime: RuntimeVersion = { name, version: this.#versions.get(name) ?? null };
    const backend = () => this.#backendOf(handler);
    capture = new Capture(session, this.context, backend, source ?? new Error(UNKNOWN_MODEL), runtime);
    captures.set(handler, capture);
    watchHandler(handler);
    return capture;
  }

  async #backendOf(handler: Handler): Promise<Backend> {
    if (!isWasm(handler)) return nativeBackend(handler, this.#native ?? {});
    if (!this.#web) throw new Error('the onnxruntime-web that runs it was not seen');
    this.#wasm ??= wasmBackend(this.#web.runtime, this.#web.file);
    return this.#wasm;
  }

  readonly #warnOf = (fault: unknown): void => this.context.warn('an ONNX run could not be recorded', fault);

  #guarded<Result>(work: () => Result): Result | undefined {
    try {
      return work();
    } catch (fault) {
      this.#warnOf(fault);
      return undefined;
    }
  }
}

/** Makes the call again, of a session that computes nothing. Undefined if it gets as far as the handler. */
function refusalOf(run: Method, session: Session, args: unknown[]): Promise<unknown> | undefined {
  let isAccepted = false;
  const accept = async () => {
    isAccepted = true;
    return {};
  };
  const handler = Object.create(session.handler, { run: { value: accept } });
  const again = Reflect.apply(run, Object.create(session, { handler: { value: handler } }), args);
  return isAccepted ? undefined : (again as Promise<unknown>);
}

/** How many runs have reached a handler. */
let handlerRuns = 0;

/** `session.release` ends in the handler's `dispose`, which transformers.js 2 and 3 call themselves. */
function watchHandler(handler: Handler): void {
  wrapMethod(handler, 'run', (run, self, args) => {
    handlerRuns++;
    return Reflect.apply(run, self, args);
  });
  wrapMethod<Handler>(handler, 'dispose', (dispose, self, args) => {
    const real = Reflect.apply(dispose, self, args) as Promise<void>;
    const capture = captures.get(self);
    if (!capture) return real;
    const release = () => capture.release();
    if (isWasm(self) && isRecording()) return settleInTurn(real, true, release);
    void inTurn(release);
    return real;
  });
}

const attached = new WeakMap<object, Sessions>();

export function attach(exports: unknown, context: AdapterContext, file?: string): void {
  const runtime = exports as Runtime;
  const { InferenceSession } = runtime;
  const sessions = attached.get(InferenceSession) ?? new Sessions(context);
  attached.set(InferenceSession, sessions);
  sessions.add(runtime, file);
  const isWatched =
    wrapMethod(InferenceSession, 'create', (...call) => sessions.create(...call)) &&
    wrapMethod<Session>(InferenceSession.prototype, 'run', (...call) => sessions.run(...call));
  if (!isWatched) throw new Error('InferenceSession has changed');
}
