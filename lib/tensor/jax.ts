import { TensorDumpError } from '../errors.js';
import { isInGpuMemory, type JaxArray, readBackValues, valuesOf } from './jax-values.js';
import { type DeviceTensor, readOnce, type TensorData, type TensorKind } from './tensor.js';

/** What a function under `grad` or `jvp` gets in place of an array. Under `jit` and `vmap` it has neither field. */
interface Tracer {
  readonly primal?: Tracer;
  readonly pval?: { readonly val: Tracer | null };
}

function arrayUnder(tracer: Tracer): JaxArray | undefined {
  if ('dataSync' in tracer) return tracer as JaxArray;
  const inner = tracer.primal ?? tracer.pval?.val;
  return inner ? arrayUnder(inner) : undefined;
}

const readBacks = new WeakMap<JaxArray, DeviceTensor>();

export const jaxTensors: TensorKind = {
  is: (value) => '_trace' in value && 'aval' in value,
  read(value): TensorData {
    const array = arrayUnder(value);
    if (!array) {
      const advice = 'record the arguments or the results of that function instead';
      throw new TensorDumpError(
        'ARGUMENT',
        `a jax-js value inside \`jit\` or \`vmap\` has no values of its own: ${advice}`,
      );
    }
    if (array.refCount <= 0) {
      const advice = 'record it before its last use, or pass `.ref` to that use';
      throw new TensorDumpError('DISPOSED', `the jax-js array was disposed, or donated to an operation: ${advice}`);
    }
    return { data: valuesOf(array), shape: array.shape, dtype: array.dtype };
  },
  onDevice(value): DeviceTensor | undefined {
    const array = arrayUnder(value);
    if (!array || array.refCount <= 0 || !isInGpuMemory(array)) return undefined;
    const { shape, dtype } = array;
    const tensor = readBacks.get(array) ?? readOnce({ readBack: () => readBackValues(array), shape, dtype });
    readBacks.set(array, tensor);
    return tensor;
  },
};
