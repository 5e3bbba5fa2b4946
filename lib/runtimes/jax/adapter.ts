import { sizeOf } from '../../tensor/dtypes.js';
import { jaxTensors } from '../../tensor/jax.js';
import type { JaxArray } from '../../tensor/jax-values.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { AdapterContext } from '../adapter.js';
import type { After } from '../intercept.js';
import { endRun, OperationLog, type Reader } from '../operations.js';
import { type GradPackage, watchGradients } from './gradients.js';

const RUNTIME = 'jax-js';

/** A lazy constant or a broadcast can be of any size and take no memory, until it is read. */
const MAX_ELEMENTS = 2 ** 28;

const REMEMBERED_BYTES = 2 ** 25;

/** What the transformations append to the name of a compiled function. */
const TRANSFORMED = /_(vmap|jvp)(_(vmap|jvp|peval|resid|t))*$/;

const LIBRARIES = ['numpy', 'nn', 'lax', 'random', 'scipySpecial'] as const;

type Jax = GradPackage &
  Partial<Record<(typeof LIBRARIES)[number], object>> & { readonly Array: { prototype: object } };
type Params = { readonly name?: string; readonly numConsts?: number };
type PrimitiveCall = [op: string, inputs: JaxArray[], params: Params];

function arrayReader(context: AdapterContext): Reader<JaxArray> {
  return (array) => {
    const { device } = array;
    if (device !== 'cpu' && device !== 'wasm') {
      context.warn(`${RUNTIME} values are not captured on the device "${device}": use cpu or wasm`);
      return `they are on the ${RUNTIME} device "${device}"`;
    }
    if (sizeOf(array.shape) > MAX_ELEMENTS) return `they are ${RUNTIME} arrays of more than 2^28 elements`;
    return jaxTensors.read(array);
  };
}

/** A read is a copy. Arrays never change, so the copy of an output serves again when that is an input. */
function remembering(read: Reader<JaxArray>): Reader<JaxArray> {
  let copies = new WeakMap<JaxArray, TensorData>();
  let bytes = 0;
  return (array) => {
    const known = array.refCount > 0 && copies.get(array);
    if (known) return known;
    const copy = read(array);
    if (typeof copy === 'string') return copy;
    const values = { ...copy, identity: copy };
    if (bytes > REMEMBERED_BYTES) [copies, bytes] = [new WeakMap(), 0];
    bytes += values.data.byteLength;
    copies.set(array, values);
    return values;
  };
}

function watchPrimitives(jax: Jax, evaluator: object, log: OperationLog<JaxArray>): void {
  // Much of the library is compiled too, and a call of `tanh` is no step.
  const isLibrary = (name: string) => LIBRARIES.some((key) => Object.hasOwn(jax[key] ?? {}, name));

  function beginCompiled(inputs: JaxArray[], { name: fullName = 'closure', numConsts = 0 }: Params): After {
    const name = fullName.replace(TRANSFORMED, '');
    const run = log.scope.run || isLibrary(name) ? undefined : { model: `jit(${name})` };
    const leave = log.withinPart(name, run);
    const keyOf = (i: number) => (i < numConsts ? `const${i}` : i - numConsts);
    try {
      const after = log.begin(() => ({ op: 'jit', inputs: inputs.map((input, i) => [keyOf(i), input]) }));
      return (outcome, threw) => {
        after?.(outcome, threw);
        if (run) endRun(run);
      };
    } finally {
      leave();
    }
  }

  log.intercept<unknown, PrimitiveCall>(evaluator, 'processPrimitive', (_, [op, inputs, params]) => {
    if (op === 'jit') return beginCompiled(inputs, params);
    // It hands back its input, and `grad` calls it on every argument that is not differentiated.
    if (op === 'stop_gradient') return undefined;
    return log.begin(() => ({ op, inputs: inputs.entries(), scalars: params }));
  });
}

const attached = new WeakSet<object>();

/** The ES module and the CommonJS build of jax-js are two runtimes, and each is attached on its own. */
export function attach(runtime: unknown, context: AdapterContext): void {
  const jax = runtime as Jax;
  if (attached.has(jax.Array)) return;
  attached.add(jax.Array);
  const read = remembering(arrayReader(context));
  const log = new OperationLog(RUNTIME, context, read);
  const probe = jax.numpy.zeros([]);
  probe.dispose();
  watchPrimitives(jax, Object.getPrototypeOf(probe._trace), log);
  for (const method of ['data', 'dataSync']) log.intercept(jax.Array.prototype, method, log.beforeRead);
  const unmute = log.mute();
  try {
    watchGradients(jax, log);
  } catch (fault) {
    context.warn(`in this version of ${RUNTIME}, \`grad\` gets no step of its own and no backward phase`, fault);
  } finally {
    unmute?.();
  }
}
