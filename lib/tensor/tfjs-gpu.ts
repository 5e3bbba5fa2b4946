// Reads a TensorFlow.js tensor from a GPU and leaves its back end as it was. The back end's own `read` would keep the
// values on the CPU, which changes where later kernels run, and would show in `tf.memory()`.
import { sizeOf } from './dtypes.js';
import { type DeviceTensor, readOnce } from './tensor.js';
import { type BatchingBackend, readInBatch, submitterOf } from './tfjs-batch.js';
import { describeAdapter, type GpuBuffer, type GpuDevice } from './webgpu.js';

/** What both back ends keep for each `dataId`. */
interface BackendEntry {
  readonly shape: readonly number[];
  readonly dtype: string;
  readonly values?: ArrayLike<number> | null;
  readonly complexTensorInfos?: Record<'real' | 'imag', { readonly dataId: object }> | null;
  /** On WebGL, a view into another tensor's texture. Its `values` are then those of the whole. */
  readonly slice?: object | null;
  readonly texture?: { readonly texture: object } | null;
  readonly texShape?: [rows: number, columns: number];
  readonly resource?: GpuBuffer | null;
  /** On WebGPU, a buffer that the program owns, and may write to. */
  readonly external?: boolean;
}

interface Entries {
  get(dataId: object): BackendEntry;
}

interface TfjsWebGpu extends BatchingBackend {
  readonly tensorMap: Entries;
  readonly adapterInfo?: GpuDevice['adapterInfo'];
}

interface TfjsWebGl {
  readonly texData: Entries;
  readonly gpgpu: {
    readonly gl: {
      readonly RENDERER: number;
      getExtension(name: string): { UNMASKED_RENDERER_WEBGL: number } | null;
      getParameter(name: number): string | null;
      deleteBuffer(buffer: object): void;
    };
    createBufferFromTexture(texture: object, rows: number, columns: number): object;
    createAndWaitForFence(): Promise<void>;
    downloadFloat32MatrixFromBuffer(buffer: object, size: number): Float32Array;
  };
  textureManager: object;
  /** Draws a tensor's values, in order, into a new tensor's texture. */
  decode(dataId: object): { readonly dataId: object };
  disposeIntermediateTensorInfo(tensor: object): void;
}

type GpuBackend = TfjsWebGpu | TfjsWebGl;

export interface TfjsFlags {
  get(name: string): unknown;
  getFlags(): Record<string, unknown>;
}

type Values = ArrayLike<number>;

/** It is passed down, as each further `then` would let a program that exits after its own read get ahead. */
type Convert<Result> = (values: Values) => Result;

export const isGpuBackend = (backend: object): backend is GpuBackend => 'tensorMap' in backend || 'gpgpu' in backend;

const entryOf = (backend: GpuBackend, dataId: object): BackendEntry =>
  ('tensorMap' in backend ? backend.tensorMap : backend.texData).get(dataId);

/** The values, if the back end has them on the CPU: it uploads a tensor only when a shader needs it. */
export function valuesOnCpu(backend: GpuBackend, dataId: object): Values | undefined {
  const { values, slice, shape } = entryOf(backend, dataId);
  return sizeOf(shape) === 0 ? [] : (!slice && values) || undefined;
}

export function adapterOf(backend: GpuBackend): string | null {
  if ('tensorMap' in backend) return describeAdapter(backend.device.adapterInfo ?? backend.adapterInfo);
  const { gl } = backend.gpgpu;
  return gl.getParameter(gl.getExtension('WEBGL_debug_renderer_info')?.UNMASKED_RENDERER_WEBGL ?? gl.RENDERER);
}

function readFromWebGpu<Result>(backend: TfjsWebGpu, dataId: object, convert: Convert<Result>): Promise<Result> {
  const { resource, shape, dtype } = backend.tensorMap.get(dataId);
  if (!resource || !('mapAsync' in resource)) throw new Error('they are in a texture');
  const array = dtype === 'float32' ? Float32Array : Int32Array;
  return readInBatch(backend, dataId, resource, sizeOf(shape) * 4, (bytes) => convert(new array(bytes)));
}

