// The sessions that replays open for one model, beside the program's own.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { providersOf } from '../../onnx/session-options.js';
import { FATAL_ONLY, type Handler, type OrtBackend } from './backend.js';
import { withTemporaryModel } from './model-file.js';
import { FOLDER_OPTION, type ModelSource, type SessionOptions } from './source.js';
import { ReplayStopped } from './stopped.js';
import type { WeightFiles } from './weight-files.js';

/** Each session has its own threads, and a replay has several sessions. More threads would only wait for memory. */
const MAX_THREADS = 4;
/** A deep model has hundreds of stages, whose threads could use up those that a container allows. */
const MAX_THREADED_SESSIONS = { heavy: 160, light: 32 };
/** On a GPU each session keeps buffers of its own, which the program may need. */
const MAX_GPU_SESSIONS = 64;
/** The memory that a replay leaves for the program and the collector. */
const RESERVED_BYTES = 96 * 2 ** 20;
/** A need that is not worth looking at the system for, as that of a session that copies from the GPU. */
const NEGLIGIBLE_BYTES = 2 ** 16;
/** Settings under `extra` that write files, or that describe the file that the program loaded. */
const NOT_REPEATED = /^ep$|^save_|^debug_|^optimized_model_|^load_model_format$|^use_ort_model_|^collect_node_memory/;

export class SessionPool {
  /** With the memory that each took to load. */
  readonly #handlers = new Map<Handler, number>();
  readonly #threaded = new Set<Handler>();
  #isShortOfMemory = false;

  constructor(
    readonly backend: OrtBackend,
    private readonly source: ModelSource,
    private readonly weights: WeightFiles,
    private readonly findsNodesOnCpu = false,
  ) {}

  /** Whether a session has to be closed after its run, and opened again for the next. */
  get isOverfull(): boolean {
    if (this.#handlers.size > MAX_GPU_SESSIONS && providersOf(this.source.options).includes('webgpu')) return true;
    return this.#isShortOfMemory;
  }

  bytesToLoad(model: Uint8Array): number {
    return this.weights.bytesToLoad(model);
  }

  /** Stops the replay unless the process can take that much more. */
  requireMemory(bytes: number): void {
    if (bytes < NEGLIGIBLE_BYTES) return;
    const spare = (this.backend.spareMemory?.() ?? Infinity) - RESERVED_BYTES;
    // The program's next run may be a larger one, so sessions are kept only while they could all be loaded again.
    this.#isShortOfMemory = spare < [...this.#handlers.values()].reduce((sum, each) => sum + each, bytes);
    if (spare < bytes) throw new ReplayStopped('memory');
  }

  /** A session that runs each node as it is written. `isHeavy` says that it gains much from threads. */
  async open(model: Uint8Array, isHeavy = true): Promise<Handler> {
    const threads = this.source.options.intraOpNumThreads || availableParallelism();
    // A legacy version's sessions cannot be disposed of, nor their threads kept from spinning.
    const isSingle =
      this.backend.kind === 'legacy' || this.#threaded.size >= MAX_THREADED_SESSIONS[isHeavy ? 'heavy' : 'light'];
    const bytes = this.weights.bytesToLoad(model);
    this.requireMemory(bytes);
    const handler = await this.#load(model, {
      graphOptimizationLevel: 'disabled',
      intraOpNumThreads: isSingle ? 1 : Math.min(threads, MAX_THREADS),
      // An arena would keep every session's values allocated between runs.
      enableCpuMemArena: false,
      enableMemPattern: false,
    });
    this.#handlers.set(handler, bytes);
    if (!isSingle) this.#threaded.add(handler);
    return handler;
  }

  /** The graph that the program's session really executes, or that one at another level would. */
  async optimized(model: Uint8Array, level?: string): Promise<Uint8Array> {
    if (this.backend.kind === 'wasm') throw new Error('the wasm back end cannot save it');
    if (this.backend.kind === 'legacy') throw new Error('onnxruntime-node can save it only from version 1.21 on');
    const { graphOptimizationLevel = 'all', freeDimensionOverrides = {} } = this.source.options;
    this.requireMemory(this.weights.bytesToLoad(model));
    return withTemporaryModel(async (optimizedModelFilePath) => {
      const handler = await this.#load(model, {
        graphOptimizationLevel: level ?? graphOptimizationLevel,
        freeDimensionOverrides,
        optimizedModelFilePath,
      });
      await handler.dispose();
      return readFileSync(optimizedModelFilePath);
    });
  }

  async discard(handler: Handler): Promise<void> {
    this.#threaded.delete(handler);
    if (this.#handlers.delete(handler)) await handler.dispose();
  }

  async close(): Promise<void> {
    for (const handler of this.#handlers.keys()) await this.discard(handler);
  }

  /** Of the program's options, only those that bear on the values: the others would log, profile or save twice. */
  #load(model: Uint8Array, own: SessionOptions): Promise<Handler> {
    const given = this.source.options;
    const extra = JSON.parse(JSON.stringify(given.extra), (key, value) => (NOT_REPEATED.test(key) ? undefined : value));
    // Threads that spin while they wait would take the cores from the collector's.
    extra.session = {
      ...extra.session,
      'intra_op.allow_spinning': '0',
      ...(this.backend.kind !== 'wasm' && { [FOLDER_OPTION]: this.weights.folder }),
    };
    const options = { ...own, extra, logSeverityLevel: FATAL_ONLY, executionProviders: given.executionProviders };
    return this.weights.withWeights(model, (whole) => this.backend.load(whole, options, this.findsNodesOnCpu));
  }
}
