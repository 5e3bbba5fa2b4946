// Reads a jax-js array and leaves it as lazy as it was. An ordinary read submits the kernels that are pending, and each
// is submitted only once. The program would lose their errors, and its own reads would resolve sooner, in another order.
// So they are run here as well, into the buffers that are waiting for them, and the program still runs them itself.
import { DTYPES, type Dtype, sizeOf, type TypedArray } from './dtypes.js';
import { describeAdapter, type GpuBuffer, type GpuDevice, readGpuBuffer } from './webgpu.js';

/** A jax-js array. Every use consumes a reference, a read too, and `ref` adds one. */
export interface JaxArray {
  readonly shape: readonly number[];
  readonly dtype: Dtype;
  readonly device: string;
  readonly refCount: number;
  readonly ref: JaxArray;
  dataSync(): TypedArray;
  dispose(): void;
  /** Turns a lazy constant or a strided view into a buffer, in place, and gives that buffer's number. */
  _realizeSource(): number;
}

interface Hasher {
  update(value: unknown): Hasher;
}

interface Backend {
  prepareKernelSync(kernel: object): object;
  prepareRoutineSync(routine: object): object;
  dispatch(executable: object, inputs: number[], outputs: number[]): void;
  readSync(buffer: number, start: number, bytes: number): Uint8Array;
}

interface WebGpuBackend extends Backend {
  readonly device: GpuDevice;
  readonly buffers: ReadonlyMap<number, { readonly buffer: GpuBuffer }>;
  /** The compiled shaders. */
  pipelines: object;
}

/** A kernel, or a routine such as a sort, that has not been submitted. Each writes the whole of its outputs. */
interface Pending {
  readonly backend: Backend;
  readonly source: object;
  readonly inputs: number[];
  readonly outputs: number[];
}

type Rule = (operands: JaxArray[], params: object) => JaxArray[];
type Rules = Record<'reshape' | 'shrink' | 'sort', Rule>;
type Getter<Value> = (array: JaxArray) => Value;

interface Internals {
  readonly rules: Rules;
  readonly pendingOf: Getter<Pending[]>;
  /** The number of a buffer, or the expression of a lazy constant. */
  readonly sourceOf: Getter<unknown>;
  readonly backend: Backend;
}

/** jax-js evaluates a lazy constant of fewer elements in JavaScript, whatever its device. */
const INLINE_ELEMENTS = 128;

/** The wasm heap ends at 4 GiB, and a freed block serves only its own size again. So large arrays are read in pieces. */
const PIECE_ELEMENTS = 2 ** 20;

/** By the class of arrays, and then by device. */
const knownInternals = new WeakMap<object, Record<string, Internals>>();
const ownPipelines = new WeakMap<Backend, object>();
const computed = new WeakSet<Pending>();

/**
 * Lends `use` a second array on the same values. Were the program's own turned into a buffer, its kernels would be
 * compiled differently and could round differently.
 */
function withView<Result>(array: JaxArray, rule: Rule, params: object, use: Getter<Result>): Result {
  const references = array.refCount;
  let view: JaxArray | undefined;
  try {
    [view] = rule([array.ref], params);
    return use(view);
  } finally {
    if (view?.refCount) view.dispose();
    if (array.refCount > references) array.dispose();
  }
}

function withPiece<Result>(array: JaxArray, rules: Rules, range: number[], use: Getter<Result>): Result {
  const shape = [sizeOf(array.shape)];
  return withView(array, rules.reshape, { shape }, (flat) => withView(flat, rules.shrink, { slice: [range] }, use));
}

/** The fields are private, but the rule of `sort` hands the list of its operands functions that read them. */
function findInternals(array: JaxArray): Internals {
  const rules = (array.constructor as unknown as { _implRules(): Rules })._implRules();
  let pendingOf: Internals['pendingOf'] | undefined;
  let sourceOf: Internals['sourceOf'] | undefined;
  let backend: Backend | undefined;
  withPiece(array, rules, [0, 1], (element) => {
    const operands = Object.assign([element], {
      map(get: Getter<unknown>) {
        if (typeof get(element) === 'number') sourceOf = get;
        return [get(element)];
      },
      flatMap(get: Getter<Pending[]>) {
        pendingOf = get;
        return get(element);
      },
    });
    for (const output of rules.sort(operands, {})) {
      backend = pendingOf?.(output).at(-1)?.backend;
      output.dispose();
    }
  });
  if (!pendingOf || !sourceOf || !backend)
    throw new Error('this version of jax-js cannot be read without disturbing the program');
  return { rules, pendingOf, sourceOf, backend };
}

