// Reads the feeds and outputs of one of the program's sessions that are in GPU memory, and leaves them there.
import { identityModel, sumOfMeansModel } from '../../onnx/build.js';
import type { Value } from '../../onnx/elements.js';
import { type Handler, runHandler, type SessionRuntime } from './backend.js';
import { isOnGpu } from './feeds.js';
import { SessionPool } from './session-pool.js';
import type { ModelSource } from './source.js';
import { isCache } from './watched-run.js';
import { WeightFiles } from './weight-files.js';

const mayHoldNaN = ({ type, dims }: Value): boolean => type.startsWith('float') && !dims.includes(0);

export class GpuReader {
  #pool?: SessionPool;
  /** By what they do. */
  readonly #sessions = new Map<string, Handler>();

  constructor(
    private readonly runtime: SessionRuntime,
    private readonly source: ModelSource | Error,
    private readonly onFailure: (error: unknown) => void,
  ) {}

  /** Replaces the values that are in GPU memory with copies. One that stays there is counted as skipped. */
  async download(values: Map<string, Value>): Promise<Map<string, Value>> {
    const { readBack } = this.runtime;
    const onGpu = [...values].filter(([, value]) => isOnGpu(value));
    try {
      if (readBack) await Promise.all(onGpu.map(async ([name, value]) => values.set(name, await readBack(value))));
      // Under onnxruntime-node, the tensor's own `getData` aborts the process.
      else for (const [name, x] of onGpu) values.set(name, await this.#run(x.type, () => identityModel(x.type), { x }));
    } catch (error) {
      this.onFailure(error);
    }
    return values;
  }

  /** For level `watch`. Reading back a decoder's cache would cost more than the run, so it is first scanned where it is. */
  async downloadToScan(outputs: [string, Value][]): Promise<Map<string, Value>> {
    const cache = outputs.flatMap(([name, value]) => (isCache(name) && mayHoldNaN(value) ? value : []));
    const isSound = cache.length === 0 || (await this.#areFinite(cache).catch(() => false));
    return this.download(new Map(outputs.filter(([name]) => !isSound || !isCache(name))));
  }

  async close(): Promise<void> {
    this.#sessions.clear();
    await this.#pool?.close();
  }

  /** Reads back a single number. False too if a sum of the values overflows. */
  async #areFinite(tensors: readonly Value[]): Promise<boolean> {
    const types = tensors.map(({ type }) => type);
    const feeds = Object.fromEntries(tensors.map((tensor, i) => [`x${i}`, tensor]));
    const { data } = await this.#run(`means of ${types}`, () => sumOfMeansModel(types), feeds);
    return Number.isFinite((data as Float32Array)[0]);
  }

  /** Gives the output y of a small model, on the program's own providers. */
  async #run(key: string, model: () => Uint8Array, feeds: Record<string, Value>): Promise<Value> {
    const { source } = this;
    const backend = this.runtime.localBackend();
    if (source instanceof Error) throw source;
    if (!backend) throw new Error('only its own runtime can read it');
    this.#pool ??= new SessionPool(backend, source, new WeightFiles(source));
    const handler = this.#sessions.get(key) ?? (await this.#pool.open(model()));
    this.#sessions.set(key, handler);
    return (await runHandler(handler, Object.entries(feeds), ['y'])).y;
  }
}
