// What tfjs-core does: kernels, gradients and the updates of variables.

import type { BackendInfo } from '../../backend.js';
import { UNSEEN } from '../../native/nan-use.js';
import type { TfjsTensor } from '../../tensor/tfjs.js';
import type { Exported } from '../intercept.js';
import type { OperationLog } from '../operations.js';
import { forwardSite, OP_SUFFIX } from './forward-sites.js';
import { variableName } from './variable-names.js';

interface TapeNode {
  readonly kernelName: string;
  gradient?: (...args: unknown[]) => unknown;
}

export interface Engine {
  /** Null until a back end is started, which the getter `backend` would do. */
  readonly backendInstance: { floatPrecision?(): number } | null;
  readonly backendName: string;
  readonly state: { readonly activeTape: TapeNode[]; readonly registeredVariables: Record<string, object | undefined> };
}

export interface CorePackage {
  engine(): Engine;
  readonly losses?: object;
  readonly Optimizer: Exported;
  readonly Tensor: Exported;
}

type KernelCall = [op: string, inputs: Record<string, TfjsTensor | undefined>, attributes?: Record<string, unknown>];
type Gradients = { name: string; tensor: unknown }[] | Record<string, unknown>;

/** The activations that the wasm back end fuses as a clamp, which no NaN survives. */
const CLAMPS: ReadonlySet<unknown> = new Set(['relu', 'relu6']);

/** The input of `FromPixels` is an image. */
const tensorsIn = (inputs: KernelCall[1]) => Object.entries(inputs).filter(([, tensor]) => tensor?.dataId);

export function watchEngine(
  tf: CorePackage,
  log: OperationLog,
  backendOf: (engine: Engine) => BackendInfo | undefined,
): void {
  const engine = tf.engine();
  const backend = () => backendOf(engine);
  const isLibrary = (name: string) => name in tf || name in (tf.losses ?? {});
  log.intercept<Engine, KernelCall>(engine, 'runKernel', (_, [op, inputs, scalars]) => {
    if (log.idle) return undefined;
    if (CLAMPS.has(scalars?.activation) && engine.backendName === 'wasm') log.cannotSee(UNSEEN.fusedRelu);
    return log.begin(backend, () => ({ op, inputs: tensorsIn(inputs), scalars }));
  });
  // The engine clones only to keep a tensor for the backward pass, which is no operation of the program's.
  log.intercept(engine, 'clone', () => (log.idle ? undefined : log.mute()));
  log.intercept(engine, 'gradients', () => log.withinModel(() => 'gradients'));
  log.intercept<Engine>(engine, 'addTapeNode', ({ state }) => {
    if (log.idle) return undefined;
    const { task, prefix } = log.scope;
    const site = log.scope.site ?? forwardSite(isLibrary);
    return () => {
      const node = state.activeTape.at(-1);
      const gradient = node?.gradient;
      if (!gradient) return;
      // A fused or custom operation goes on the tape under the name of its function's scope.
      const op = node.kernelName.replace(OP_SUFFIX, '');
      // The gradient returns thunks that run right after it, so its scope lasts until the next one's.
      node.gradient = (...args) => {
        log.within({ task: task ?? op, prefix: `${prefix}${op}/grad/`, phase: 'backward', site });
        return gradient(...args);
      };
    };
  });
}

/** Stands in for the program's own object. What is none is handed on as it is, for the runtime to refuse. */
function observed<Value>(value: Value, onRead: (key: string) => void): Value {
  if (typeof value !== 'object' || value === null) return value;
  return new Proxy(value, {
    get(target, key) {
      if (typeof key === 'string') onRead(key);
      return Reflect.get(target, key);
    },
  });
}

export function watchReads(tf: CorePackage, log: OperationLog): void {
  for (const method of ['data', 'dataSync']) log.intercept(tf.Tensor?.prototype, method, log.beforeRead);
}

export function watchOptimizers(tf: CorePackage, log: OperationLog): void {
  log.intercept(tf.Optimizer?.prototype, 'minimize', () => log.withinModel(() => 'minimize'));
  for (const [name, exported] of Object.entries(tf)) {
    if (!/.Optimizer$/.test(name)) continue;
    log.intercept<unknown, [Gradients]>(exported.prototype, 'applyGradients', (_, args) => {
      const leave = log.within({ task: 'optimizer', prefix: 'optimizer/', phase: undefined });
      if (log.idle) return leave;
      // Every optimizer takes up a variable by reading its gradient.
      const announce = (name: string) => {
        const task = `optimizer/${variableName(tf.engine().state.registeredVariables[name]) ?? name}`;
        return log.within({ task, prefix: `${task}/` });
      };
      const [gradients] = args;
      args[0] = Array.isArray(gradients)
        ? gradients.map((entry) => observed(entry, (key) => key === 'tensor' && announce(entry.name)))
        : observed(gradients, announce);
      return leave;
    });
  }
}
