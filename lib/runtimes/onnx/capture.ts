// Records the runs of one of the program's sessions.
import { createHash } from 'node:crypto';
import type { BackendInfo } from '../../backend.js';
import type { Value } from '../../onnx/elements.js';
import { type Node, parseModel } from '../../onnx/graph.js';
import { blamedNode } from '../../onnx/messages.js';
import { CallSite } from '../../record/call-site.js';
import type { Step, StepSource, Watch } from '../../record/recorder.js';
import type { RuntimeVersion, SessionIdentity } from '../../replayed.js';
import type { AdapterContext } from '../adapter.js';
import { modelName } from '../model-names.js';
import type { Handler, OrtBackend, ValueMap } from './backend.js';
import { Diagnosis } from './diagnosis.js';
import { changedAFeed, type Feeds, feedsIn, isOnGpu, isReadable, snapshot } from './feeds.js';
import { identityOf } from './identity.js';
import { free } from './memory.js';
import { ModelFile } from './model-file.js';
import { OriginProbe } from './origin-probe.js';
import { NodeFailure, Replayer } from './replay.js';
import { RunRecorder, SKIPPED } from './run-recorder.js';
import { SessionPool } from './session-pool.js';
import type { ModelSource, SessionOptions } from './source.js';
import { type Finish, inTurn, type Settled } from './turns.js';
import { isCache, type RunSymptom, WatchedRun } from './watched-run.js';
import { WeightFiles } from './weight-files.js';

export interface OrtSession {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
  readonly handler: Handler;
}

/** What runs one of the program's sessions. */
export interface SessionRuntime {
  readonly runtime: RuntimeVersion;
  backend(): Promise<OrtBackend>;
  /** The provider that gets the first choice of nodes in a session with these options. */
  provider(options: SessionOptions): Omit<BackendInfo, 'runtime'>;
  /** Copies a tensor out of GPU memory, as it is at the call. Without it, a session of the back end makes the copy. */
  readBack?(tensor: Value): Promise<Value>;
}

/** One object for each model, so that its sessions share a name. */
const models = new Map<string, object>();

/**
 * `diff` pairs models by name, so a name must outlast a move to another folder and an edit of the weights or nodes.
 * The inputs and outputs tell apart the many files that are called model.onnx, in whatever order they are loaded.
 */
function sessionName(collector: StepSource, session: OrtSession, source: ModelSource | Error): string {
  const signature = createHash('sha1')
    .update(JSON.stringify([session.inputNames, session.outputNames]))
    .digest('hex')
    .slice(0, 4);
  if (source instanceof Error) return modelName(collector, session, `model@${signature}`);
  const name = `${source.label}@${signature}`;
  const key = `${name} ${source.identity}`;
  const model = models.get(key) ?? {};
  models.set(key, model);
  return modelName(collector, model, name);
}

const MOST_NAMED_NODES = 5;

/** Nodes are named with their ops, one of each op first. */
function nodesOnCpuNote(model: string, nodes: ReadonlySet<Node>): string {
  const ofEachOp = [...new Map([...nodes].reverse().map((node) => [node.op, node])).values()].reverse();
  const named = [...new Set([...ofEachOp, ...nodes])].slice(0, MOST_NAMED_NODES);
  const more = nodes.size > named.length ? ` and ${nodes.size - named.length} more` : '';
  const list = named.map(({ name, op }) => `${name} (${op})`).join(', ');
  return `${model}: ONNX Runtime gave these nodes to the CPU, so their values are not the GPU's: ${list}${more}`;
}

const RELEASED = new Error('its session was released');

/** One call of `session.run` in a sampled step. */
interface RunCall {
  readonly collector: StepSource;
  readonly step: Step;
  readonly model: string;
  /** The program's own tensors. */
  readonly feeds: Feeds;
  readonly site: CallSite;
  readonly session: SessionIdentity | undefined;
}

const mayHoldNaN = ({ type, dims }: Value): boolean => type.startsWith('float') && !dims.includes(0);

const outputsOf = (outcome: Settled): ValueMap => ('outputs' in outcome ? outcome.outputs : {});

export class Capture {
  #collector?: StepSource;
  #model = '';
  /** Null if it could not be taken. */
  #identity?: SessionIdentity | null;
  /** For the replay, and for copies out of GPU memory. */
  #pools: { replay?: SessionPool; download?: SessionPool } = {};
  /** Made by the first recorded run. Undefined for a model in .ort format. */
  #parsed?: Promise<{ replayer: Replayer; diagnosis: Diagnosis } | undefined>;

  /** In place of its source, a session has the reason why there is none. */
  constructor(
    private readonly session: OrtSession,
    private readonly context: AdapterContext,
    private readonly engine: SessionRuntime,
    private source: ModelSource | Error,
  ) {}

