// The program's sessions are left as they are and give it its results. Each sampled run is then replayed beside them.
import type { AdapterContext } from '../adapter.js';
import { Capture, type Finish, type Outcome, type Session } from './capture.js';
import { nativeProviders, type Values } from './engine.js';
import { ModelSource } from './source.js';

interface SessionClass {
  create(...args: unknown[]): Promise<Session>;
  prototype: {
    run(this: Session, ...args: unknown[]): Promise<Values>;
    release(this: Session): Promise<void>;
  };
}

interface Runtime {
  readonly InferenceSession: SessionClass;
  listSupportedBackends?(): readonly { readonly name: string }[];
}

const PATCHED = Symbol.for('tensordump.onnx');

/** The runs that are being recorded, or wait behind one that is. */
let pending = 0;
let lastTurn: Promise<unknown> = Promise.resolve();

/** One replay at a time, so that runs settle in the order in which the real ones did. */
function inTurn(work: () => Promise<void> | undefined): Promise<void> {
  const turn = lastTurn.then(work);
  lastTurn = turn.catch(() => undefined);
  return turn;
}

async function settle(real: Promise<Values>, finish: Finish | undefined, context: AdapterContext): Promise<Values> {
  pending++;
  const outcome: Outcome = await real.then(
    (outputs) => ({ outputs }),
    (error: unknown) => ({ error }),
  );
  await inTurn(() => finish?.(outcome)).catch((error) => context.warn('an ONNX run could not be recorded', error));
  pending--;
  if ('error' in outcome) throw outcome.error;
  return outcome.outputs;
}

function patch(sessionClass: SessionClass, context: AdapterContext): void {
  const { create, prototype } = sessionClass;
  const { run, release } = prototype;
  if (typeof create !== 'function' || typeof run !== 'function') throw new Error('InferenceSession has changed');
  const captures = new WeakMap<Session, Capture>();

  sessionClass.create = async function (...args) {
    let source: ModelSource | undefined;
    let fault: unknown;
    try {
      source = new ModelSource(args);
    } catch (error) {
      fault = error;
    }
    const session = await create.apply(this, args);
    // Only now, because the runtime has its own words for a model that is missing.
    if (!source) context.warn('an ONNX model could not be read, so only its inputs and outputs are recorded', fault);
    captures.set(session, new Capture(session, context, source));
    return session;
  };

  prototype.run = function (...args) {
    let finish: Finish | undefined;
    try {
      if (!captures.has(this)) captures.set(this, new Capture(this, context));
      finish = captures.get(this)?.begin(args[0]);
    } catch (error) {
      context.warn('an ONNX run could not be recorded', error);
    }
    const real = run.apply(this, args);
    return finish || pending > 0 ? settle(real, finish, context) : real;
  };

  prototype.release = function () {
    inTurn(() => captures.get(this)?.release()).catch((error) => context.warn('a replay was not released', error));
    return release.call(this);
  };
}

export function attach(exports: unknown, context: AdapterContext): void {
  const runtime = exports as Runtime;
  for (const { name } of runtime.listSupportedBackends?.() ?? []) nativeProviders.add(name);
  // onnxruntime-node and onnxruntime-web may share the class, and so may two copies of this package.
  if (Object.hasOwn(runtime.InferenceSession, PATCHED)) return;
  Object.defineProperty(runtime.InferenceSession, PATCHED, { value: true });
  patch(runtime.InferenceSession, context);
}
