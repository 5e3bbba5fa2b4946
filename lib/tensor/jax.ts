import { TensorDumpError } from '../errors.js';
import { DTYPES, type Dtype, sizeOf, type TypedArray } from './dtypes.js';
import type { TensorData, TensorKind } from './tensor.js';

/** A jax-js array. Every use consumes a reference, a read too, and `ref` adds one. */
export interface JaxArray {
  readonly shape: readonly number[];
  readonly dtype: Dtype;
  readonly device: string;
  readonly refCount: number;
  readonly ref: JaxArray;
  dataSync(): TypedArray;
  dispose(): void;
}

/** What a function under `grad` or `jvp` gets in place of an array. Under `jit` and `vmap` it has neither field. */
interface Tracer {
  readonly primal?: Tracer;
  readonly pval?: { readonly val: Tracer | null };
}

type Reshape = (arrays: JaxArray[], params: { shape: readonly number[] }) => JaxArray[];
type ArrayClass = { _implRules?(): { reshape: Reshape } };

const reshapes = new WeakMap<ArrayClass, Reshape | undefined>();

function arrayUnder(tracer: Tracer): JaxArray {
  if ('dataSync' in tracer) return tracer as JaxArray;
  const inner = tracer.primal ?? tracer.pval?.val;
  if (inner) return arrayUnder(inner);
  const advice = 'record the arguments or the results of that function instead';
  throw new TensorDumpError(
    'ARGUMENT',
    `a jax-js value inside \`jit\` or \`vmap\` has no values of its own: ${advice}`,
  );
}

/**
 * A read turns a lazy constant or a strided view into a buffer, in place, after which the program's kernels would be
 * compiled differently and could round differently. So a second array on the same values is read instead.
 */
function twinOf(array: JaxArray): JaxArray {
  const type = array.constructor as ArrayClass;
  if (!reshapes.has(type)) reshapes.set(type, type._implRules?.().reshape);
  return reshapes.get(type)?.([array.ref], { shape: array.shape })[0] ?? array.ref;
}

function valuesOf(array: JaxArray): TypedArray {
  const twin = twinOf(array);
  const references = twin.refCount;
  try {
    return twin.dataSync();
  } finally {
    if (twin.refCount === references) twin.dispose();
  }
}

export const jaxTensors: TensorKind = {
  is: (value) => '_trace' in value && 'aval' in value,
  read(value): TensorData {
    const array = arrayUnder(value);
    if (array.refCount <= 0) {
      const advice = 'record it before its last use, or pass `.ref` to that use';
      throw new TensorDumpError('DISPOSED', `the jax-js array was disposed, or donated to an operation: ${advice}`);
    }
    const { shape, dtype } = array;
    if (sizeOf(shape) === 0) return { data: new DTYPES[dtype].array(new ArrayBuffer(0)), shape, dtype };
    const values = valuesOf(array);
    // jax-js keeps a bool in 32 bits.
    return { data: dtype === 'bool' ? new Uint8Array(values as Int32Array) : values, shape, dtype };
  },
};
