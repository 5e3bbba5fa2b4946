// The program's sessions are left as they are and give it its results. Each sampled run is then replayed beside them.
import type { AdapterContext } from '../adapter.js';
import { type Method, wrapMethod } from '../intercept.js';
import { type Handler, isWasm, type OrtSession, type SessionRuntime, type ValueMap } from './backend.js';
import { Capture } from './capture.js';
import { ModelSource } from './source.js';
import { type Finish, inTurn, isRecording, settleInTurn } from './turns.js';

const UNKNOWN_MODEL = 'its model is unknown, as when a session is made before the adapter is attached';

const captures = new WeakMap<Handler, Capture>();

/** The source of a session that is about to be made from these arguments, or the reason why it has none. */
export function sourceOf(args: readonly unknown[], label?: string): ModelSource | Error {
  try {
    const source = new ModelSource(args, label);
    source.rememberWeightFiles();
    return source;
  } catch (error) {
    // Most likely the runtime is about to refuse the same arguments, in its own words.
    return new Error(`its model could not be read: ${(error as Error).message}`);
  }
}

const NOT_RECORDED = 'an ONNX run could not be recorded';

/** The sessions of one `InferenceSession` class. Node and a page differ in how they get a model, and where they replay it. */
export abstract class Sessions {
  constructor(protected readonly context: AdapterContext) {}

  /** Makes the program's call of `InferenceSession.create`, and adopts its session. */
  abstract create(create: Method, self: unknown, args: unknown[]): unknown;

  /** Called once for each of the program's handlers, before its methods are watched. */
  protected abstract runtimeOf(handler: Handler): SessionRuntime;

  attachTo(InferenceSession: { readonly prototype: object }): void {
    const isWatched =
      wrapMethod(InferenceSession, 'create', (...call) => this.create(...call)) &&
      wrapMethod<OrtSession>(InferenceSession.prototype, 'run', (...call) => this.#run(...call));
    if (!isWatched) throw new Error('InferenceSession has changed');
  }

  protected adopt(session: OrtSession, source: ModelSource | Error): void {
    this.#guarded(() => this.#captureOf(session, source));
  }

  #run(run: Method, session: OrtSession, args: unknown[]): unknown {
    const finish = this.#guarded(() => this.#begin(session, args));
    const before = handlerRuns;
    const real = Reflect.apply(run, session, args) as Promise<ValueMap>;
    if (!finish) return real;
    // A call that is refused keeps its own promise, and so its place among the program's others.
    const refusal = handlerRuns > before ? undefined : this.#guarded(() => refusalOf(run, session, args));
    if (!refusal) return settleInTurn(real, isWasm(session.handler), finish, this.#warnOf);
    refusal.catch((error) => finish({ error })).catch(this.#warnOf);
    return real;
  }

  #begin(session: OrtSession, args: unknown[]): Finish | undefined {
    if (!session?.handler) return undefined;
    const capture = this.#captureOf(session);
    const { collector, step } = capture.beginStep();
    const finish = step.sampled ? this.#guarded(() => capture.begin(collector, step, args)) : undefined;
    if (finish || isRecording()) return finish ?? (() => step.end());
    step.end();
    return undefined;
  }

  #captureOf(session: OrtSession, source?: ModelSource | Error): Capture {
    const { handler } = session;
    let capture = captures.get(handler);
    if (capture) return capture;
    capture = new Capture(session, this.context, this.runtimeOf(handler), source ?? new Error(UNKNOWN_MODEL));
    captures.set(handler, capture);
    watchHandler(handler);
    return capture;
  }

  readonly #warnOf = (fault: unknown): void => {
    this.context.warn(NOT_RECORDED, fault);
    try {
      // As a hole too, so that no verdict calls the run clean.
      this.context.collector().skip(NOT_RECORDED);
    } catch {
      // The collector is the very thing that failed.
    }
  };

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
function refusalOf(run: Method, session: OrtSession, args: unknown[]): Promise<unknown> | undefined {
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
