// Records the runs of one of the program's sessions.
import { createHash } from 'node:crypto';
import { messageOf } from '../../errors.js';
import type { Value } from '../../onnx/elements.js';
import { blamedNode } from '../../onnx/messages.js';
import { CallSite } from '../../record/call-site.js';
import type { Step, StepSource, Watch } from '../../record/recorder.js';
import type { SessionIdentity } from '../../replayed.js';
import type { AdapterContext } from '../adapter.js';
import { modelName } from '../model-names.js';
import type { OrtSession, SessionRuntime, ValueMap } from './backend.js';
import { changedAFeed, type Feeds, feedsIn, isOnGpu, isReadable, snapshot } from './feeds.js';
import { identityOf } from './identity.js';
import { free } from './memory.js';
import { OriginProbe } from './origin-probe.js';
import { Replays } from './replays.js';
import { RunRecorder, SKIPPED } from './run-recorder.js';
import { SessionPool } from './session-pool.js';
import type { ModelSource } from './source.js';
import { ReplayStopped } from './stopped.js';
import { type Finish, inTurn, type Settled } from './turns.js';
import { isCache, type RunSymptom, WatchedRun } from './watched-run.js';
import { WeightFiles } from './weight-files.js';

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

const NOT_FREED = 'a replay was not freed';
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
  readonly usesLora: boolean;
  readonly startMs: number;
}

const mayHoldNaN = ({ type, dims }: Value): boolean => type.startsWith('float') && !dims.includes(0);

const recorderOf = ({ collector, step, model, site, session }: RunCall, copies: Feeds): RunRecorder =>
  new RunRecorder(collector, step, model, copies, { source: site.source(), session });

const outputsOf = (outcome: Settled): ValueMap => ('outputs' in outcome ? outcome.outputs : {});

export class Capture {
  #collector?: StepSource;
  #model = '';
  /** Null if it could not be taken. */
  #identity?: SessionIdentity | null;
  /** Made by the first replay. */
  #replays?: Replays | Error;
  /** For copies out of GPU memory. */
  #downloads?: SessionPool;

  /** In place of its source, a session has the reason why there is none. */
  constructor(
    private readonly session: OrtSession,
    private readonly context: AdapterContext,
    private readonly runtime: SessionRuntime,
    private source: ModelSource | Error,
  ) {}

  beginStep(): { collector: StepSource; step: Step } {
    const collector = this.context.collector();
    if (collector !== this.#collector) {
      this.#model = sessionName(collector, this.session, this.source);
      this.#collector = collector;
      const { source, runtime } = this;
      if (!(source instanceof Error))
        collector.nameBackend({ runtime: runtime.version.name, ...runtime.provider(source.options) });
    }
    return { collector, step: collector.beginStep(this.#model) };
  }

  async release(): Promise<void> {
    const holders = [this.#replays, this.#downloads];
    if (!(this.source instanceof Error)) this.source.close();
    this.source = this.#replays = RELEASED;
    this.#downloads = undefined;
    for (const holder of holders) {
      if (!(holder instanceof Error)) await holder?.close().catch((error) => this.context.warn(NOT_FREED, error));
    }
  }

  /** Takes the arguments of `session.run` in a sampled step. */
  begin(collector: StepSource, step: Step, args: readonly unknown[]): Finish {
    const given: Partial<ValueMap> = Object(args[0]);
    const usesLora = args.slice(1).some((options) => Object(options).activeLoraAdapters?.length > 0);
    const session = this.#identify();
    const call = {
      collector,
      step,
      model: this.#model,
      feeds: feedsIn(given, this.session.inputNames),
      site: new CallSite(),
      session: session && usesLora ? { ...session, omitted: [...session.omitted, 'activeLoraAdapters'] } : session,
      usesLora,
      startMs: performance.now(),
    };
    return step.watch ? this.#beginWatched(call, step.watch, given) : this.#beginRecorded(call);
  }

  #identify(): SessionIdentity | undefined {
    try {
      if (this.#identity === undefined && !(this.source instanceof Error))
        this.#identity = identityOf(this.source, this.runtime.version);
    } catch {
      // The file has changed since it was loaded. A replay of the run meets that too, and reports it.
      this.#identity = null;
    }
    return this.#identity ?? undefined;
  }

  #beginRecorded(call: RunCall): Finish {
    const { step, feeds } = call;
    const copies = new Map([...feeds].map(([name, feed]) => [name, snapshot(feed)]));
    const open = () => recorderOf(call, copies);
    const downloadAndOpen = () => this.#download(copies).then(open);
    // In Node the real run waits for a turn of the event loop, so the copies are made before it.
    const afterDownload = () => (this.runtime.readBack ? downloadAndOpen() : inTurn(downloadAndOpen));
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
    const { step, model } = call;
    if (!(fault ? watch.mayInvestigate(key) : watch.keep(key, why))) return;
    const copies = await this.#download(run.copyFeeds());
    if (fault) {
      const probe = new OriginProbe(fault, (name) => step.wants(name));
      await this.#replay(call, new RunRecorder({ skip() {} }, probe, model, copies), outcome);
      if (!watch.keep(probe.origin === undefined ? key : `${fault.kind} at ${probe.origin}`, why)) return;
    }
    const recorder = recorderOf(call, copies);
    run.release();
    await this.#record(call, recorder, outcome);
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
    const { readBack } = this.runtime;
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
    if (this.source instanceof Error || !this.runtime.localBackend()) return value;
    return (await this.#gpuPool()).download(value);
  }

  async #gpuPool(): Promise<SessionPool> {
    const { source } = this;
    const backend = this.runtime.localBackend();
    if (source instanceof Error || !backend) throw new Error('no session can read it');
    this.#downloads ??= new SessionPool(backend, source, new WeightFiles(source));
    return this.#downloads;
  }

  /** Never throws: a run whose replay fails is counted, and keeps its inputs and outputs. */
  async #replay(call: RunCall, recorder: RunRecorder, outcome: Settled): Promise<void> {
    const run = {
      collector: call.collector,
      isWatched: call.step.watch !== undefined,
      failed: 'error' in outcome,
      usesLora: call.usesLora,
      tookMs: performance.now() - call.startMs,
      feedChanged: () => changedAFeed(recorder.feeds, call.feeds, outputsOf(outcome)),
    };
    try {
      this.#replays ??= this.#parse();
      if (this.#replays instanceof Error) throw this.#replays;
      await this.#replays.record(run, recorder);
    } catch (error) {
      recorder.collector.skip(error instanceof ReplayStopped ? SKIPPED.stopped(error) : SKIPPED.unreplayed);
      // Before 1.21, a session still runs after it has been released.
      if (error === RELEASED) return;
      this.context.warn(`${recorder.model}: not all of its inner values could be captured`, error);
    }
  }

  #parse(): Replays | Error {
    try {
      return this.source instanceof Error ? this.source : new Replays(this.source, this.runtime, this.context);
    } catch (error) {
      return new Error(messageOf(error));
    }
  }
}
