// Sessions of our own, beside the program's. They are made from the class of the handler inside the program's session,
// which is of the right back end, and spares the program a second round of the runtime's warnings and trace events.
import { mkdtempSync, readFileSync, rmSync } from 'node:fs';
import { availableParallelism, tmpdir } from 'node:os';
import { join } from 'node:path';
import type { Value } from './elements.js';
import { FOLDER_OPTION, type ModelSource, type SessionOptions } from './source.js';

export type Values = Record<string, Value>;

export interface Handler {
  readonly outputMetadata?: readonly { readonly name: string; readonly type?: string }[];
  /** Only in onnxruntime-web. The handler of onnxruntime-node loads in its constructor. */
  loadModel?(model: Uint8Array, options: SessionOptions): Promise<void>;
  run(feeds: Values, fetches: Record<string, null>, options: object): Promise<Values>;
  dispose(): Promise<void>;
}

export const isWasm = (handler: Handler | undefined): boolean => handler?.loadModel !== undefined;

interface HandlerClass {
  new (model?: Uint8Array, options?: SessionOptions): Handler;
  /** Takes the constructor's place from onnxruntime-node 1.31 on. */
  create?(model: Uint8Array, options: SessionOptions): Promise<Handler>;
}

const FATAL_ONLY = 4;
/** Each session has its own threads, and a replay has several sessions. It is bound by memory before it is by these. */
const MAX_THREADS = 4;
/** Settings under `extra` that write files, or that describe the file that the program loaded. */
const NOT_REPEATED = /^ep$|^save_|^debug_|^optimized_model_|^load_model_format$|^use_ort_model_|^collect_node_memory/;

/** The execution providers that onnxruntime-node has. `InferenceSession.create` drops any other before its handler. */
export const nativeProviders = new Set(['cpu']);

export class Engine {
  readonly #Handler: HandlerClass;
  readonly #source: ModelSource;
  readonly #open: Handler[] = [];
  readonly #isWasm: boolean;

  constructor(
    private readonly programHandler: Handler,
    source: ModelSource,
  ) {
    this.#Handler = programHandler.constructor as HandlerClass;
    this.#source = source;
    this.#isWasm = isWasm(programHandler);
  }

  /** For the same model, with sessions of its own. */
  another(): Engine {
    return new Engine(this.programHandler, this.#source);
  }

  /** A session that runs each node as it is written. It stays open until `close`. */
  async open(model: Uint8Array): Promise<Handler> {
    const threads = this.#source.options.intraOpNumThreads || availableParallelism();
    const handler = await this.#load(model, {
      graphOptimizationLevel: 'disabled',
      intraOpNumThreads: Math.min(threads, MAX_THREADS),
      // An arena would keep every session's values allocated between runs.
      enableCpuMemArena: false,
      enableMemPattern: false,
    });
    this.#open.push(handler);
    return handler;
  }

  /** The graph that the program's session really executes, or that one at another level would. */
  async optimized(model: Uint8Array, level?: string): Promise<Uint8Array> {
    if (this.#isWasm) throw new Error('the wasm back end cannot save it');
    const { graphOptimizationLevel = 'all', freeDimensionOverrides = {} } = this.#source.options;
    const folder = mkdtempSync(join(tmpdir(), 'tensordump-'));
    try {
      const optimizedModelFilePath = join(folder, 'optimized.onnx');
      const handler = await this.#load(model, {
        graphOptimizationLevel: level ?? graphOptimizationLevel,
        freeDimensionOverrides,
        optimizedModelFilePath,
      });
      await handler.dispose();
      return readFileSync(optimizedModelFilePath);
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }

  async close(): Promise<void> {
    for (const handler of this.#open.splice(0)) await handler.dispose();
  }

  /** Of the program's options, only those that bear on the values: the others would log, profile or save twice. */
  async #load(model: Uint8Array, own: SessionOptions): Promise<Handler> {
    const { options: given, externalFiles, folder } = this.#source;
    const extra = JSON.parse(JSON.stringify(given.extra), (key, value) => (NOT_REPEATED.test(key) ? undefined : value));
    // Threads that spin while they wait would take the cores from the collector's.
    extra.session = {
      ...extra.session,
      'intra_op.allow_spinning': '0',
      ...(!this.#isWasm && { [FOLDER_OPTION]: folder }),
    };
    const providers = given.executionProviders ?? [];
    const options = {
      ...own,
      extra,
      logSeverityLevel: FATAL_ONLY,
      executionProviders: this.#isWasm
        ? ['wasm']
        : providers.filter((p) => nativeProviders.has(typeof p === 'string' ? p : p.name)),
      ...(externalFiles.length > 0 && { externalData: externalFiles }),
    };
    if (!this.#isWasm) return atOnce(() => this.#Handler.create?.(model, options) ?? new this.#Handler(model, options));
    const handler = new this.#Handler();
    await handler.loadModel?.(model, options);
    return handler;
  }
}

/**
 * onnxruntime-node defers its work with `setImmediate`, or `process.nextTick` in 1.14, and then blocks. Ours goes in a
 * microtask instead, so that none of the program's timers, callbacks or other runs gets in between a run and the
 * settling of its promise.
 */
function atOnce<Result>(begin: () => Result): Result {
  const [{ setImmediate }, { nextTick }] = [globalThis, process];
  const soon = (work: () => void) => void Promise.resolve().then(work);
  Reflect.set(globalThis, 'setImmediate', soon);
  Reflect.set(process, 'nextTick', soon);
  try {
    return begin();
  } finally {
    Reflect.set(globalThis, 'setImmediate', setImmediate);
    Reflect.set(process, 'nextTick', nextTick);
  }
}

export const runAtOnce = (handler: Handler, feeds: Values, fetches: Record<string, null>): Promise<Values> =>
  atOnce(() => handler.run(feeds, fetches, { logSeverityLevel: FATAL_ONLY }));