  beginStep(): { collector: StepSource; step: Step } {
    const collector = this.context.collector();
    if (collector !== this.#collector) {
      this.#model = sessionName(collector, this.session, this.source);
      this.#collector = collector;
      const { source, engine } = this;
      if (!(source instanceof Error))
        collector.nameBackend({ runtime: engine.runtime.name, ...engine.provider(source.options) });
    }
    return { collector, step: collector.beginStep(this.#model) };
  }

  async release(): Promise<void> {
    const pools = Object.values(this.#pools);
    if (!(this.source instanceof Error)) this.source.close();
    this.source = RELEASED;
    this.#parsed = undefined;
    this.#pools = {};
    for (const pool of pools) await pool.close().catch((error) => this.context.warn('a replay was not freed', error));
  }

  /** Takes the inputs of a sampled step. */
  begin(collector: StepSource, step: Step, given: Partial<ValueMap>): Finish {
    const feeds = feedsIn(given, this.session.inputNames);
    const call = { collector, step, model: this.#model, feeds, site: new CallSite(), session: this.#identify() };
    return step.watch ? this.#beginWatched(call, step.watch, given) : this.#beginRecorded(call);
  }

  #identify(): SessionIdentity | undefined {
    try {
      if (this.#identity === undefined && !(this.source instanceof Error))
        this.#identity = identityOf(this.source, this.engine.runtime);
    } catch {
      // The file has changed since it was loaded. A replay of the run meets that too, and reports it.
      this.#identity = null;
    }
    return this.#identity ?? undefined;
  }

  #beginRecorded(call: RunCall): Finish {
    const { collector, step, model, feeds } = call;
    const copies = new Map([...feeds].map(([name, feed]) => [name, snapshot(feed)]));
    const open = () =>
      new RunRecorder(collector, step, model, copies, { source: call.site.source(), session: call.session });
    const downloadAndOpen = () => this.#download(copies).then(open);
    // In Node the real run waits for a turn of the event loop, so the copies are made before it.
    const afterDownload = () => (this.engine.readBack ? downloadAndOpen() : inTurn(downloadAndOpen));
    const opening = [...feeds.values()].some(isOnGpu) ? afterDownload() : open();
    // Its failure is reported when the run is over.
    if (opening instanceof Promise) opening.catch(() => {});
    return async (outcome) => {
      try {
        await this.#record(call, opening instanceof RunRecorder ? opening : await opening, outcome);
      } finally {
        step.end();
      }
    };
  }

  #beginWatched(call: RunCall, watch: Watch, given: Partial<ValueMap>): Finish {
    const run = new WatchedRun(watch, call.model, call.feeds, given, call.session);
    const end = () => {
      run.release();
      call.step.end();
    };
    const judge = (outcome: Settled, downloaded?: Map<string, Value>) => {
      let symptom: RunSymptom | undefined;
      try {
        symptom = run.symptomOf(outcome, downloaded);
      } finally {
        if (!symptom) end();
      }
      return symptom && this.#keep(call, watch, run, symptom, outcome).finally(end);
    };
    return (outcome) => {
      const onGpu = Object.entries(outputsOf(outcome)).filter(([, value]) => isOnGpu(value));
      if (onGpu.length === 0) return judge(outcome);
      return this.#downloadToScan(onGpu).then((downloaded) => judge(outcome, downloaded));
    };
  }

  /** Reading back a decoder's cache would cost more than the run, so it is first scanned where it is. */
  async #downloadToScan(outputs: [string, Value][]): Promise<Map<string, Value>> {
    const cache = outputs.flatMap(([name, value]) => (isCache(name) && mayHoldNaN(value) ? value : []));
    const isSound =
      cache.length === 0 ||
      (await this.#gpuPool()
        .then((pool) => pool.areFinite(cache))
        .catch(() => false));
    return this.#download(new Map(outputs.filter(([name]) => !isSound || !isCache(name))));
  }

  /** Records a watched run that went wrong, unless enough of its kind are kept. */
  async #keep(
    call: RunCall,
    watch: Watch,
    run: WatchedRun,
    { key, why, fault }: RunSymptom,
    outcome: Settled,
  ): Promise<void> {
    const { collector, step, model } = call;
    if (!(fault ? watch.mayInvestigate(key) : watch.keep(key, why))) return;
    const copies = await this.#download(run.copyFeeds());
    try {
      if (fault) {
        const probe = new OriginProbe(fault, (name) => step.wants(name));
        await this.#replay(call, new RunRecorder({ skip() {} }, probe, model, copies), outcome);
        if (!watch.keep(probe.origin === undefined ? key : `${fault.kind} at ${probe.origin}`, why)) return;
      }
      const recorder = new RunRecorder(collector, step, model, copies, {
        source: call.site.source(),
        session: call.session,
      });
      run.release();
      await this.#record(call, recorder, outcome);
    } finally {
      // The next such run may be days away.
      await this.#parsed?.then(
        (parsed) => parsed?.replayer.close(),
        () => {},
      );
    }
  }

  /** Records all that follows the inputs of a run. */
  async #record(call: RunCall, recorder: RunRecorder, outcome: Settled): Promise<void> {
    if ('outputs' in outcome) {
      recorder.setOutputs(await this.#download(new Map(Object.entries(outcome.outputs))));
      await this.#replay(call, recorder, outcome).finally(() => recorder.end());
    } else {
      // An error that blames no node is about the call, and a replay would take feeds that the model refuses.
      if (blamedNode(outcome.error) !== undefined) await this.#replay(call, recorder, outcome);
      recorder.fail(outcome.error);
    }
    free([...recorder.feeds.values()].filter(isReadable).map(({ data }) => data));
  }

  /** Replaces the values that are in GPU memory with copies. One that stays there is counted as skipped. */
  async #download(values: Map<string, Value>): Promise<Map<string, Value>> {
    const { readBack } = this.engine;
    const onGpu = [...values].filter(([, value]) => isOnGpu(value));
    try {
      if (readBack) await Promise.all(onGpu.map(async ([name, value]) => values.set(name, await readBack(value))));
      else for (const [name, value] of onGpu) values.set(name, await this.#copyThroughSession(value));
    } catch (error) {
      this.context.warn(`${this.#model}: a tensor could not be copied from GPU memory`, error);
    }
    return values;
  }

  async #copyThroughSession(value: Value): Promise<Value> {
    // The replay's wasm instance does not know the program's buffers.
    if (this.source instanceof Error || (await this.engine.backend()).kind === 'wasm') return value;
    return (await this.#gpuPool()).download(value);
  }

  async #gpuPool(): Promise<SessionPool> {
    const { source } = this;
    if (source instanceof Error) throw source;
    const backend = await this.engine.backend();
    this.#pools.download ??= new SessionPool(backend, source, new WeightFiles(source));
    return this.#pools.download;
  }

  /** Records the inner values of a run, and the cause if its outputs are not the program's. */
  async #replay({ collector, step, feeds }: RunCall, recorder: RunRecorder, outcome: Settled): Promise<void> {
    const feedChanged = () => changedAFeed(recorder.feeds, feeds, outputsOf(outcome));
    this.#parsed ??= this.#parse();
    try {
      const parsed = await this.#parsed;
      if (!parsed) return recorder.collector.skip(SKIPPED.ortFormat);
      await parsed.replayer.replay(recorder, feedChanged, !step.watch);
      const { nodesOnCpu } = parsed.replayer;
      if (nodesOnCpu.size > 0) collector.note(nodesOnCpuNote(recorder.model, nodesOnCpu));
    } catch (error) {
      if (error instanceof NodeFailure) return;
      recorder.collector.skip(SKIPPED.unreplayed);
      // Before 1.21, a session still runs after it has been released.
      if (error === RELEASED) return;
      this.context.warn(`${recorder.model}: not all of its inner values could be captured`, error);
    }
    // At level watch the program is waiting, and its run has a worse fault than one within the tolerance.
    const looksCloser = recorder.tolerated.length > 0 && !step.watch;
    if (recorder.differences.length === 0 && !looksCloser) return;
    if (!feedChanged()) await (await this.#parsed)?.diagnosis.explain(recorder);
    else if (recorder.differences.length > 0) recorder.disagree(recorder.differences, { cause: 'feed' });
  }

  async #parse(): Promise<{ replayer: Replayer; diagnosis: Diagnosis } | undefined> {
    const { source, context } = this;
    if (source instanceof Error) throw source;
    if (source.file.isOrtFormat) return undefined;
    const backend = await this.engine.backend();
    const weights = new WeightFiles(source);
    const written = weights.followLinks(weights.withoutLargeWeights(source.file), backend.kind);
    // All sessions share the GPU's profiler, so the program's own profile comes first.
    const pool = new SessionPool(backend, source, weights, !source.options.enableProfiling);
    this.#pools.replay = pool;
    let bytes = written;
    try {
      if (context.asOptimized) bytes = weights.withoutLargeWeights(ModelFile.copyOf(await pool.optimized(bytes)));
    } catch (error) {
      context.warn(`${this.#model}: its optimized graph is not to be had, so it is recorded as it is written`, error);
    }
    const model = parseModel(bytes, weights.read);
    const asWritten = bytes === written;
    const diagnosis = new Diagnosis(
      model,
      weights.read,
      source.options,
      asWritten ? new SessionPool(backend, source, weights) : undefined,
    );
    return { replayer: new Replayer(model, pool, asWritten), diagnosis };
  }
}
