import type { TensorData } from '../../tensor/tensor.js';
import { type TfjsTensor, tfjsTensors } from '../../tensor/tfjs.js';
import type { AdapterContext } from '../adapter.js';
import { OperationLog } from '../operations.js';
import { type ConverterPackage, watchGraphModels } from './graph.js';
import { type CorePackage, watchEngine, watchOptimizers, watchReads } from './kernels.js';
import { type LayersPackage, watchLayers } from './layers.js';

const RUNTIME = 'TensorFlow.js';

/** Those that keep values in the process's memory. A read from a GPU would stall it and change `tf.memory()`. */
const READABLE_BACKENDS = new Set(['cpu', 'wasm', 'tensorflow']);

let log: OperationLog<TfjsTensor> | undefined;

function read(tensor: TfjsTensor, context: AdapterContext): TensorData | string {
  const { backendName } = Reflect.get(globalThis, '_tfengine');
  if (!READABLE_BACKENDS.has(backendName)) {
    context.warn(`${RUNTIME} values are not captured on the back end "${backendName}": use cpu or wasm`);
    return `they are on the ${RUNTIME} back end "${backendName}"`;
  }
  return tensor.dtype === 'string' ? 'they hold strings' : tfjsTensors.read(tensor);
}

/** Takes `@tensorflow/tfjs`, or any of the packages that it is the union of. */
export function attach(runtime: unknown, context: AdapterContext): void {
  const tf = runtime as Partial<CorePackage & LayersPackage & ConverterPackage>;
  if (!tf.engine && !tf.LayersModel && !tf.GraphModel) {
    context.warn(`this version of ${RUNTIME} has no engine or model class to watch, so it is not captured`);
    return;
  }
  log ??= new OperationLog<TfjsTensor>(
    { name: RUNTIME, read: (tensor) => read(tensor, context), storageOf: (tensor) => tensor.dataId },
    context,
  );
  if (tf.engine) {
    watchEngine(tf as CorePackage, log);
    watchReads(tf as CorePackage, log);
    watchOptimizers(tf as CorePackage, log);
  }
  if (tf.LayersModel) watchLayers(tf as LayersPackage, log);
  if (tf.GraphModel) watchGraphModels(tf as ConverterPackage, log);
}
