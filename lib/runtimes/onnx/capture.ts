// Records the runs of one of the program's sessions.
import { isNumeric, type Value } from '../../onnx/elements.js';
import { parseModel } from '../../onnx/graph.js';
import type { Step, StepSource } from '../../record/recorder.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { isInMemory } from '../../tensor/onnx.js';
import type { AdapterContext } from '../adapter.js';
import { modelName } from '../model-names.js';
import type { Backend, Handler, Values } from './backend.js';
import { Diagnosis } from './diagnosis.js';
import { locate } from './external.js';
import { blamedNode, NodeFailure, Replayer } from './replay.js';
import { RunRecorder, SKIPPED } from './run-recorder.js';
import { SessionPool } from './session-pool.js';
import { digest, type ModelSource } from './source.js';
import { type Finish, inTurn } from './turns.js';

export interface Session {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly handler: Handler;
}

const isOrtFormat = (bytes: Uint8Array): boolean => String.fromCharCode(...bytes.subarray(4, 8)) === 'ORTM';

/** A copy, because the real run overwrites an input that the program also gave it as an output. */
function snapshot(tensor: Value): Value {
  if (!isInMemory(tensor)) return tensor;
  const { type, dims, data } = tensor;
  const copy = Array.isArray(data) ? [...data] : Uint8Array.prototype.slice.call(data);
  return { type, dims: [...dims], data: copy, location: 'cpu' };
}

/** Whether the program wrote to a feed while the run waited for its turn. The run itself writes only to its outputs. */
function changedAFeed(given: ReadonlyMap<Value, Value>, outputs: Values): boolean {
  const written = new Set(Object.values(outputs).flatMap((output) => (isInMemory(output) ? [output.data] : [])));
  return [...given].some(([copy, tensor]) => {
    if (!isNumeric(copy) || !isInMemory(tensor) || written.has(tensor.data)) return false;
    const [before, after] = [copy, tensor].map(({ data }) => data as ArrayBufferView);
    // A buffer that was transferred is empty.
    return after.byteLength > 0 && Buffer.compare(bytesOf(before), bytesOf(after)) !== 0;
  });
}

const isOnGpu = (tensor: Value): boolean => tensor.location === 'gpu-buffer';

/** One object for each model, so that its sessions share a name. */
const models = new Map<string, object>();

/**
 * `diff` pairs models by name, so a name must outlast a move to another folder and an edit of the weights or nodes.
 * The inputs and outputs tell apart the many files that are called model.onnx, in whatever order they are loaded.
 */
function sessionName(collector: StepSource, session: Session, source: ModelSource | Error): string {
  const signature = digest(JSON.stringify([session.inputNames, session.outputNames])).slice(0, 4);
  if (source instanceof Error) return modelName(collector, session, `model@${signature}`);
  const name = `${source.label}@${signature}`;
  const key = `${name} ${source.identity}`;
  const model = models.get(key) ?? {};
  models.set(key, model);
  return modelName(collector, model, name);
}

export class Capture {
  #collector?: StepSource;
  #model = '';
  /** For the replay, and for copies out of GPU memory. */
  #pools: { replay?: SessionPool; download?: SessionPool } = {};
  /** Made by the first recorded run. Undefined for a model in .ort format. */
  #parsed?: Promise<{ replayer: Replayer; diagnosis: Diagnosis } | undefined>;

  /** In place of its source, a session has the reason why there is none. */
  constructor(
    private readonly session: Session,
    private readonly context: AdapterContext,
    private readonly backend: () => Promise<Backend>,
    private source: ModelSource | Error,
  ) {}

