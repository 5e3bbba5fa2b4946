import type { BackendInfo } from '../../backend.js';
import type { DeviceTensor, TensorData } from '../../tensor/tensor.js';
import { type TfjsTensor, tfjsEngine, tfjsTensors } from '../../tensor/tfjs.js';
import { adapterOf, isGpuBackend } from '../../tensor/tfjs-gpu.js';
import type { AdapterContext } from '../adapter.js';
import { OperationLog } from '../operations.js';
import { type ConverterPackage, watchGraphModels } from './graph.js';
import { type CorePackage, type Engine, watchEngine, watchOptimizers, watchReads } from './kernels.js';
import { type LayersPackage, watchLayers } from './layers.js';

const RUNTIME = 'TensorFlow.js';

/** Another's might stall a GPU when it is read. */
const READABLE_BACKENDS = new Set(['cpu', 'wasm', 'tensorflow', 'webgl', 'webgpu']);

let log: OperationLog | undefined;

function read(tensor: TfjsTensor, context: AdapterContext): TensorData | DeviceTensor | string {
  const backendName = tfjsEngine()?.backendName ?? '';
  if (!READABLE_BACKENDS.has(backendName)) {
    context.warn(`${RUNTIME} values are not captured on the back end "${backendName}": use cpu, wasm, webgl or webgpu`);
    return `they are on the ${RUNTIME} back end "${backendName}"`;
  }
  return tensor.dtype === 'string' ? 'they hold strings' : (tfjsTensors.onDevice?.(tensor) ?? tfjsTensors.read(tensor));
}

const backends = new WeakMap<object, BackendInfo>();

function backendOf({ backendInstance: instance, backendName: name }: Engine): BackendInfo | undefined {
  if (!instance) return undefined;
  const backend = backends.get(instance) ?? {
    runtime: RUNTIME,
    name,
    adapter: isGpuBackend(instance) ? adapterOf(instance) : null,
    ...(instance.floatPrecision?.() === 16 && { half: true as const }),
  };
  backends.set(instance, backend);
  return backend;
}

/** Takes `@tensorflow/tfjs`, or any of the packages that it is the union of. */
export function attach(runtime: unknown, context: AdapterContext): void {
  const tf = runtime as Partial<CorePackage & LayersPackage & ConverterPackage>;
  if (!tf.engine && !tf.LayersModel && !tf.GraphModel) {
    context.warn(`this version of ${RUNTIME} has no engine or model class to watch, so it is not captured`);
    return;
  }
  log ??= new OperationLog(
    {
      name: RUNTIME,
      read: (tensor: TfjsTensor) => read(tensor, context),
      storageOf: (tensor: TfjsTensor) => tensor.dataId,
    },
    context,
  );
  if (tf.engine) {
    watchEngine(tf as CorePackage, log, backendOf);
    watchReads(tf as CorePackage, log);
    watchOptimizers(tf as CorePackage, log);
  }
  if (tf.LayersModel) watchLayers(tf as LayersPackage, log);
  if (tf.GraphModel) watchGraphModels(tf as ConverterPackage, log);
}