function internalsOf(array: JaxArray): Internals {
  const byDevice = knownInternals.get(array.constructor) ?? {};
  knownInternals.set(array.constructor, byDevice);
  byDevice[array.device] ??= findInternals(array);
  return byDevice[array.device];
}

/** The same kernel under another key. One that the program found in the cache would be ready sooner than it should. */
function cachedApart(kernel: object): object {
  return Object.assign(Object.create(kernel), { hash: (state: Hasher) => state.update('tensordump').update(kernel) });
}

function compute(pending: Pending): void {
  if (computed.has(pending)) return;
  const { backend, source, inputs, outputs } = pending;
  const prepared =
    'exp' in source ? backend.prepareKernelSync(cachedApart(source)) : backend.prepareRoutineSync(source);
  backend.dispatch(prepared, inputs, outputs);
  computed.add(pending);
}

/** jax-js keeps a bool in 32 bits. */
const storedAs = (dtype: Dtype) => DTYPES[dtype === 'bool' ? 'int32' : dtype];

const isInline = (array: JaxArray, { sourceOf }: Internals): boolean =>
  sizeOf(array.shape) < INLINE_ELEMENTS && typeof sourceOf(array) !== 'number';

function readStored(view: JaxArray, internals: Internals): ArrayBufferView {
  const { pendingOf, backend } = internals;
  if (isInline(view, internals)) return view.dataSync();
  const buffer = view._realizeSource();
  const pending = pendingOf(view);
  if (pending.length === 0) return view.dataSync();
  pending.forEach(compute);
  return backend.readSync(buffer, 0, sizeOf(view.shape) * storedAs(view.dtype).bytes);
}

function bufferOf(array: JaxArray): ArrayBufferLike {
  const { shape, dtype, device } = array;
  const size = sizeOf(shape);
  if (size === 0) return new ArrayBuffer(0);
  const internals = internalsOf(array);
  const { rules } = internals;
  const read = (view: JaxArray) => readStored(view, internals).buffer;
  if (size <= PIECE_ELEMENTS || device !== 'wasm') return withView(array, rules.reshape, { shape }, read);
  const { bytes } = storedAs(dtype);
  const whole = new Uint8Array(size * bytes);
  for (let start = 0; start < size; start += PIECE_ELEMENTS) {
    const range = [start, Math.min(size, start + PIECE_ELEMENTS)];
    whole.set(new Uint8Array(withPiece(array, rules, range, read)), start * bytes);
  }
  return whole.buffer;
}

function valuesIn(buffer: ArrayBufferLike, dtype: Dtype): TypedArray {
  const values = new (storedAs(dtype).array)(buffer);
  return dtype === 'bool' ? new Uint8Array(values as Int32Array) : values;
}

/** A copy of an array's values. Throws what the program's own read will, if one of its kernels fails. */
export const valuesOf = (array: JaxArray): TypedArray => valuesIn(bufferOf(array), array.dtype);

/** False for a small lazy constant, which never gets there. */
export const isInGpuMemory = (array: JaxArray): boolean =>
  array.device === 'webgpu' && sizeOf(array.shape) > 0 && !isInline(array, internalsOf(array));

/** A copy of the values of an array that `isInGpuMemory`. The copy is queued before this returns. */
export function readBackValues(array: JaxArray): Promise<TypedArray> {
  const { shape, dtype } = array;
  const { rules, pendingOf, backend } = internalsOf(array) as Internals & { backend: WebGpuBackend };
  const { device, pipelines } = backend;
  // These are cached by their code, which `cachedApart` does not change.
  const own = ownPipelines.get(backend) ?? Reflect.construct(pipelines.constructor, [device]);
  ownPipelines.set(backend, own);
  return withView(array, rules.reshape, { shape }, (view) => {
    const buffer = backend.buffers.get(view._realizeSource())?.buffer as GpuBuffer;
    backend.pipelines = own;
    try {
      pendingOf(view).forEach(compute);
    } finally {
      backend.pipelines = pipelines;
    }
    return readGpuBuffer(device, buffer, sizeOf(shape) * storedAs(dtype).bytes).then((it) => valuesIn(it, dtype));
  });
}

/** The GPU that an array is on. It must have elements. */
export function adapterOf(array: JaxArray): string | null {
  return describeAdapter((internalsOf(array).backend as WebGpuBackend).device.adapterInfo);
}
