import type { BackendInfo } from '../../backend.js';
import { UNSEEN } from '../../native/nan-use.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { jaxTensors } from '../../tensor/jax.js';
import { adapterOf, type JaxArray } from '../../tensor/jax-values.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { AdapterContext } from '../adapter.js';
import type { After } from '../intercept.js';
import type { Compiled } from '../operations/operation.js';
import type { Runtime } from '../operations/reader.js';
import { NO_SITE, OperationLog } from '../operations.js';
import { watchGradients } from './gradients.js';
import { hasConstant, type Jaxpr, nameOf, type Params } from './jaxpr.js';
import { EquationSources, namesOf } from './origins.js';
import { type Interpreter, replayJaxpr } from './replay.js';
import { findTraces, type TracePackage } from './traces.js';

const RUNTIME = 'jax-js';

/** A lazy constant or a broadcast can be of any size and take no memory, until it is read. */
const MAX_ELEMENTS = 2 ** 28;

const REMEMBERED_BYTES = 2 ** 25;

const VIEWS = new Set(['broadcast', 'reshape', 'transpose', 'flip', 'shrink']);

const LIBRARIES = ['numpy', 'nn', 'lax', 'random', 'scipySpecial'] as const;

interface Jax extends TracePackage, Partial<Record<Exclude<(typeof LIBRARIES)[number], 'numpy'>, object>> {
  readonly Array: TracePackage['Array'] & { _implRules(): Record<'reshape', Rule> };
  readonly numpy: TracePackage['numpy'] & Pick<Interpreter, 'array'>;
  defaultDevice(): string;
}

interface Evaluator {
  processPrimitive(...call: PrimitiveCall): JaxArray[];
}

type Rule = (inputs: JaxArray[], params: object) => JaxArray[];
type PrimitiveCall = [op: string, inputs: JaxArray[], params: Params];
type Read = Runtime<JaxArray>['read'];

function arrayReader(context: AdapterContext): Read {
  return (array) => {
    const { device } = array;
    if (device !== 'cpu' && device !== 'wasm' && device !== 'webgpu') {
      context.warn(`${RUNTIME} values are not captured on the device "${device}": use cpu, wasm or webgpu`);
      return `they are on the ${RUNTIME} device "${device}"`;
    }
    if (sizeOf(array.shape) > MAX_ELEMENTS) return `they are ${RUNTIME} arrays of more than 2^28 elements`;
    return jaxTensors.onDevice?.(array) ?? jaxTensors.read(array);
  };
}

/** A read is a copy. Arrays never change, so the copy of an output serves again when that is an input. */
function remembering(read: Read, originals: WeakMap<JaxArray, JaxArray>): Read {
  let copies = new WeakMap<JaxArray, TensorData>();
  let bytes = 0;
  return (array) => {
    const key = originals.get(array) ?? array;
    const known = array.refCount > 0 && copies.get(key);
    if (known) return known;
    const copy = read(array);
    if (typeof copy === 'string' || 'readBack' in copy) return copy;
    const values = { ...copy, identity: copy };
    if (bytes > REMEMBERED_BYTES) [copies, bytes] = [new WeakMap(), 0];
    bytes += values.data.byteLength;
    copies.set(key, values);
    return values;
  };
}

/** Tells where an operation runs: on a GPU if any operand is there, and with no operand on the default device. */
function backendFinder(jax: Jax, log: OperationLog): (inputs: readonly JaxArray[]) => BackendInfo {
  const known = new Map<string, BackendInfo>();
  const adapterOfGpu = () => {
    const probe = jax.numpy.array(0, { device: 'webgpu' });
    try {
      return adapterOf(probe);
    } finally {
      probe.dispose();
    }
  };
  return (inputs) => {
    const name = (inputs.find(({ device }) => device === 'webgpu') ?? inputs[0])?.device ?? jax.defaultDevice();
    const backend = known.get(name) ?? {
      runtime: RUNTIME,
      name,
      adapter: (name === 'webgpu' && log.unrecorded(adapterOfGpu)) || null,
    };
    known.set(name, backend);
    return backend;
  };
}

