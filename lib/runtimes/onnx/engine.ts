// Sessions of our own, beside the program's.
import { readFileSync } from 'node:fs';
import { availableParallelism } from 'node:os';
import { atOnce, type Backend, type Handler, type Values } from './backend.js';
import { FOLDER_OPTION, type ModelSource, type SessionOptions } from './source.js';
import { withTemporaryModel } from './temporary.js';

const FATAL_ONLY = 4;
/** Each session has its own threads, and a replay has several sessions. It is bound by memory before it is by these. */
const MAX_THREADS = 4;
/** Settings under `extra` that write files, or that describe the file that the program loaded. */
const NOT_REPEATED = /^ep$|^save_|^debug_|^optimized_model_|^load_model_format$|^use_ort_model_|^collect_node_memory/;

export class Engine {
  readonly #open: Handler[] = [];

  /** `folder` is where the model's locations of external data start. */
  constructor(
    readonly backend: Backend,
    private readonly source: ModelSource,
    private readonly folder = source.folder,
  ) {}

  /** For the same model, with sessions of its own. */
  another(): Engine {
    return new Engine(this.backend, this.source, this.folder);
  }

  /** A session that runs each node as it is written. It stays open until `close`. */
  async open(model: Uint8Array): Promise<Handler> {
    const threads = this.source.options.intraOpNumThreads || availableParallelism();
    const handler = await this.#load(model, {
      graphOptimizationLevel: 'disabled',
      // An early version's sessions cannot be disposed of, nor their threads kept from spinning.
      intraOpNumThreads: this.backend.kind === 'early' ? 1 : Math.min(threads, MAX_THREADS),
      // An arena would keep every session's values allocated between runs.
      enableCpuMemArena: false,
      enableMemPattern: false,
    });
    this.#open.push(handler);
    return handler;
  }

  /** The graph that the program's session really executes, or that one at another level would. */
  async optimized(model: Uint8Array, level?: string): Promise<Uint8Array> {
    if (this.backend.kind === 'wasm') throw new Error('the wasm back end cannot save it');
    if (this.backend.kind === 'early') throw new Error('onnxruntime-node can save it only from version 1.21 on');
    const { graphOptimizationLevel = 'all', freeDimensionOverrides = {} } = this.source.options;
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
    await this.#open.splice(this.#open.indexOf(handler), 1)[0].dispose();
  }

  async close(): Promise<void> {
    for (const handler of this.#open.splice(0)) await handler.dispose();
  }

  /** Of the program's options, only those that bear on the values: the others would log, profile or save twice. */
  #load(model: Uint8Array, own: SessionOptions): Promise<Handler> {
    const { options: given, externalFiles } = this.source;
    const extra = JSON.parse(JSON.stringify(given.extra), (key, value) => (NOT_REPEATED.test(key) ? undefined : value));
    // Threads that spin while they wait would take the cores from the collector's.
    extra.session = {
      ...extra.session,
      'intra_op.allow_spinning': '0',
      ...(this.backend.kind !== 'wasm' && { [FOLDER_OPTION]: this.folder }),
    };
    return this.backend.load(model, {
      ...own,
      extra,
      logSeverityLevel: FATAL_ONLY,
      executionProviders: given.executionProviders,
      ...(externalFiles.length > 0 && { externalData: externalFiles }),
    });
  }
}

export const runAtOnce = (handler: Handler, feeds: Values, fetches: Record<string, null>): Promise<Values> =>
  atOnce(() => handler.run(feeds, fetches, { logSeverityLevel: FATAL_ONLY }));