/** The textures of `decode` come from a pool of their own, as the back end's is counted. */
const texturePools = new WeakMap<TfjsWebGl, object>();

function readFromWebGl<Result>(backend: TfjsWebGl, dataId: object, convert: Convert<Result>): Promise<Result> {
  const { gpgpu, textureManager, texData } = backend;
  const { shape, dtype } = texData.get(dataId);
  const pool = texturePools.get(backend) ?? Reflect.construct(textureManager.constructor, [gpgpu]);
  texturePools.set(backend, pool);
  let buffer: object;
  backend.textureManager = pool;
  try {
    const decoded = backend.decode(dataId);
    const { texture, texShape = [0, 0] } = texData.get(decoded.dataId);
    // The back end notes twice the extents of a packed texture.
    buffer = gpgpu.createBufferFromTexture(texture?.texture as object, texShape[0] / 2, texShape[1] / 2);
    backend.disposeIntermediateTensorInfo(decoded);
  } finally {
    backend.textureManager = textureManager;
  }
  return gpgpu.createAndWaitForFence().then(() => {
    const values = gpgpu.downloadFloat32MatrixFromBuffer(buffer, sizeOf(shape));
    gpgpu.gl.deleteBuffer(buffer);
    return convert(dtype === 'float32' ? values : values.map(Math.round));
  });
}

const interleave = ([real, imag]: Values[]): Values =>
  Float32Array.from({ length: 2 * real.length }, (_, i) => (i % 2 ? imag : real)[i >> 1]);

/** Reads the values as they are at the call. Throws if they cannot be had without stalling the program. */
function read<Result>(
  backend: GpuBackend,
  dataId: object,
  flags: TfjsFlags,
  convert: Convert<Result>,
): Promise<Result> {
  const known = valuesOnCpu(backend, dataId);
  if (known) return Promise.resolve(convert(known));
  const parts = entryOf(backend, dataId).complexTensorInfos;
  if (parts) {
    const reads = [parts.real, parts.imag].map((part) => read(backend, part.dataId, flags, (values) => values));
    return Promise.all(reads).then((both) => convert(interleave(both)));
  }
  const isWebGpu = 'tensorMap' in backend;
  if (flags.getFlags()[isWebGpu ? 'WEBGPU_ENGINE_COMPILE_ONLY' : 'ENGINE_COMPILE_ONLY'])
    throw new Error('its shaders were only compiled, and not run');
  if (isWebGpu) return readFromWebGpu(backend, dataId, convert);
  if (!flags.get('WEBGL_BUFFER_SUPPORTED')) throw new Error('WebGL 1 cannot read without stalling');
  return readFromWebGl(backend, dataId, convert);
}

/** By `dataId`, which a reshape shares. */
const readBacks = new WeakMap<object, DeviceTensor>();

/** A tensor whose values are only on the GPU. */
export function tensorOnGpu(
  backend: GpuBackend,
  { dataId, shape, dtype }: Pick<DeviceTensor, 'shape' | 'dtype'> & { dataId: object },
  flags: TfjsFlags,
  convert: Convert<ArrayBufferView>,
): DeviceTensor {
  const known = readBacks.get(dataId);
  if (known?.dtype === dtype) return { ...known, shape };
  let submit: (() => void) | undefined;
  const readBack = () => {
    const values = read(backend, dataId, flags, convert);
    if ('tensorMap' in backend) submit = submitterOf(backend);
    // A weight outlives a batch that was dropped, and is read again when it is next used.
    values.catch(() => readBacks.delete(dataId));
    return values;
  };
  const tensor = { ...readOnce({ readBack, shape, dtype }), hurry: () => submit?.() };
  if (!entryOf(backend, dataId).external) readBacks.set(dataId, tensor);
  return tensor;
}