function watchPrimitives(
  jax: Jax,
  evaluator: Evaluator,
  log: OperationLog,
  origins: EquationSources,
  noticeThrow: () => void,
): void {
  const backendOf = backendFinder(jax, log);
  const interpreter: Interpreter = {
    array: jax.numpy.array,
    run: ({ primitive, params }, inputs) => evaluator.processPrimitive(primitive, inputs, params),
    // Much of the library is compiled too, and a call of `tanh` is one operation and no step.
    isLibrary: (name) => LIBRARIES.some((key) => Object.hasOwn(jax[key] ?? {}, name)),
    origins,
  };

  function compiledOf(jaxpr: Jaxpr, device: string): Compiled {
    const { prefix, phase, task } = log.scope;
    const collector = log.context.collector();
    // In a backward pass the parts are named after their own forward operations.
    const place = { jaxpr, device, phase, prefix: prefix.endsWith('grad/') ? `${task}/` : prefix };
    return {
      hasMaskConstant: () => hasConstant(jaxpr, -Infinity),
      replay(call) {
        // Its parts would have to be waited for one by one, and a replay on the CPU would not give the GPU's values.
        if (device === 'webgpu') return void collector.note(`on a GPU, a fault is not traced inside ${task}`);
        const replay = log.unrecorded(() => replayJaxpr(interpreter, place, call));
        if (!replay) collector.note(`a replay could not show where inside ${task} its fault began`);
        return replay;
      },
    };
  }

  function beginCompiled(backend: BackendInfo, inputs: JaxArray[], params: Params): After | undefined {
    const { jaxpr, numConsts = 0 } = params;
    const name = nameOf('jit', params);
    const isUsers = !interpreter.isLibrary(name);
    const compiled = isUsers && jaxpr ? compiledOf(jaxpr, backend.name) : undefined;
    if (isUsers) log.cannotSee(UNSEEN.compiled);
    const run = isUsers && !log.scope.run ? { model: `jit(${name})`, inputs: inputs.slice(numConsts) } : undefined;
    const keyOf = (i: number) => (i < numConsts ? `const${i}` : i - numConsts);
    log.within({ run });
    const after = log.begin(
      () => backend,
      () => ({
        op: 'jit',
        inputs: inputs.map((input, i) => [keyOf(i), input]),
        compiled,
      }),
    );
    return (outcome, threw) => {
      after?.(outcome, threw);
      if (run) log.endRun(run, outcome, threw);
    };
  }

  log.intercept<unknown, PrimitiveCall>(evaluator, 'processPrimitive', (_, [op, inputs, params]) => {
    // `stop_gradient` hands back its input, and `grad` calls it on every argument that is not differentiated.
    if (log.muted || op === 'stop_gradient') return undefined;
    if (!origins.current) noticeThrow();
    if (log.idle) return log.mute();
    const origin = origins.at(op, params);
    const begin = () =>
      log.begin(
        () => backendOf(inputs),
        () => ({ op, inputs: inputs.entries(), scalars: { ...params } }),
      );
    if (!origin && op !== 'jit' && !log.scope.run) return begin();
    const site = log.scope.phase === 'backward' ? (origin?.site ?? NO_SITE) : undefined;
    const leave = log.within({ ...namesOf(op, params, origin, ''), site });
    try {
      return op === 'jit' ? beginCompiled(backendOf(inputs), inputs, params) : begin();
    } finally {
      leave();
    }
  });
}

function runtimeOf(jax: Jax, context: AdapterContext): Runtime<JaxArray> {
  const { reshape } = jax.Array._implRules();
  const originals = new WeakMap<JaxArray, JaxArray>();
  return {
    name: RUNTIME,
    read: remembering(arrayReader(context), originals),
    // Not `ref` alone, which would hide it from the program if the operation uses the array once too often.
    aliasOf(array) {
      if (array.refCount <= 0) return undefined;
      const [alias] = reshape([array.ref], { shape: array.shape });
      originals.set(alias, array);
      return alias;
    },
    isView: (op) => VIEWS.has(op),
  };
}

/** Returns what `watchGradients` does. */
function watchTraces(jax: Jax, log: OperationLog, origins: EquationSources): () => void {
  try {
    const traces = findTraces(jax);
    origins.watch(traces);
    return watchGradients(jax, traces.linear, log, origins);
  } catch (fault) {
    log.context.warn(`in this version of ${RUNTIME}, \`grad\` gets no step of its own and no backward phase`, fault);
    return () => {};
  }
}

const attached = new WeakSet<object>();

/** The ES module and the CommonJS build of jax-js are two runtimes, and each is attached on its own. */
export function attach(runtime: unknown, context: AdapterContext): void {
  const jax = runtime as Jax;
  if (attached.has(jax.Array)) return;
  attached.add(jax.Array);
  const log = new OperationLog(runtimeOf(jax, context), context);
  const origins = new EquationSources(log);
  const noticeThrow = watchTraces(jax, log, origins);
  const probe = jax.numpy.zeros([]);
  probe.dispose();
  watchPrimitives(jax, Object.getPrototypeOf(probe._trace), log, origins, noticeThrow);
  for (const method of ['data', 'dataSync']) {
    log.intercept<JaxArray>(jax.Array.prototype, method, (array) => {
      if (!log.muted && !origins.current) noticeThrow();
      return log.beforeRead(array);
    });
  }
}