  beginStep(): { collector: StepSource; step: Step } {
    const collector = this.context.collector();
    if (collector !== this.#collector) {
      this.#model = sessionName(collector, this.session, this.source);
      this.#collector = collector;
    }
    return { collector, step: collector.beginStep(this.#model) };
  }

  async release(): Promise<void> {
    const pools = Object.values(this.#pools);
    this.source = new Error('its session was released');
    this.#parsed = undefined;
    this.#pools = {};
    for (const pool of pools) await pool.close().catch((error) => this.context.warn('a replay was not freed', error));
  }

  /** Records the inputs of a sampled step. */
  begin(collector: StepSource, step: Step, given: Partial<Values>): Finish {
    const feeds = new Map<string, Value>();
    for (const name of this.session.inputNames) {
      const tensor = given[name];
      // Whatever is wrong with any other feed, the runtime is about to say so.
      if (Array.isArray(tensor?.dims) && tensor.location !== 'none') feeds.set(name, snapshot(tensor));
    }
    const originals = new Map([...feeds].map(([name, copy]) => [copy, given[name] as Value]));
    const open = () => new RunRecorder(collector, step, this.#model, feeds);
    // The real run waits for a turn of the event loop, so the copies are made before it.
    const opening = [...feeds.values()].some(isOnGpu) ? inTurn(() => this.#download(feeds).then(open)) : open();
    // Its failure is reported when the run is over.
    if (opening instanceof Promise) opening.catch(() => {});
    return async (outcome) => {
      try {
        const recorder = opening instanceof RunRecorder ? opening : await opening;
        if ('outputs' in outcome) {
          recorder.setOutputs(await this.#download(new Map(Object.entries(outcome.outputs))));
          await this.#replay(recorder, () => changedAFeed(originals, outcome.outputs)).finally(() => recorder.end());
          return;
        }
        // An error that blames no node is about the call, and a replay would take feeds that the model refuses.
        if (blamedNode(outcome.error) !== undefined) await this.#replay(recorder, () => changedAFeed(originals, {}));
        recorder.fail(outcome.error);
      } finally {
        step.end();
      }
    };
  }

  /** Replaces the values that are in GPU memory with copies. One that stays there is counted as skipped. */
  async #download(values: Map<string, Value>): Promise<Map<string, Value>> {
    try {
      for (const [name, value] of values) {
        if (!isOnGpu(value) || this.source instanceof Error) continue;
        const backend = await this.backend();
        // The replay's wasm instance does not know the program's buffers.
        if (backend.kind === 'wasm') break;
        this.#pools.download ??= new SessionPool(backend, this.source);
        values.set(name, await this.#pools.download.download(value));
      }
    } catch (error) {
      this.context.warn(`${this.#model}: a tensor could not be copied from GPU memory`, error);
    }
    return values;
  }

  /** Records the inner values of a run, and the cause if its outputs are not the program's. */
  async #replay(recorder: RunRecorder, feedChanged: () => boolean): Promise<void> {
    this.#parsed ??= this.#parse();
    try {
      const parsed = await this.#parsed;
      if (!parsed) return recorder.collector.skip(SKIPPED.ortFormat);
      await parsed.replayer.replay(recorder, feedChanged);
    } catch (error) {
      if (error instanceof NodeFailure) return;
      recorder.collector.skip(SKIPPED.unreplayed);
      this.context.warn(`${recorder.model}: not all of its inner values could be captured`, error);
    }
    if (recorder.differences.length === 0) return;
    if (feedChanged()) recorder.disagree(recorder.differences, { cause: 'feed' });
    else await (await this.#parsed)?.diagnosis.explain(recorder);
  }

  async #parse(): Promise<{ replayer: Replayer; diagnosis: Diagnosis } | undefined> {
    const { source, context } = this;
    if (source instanceof Error) throw source;
    const given = source.bytes();
    if (isOrtFormat(given)) return undefined;
    const backend = await this.backend();
    const { bytes: written, folder, external } = locate(given, source, backend);
    const pool = new SessionPool(backend, source, folder);
    this.#pools.replay = pool;
    let bytes = written;
    try {
      if (context.asOptimized) bytes = await pool.optimized(bytes);
    } catch (error) {
      context.warn(`${this.#model}: its optimized graph is not to be had, so it is recorded as it is written`, error);
    }
    const model = parseModel(bytes, external);
    const asWritten = bytes === written;
    const diagnosis = new Diagnosis(model, external, asWritten ? new SessionPool(backend, source, folder) : undefined);
    return { replayer: new Replayer(model, pool, asWritten), diagnosis };
  }
}
