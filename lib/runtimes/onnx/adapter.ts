// The program's sessions are left as they are and give it its results. Each sampled run is then replayed beside them.
import type { AdapterContext } from '../adapter.js';
import { Capture, type Session } from './capture.js';
import { isWasm, nativeProviders, type Values } from './engine.js';
import { ModelSource } from './source.js';
import { type Finish, inTurn, isRecording, runAndFinish } from './turns.js';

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

function patch(sessionClass: SessionClass, context: AdapterContext): void {
  const { create, prototype } = sessionClass;
  const { run, release } = prototype;
  if (typeof create !== 'function' || typeof run !== 'function') throw new Error('InferenceSession has changed');
  const captures = new WeakMap<Session, Capture>();
  const failed = (fault: unknown) => context.warn('an ONNX run could not be recorded', fault);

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
      const capture = captures.get(this) as Capture;
      const { collector, step } = capture.beginStep();
      if (step.sampled) finish = capture.begin(collector, step, Object(args[0]));
      else if (isRecording()) finish = () => step.end();
      else step.end();
    } catch (error) {
      failed(error);
    }
    if (!finish) return run.apply(this, args);
    return runAndFinish(() => run.apply(this, args), isWasm(this.handler), finish, failed);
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
