// Records the runs of one of the program's sessions.
import type { Value } from '../../onnx/elements.js';
import { blamedNode } from '../../onnx/messages.js';
import { CallSite } from '../../record/call-site.js';
import type { Step, StepSource, Watch } from '../../record/recorder.js';
import type { SessionIdentity } from '../../replayed.js';
import type { AdapterContext } from '../adapter.js';
import type { OrtSession, SessionRuntime, ValueMap } from './backend.js';
import { changedAFeed, type Feeds, feedsIn, isOnGpu, isReadable, snapshot } from './feeds.js';
import { GpuReader } from './gpu-reader.js';
import { identityOf, sessionName } from './identity.js';
import { free } from './memory.js';
import { OriginProbe } from './origin-probe.js';
import { Replays } from './replays.js';
import { RunRecorder, SKIPPED } from './run-recorder.js';
import type { ModelSource } from './source.js';
import { ReplayStopped } from './stopped.js';
import { type Finish, inTurn, type Settled } from './turns.js';
import { type RunSymptom, WatchedRun } from './watched-run.js';

const RELEASED = new Error('its session was released');

let replayingMs = 0;

/** It stands still during replays. Otherwise a run that waited behind a hang would get a far longer timeout. */
const programClock = (): number => performance.now() - replayingMs;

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

const recorderOf = ({ collector, step, model, site, session }: RunCall, copies: Feeds): RunRecorder =>
  new RunRecorder(collector, step, model, copies, { source: site.source(), session });

const outputsOf = (outcome: Settled): ValueMap => ('outputs' in outcome ? outcome.outputs : {});

export class Capture {
  #collector?: StepSource;
  #model = '';
  /** Null if it could not be taken. */
  #identity?: SessionIdentity | null;
  /** Made by the first replay. */
  #replays?: Replays;
  readonly #gpu: GpuReader;

  /** In place of its source, a session has the reason why there is none. */
  constructor(
    private readonly session: OrtSession,
    private readonly context: AdapterContext,
    private readonly runtime: SessionRuntime,
    private source: ModelSource | Error,
  ) {
    const warn = (error: unknown) =>
      context.warn(`${this.#model}: a tensor could not be copied from GPU memory`, error);
    this.#gpu = new GpuReader(runtime, source, warn);
  }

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
    const replays = this.#replays;
    if (!(this.source instanceof Error)) this.source.close();
    this.source = RELEASED;
    this.#replays = undefined;
    try {
      await replays?.close();
      await this.#gpu.close();
    } catch (error) {
      this.context.warn('a replay was not freed', error);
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
      startMs: programClock(),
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
    const downloadAndOpen = () => this.#gpu.download(copies).then(open);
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
      return this.#gpu.downloadToScan(onGpu).then((downloaded) => judge(outcome, downloaded));
    };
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
    const copies = await this.#gpu.download(run.copyFeeds());
    if (fault) {
      const probe = new OriginProbe(fault, (name) => step.wants(name));
      await this.#replay(call, new RunRecorder({ skip() {}, note() {} }, probe, model, copies), outcome);
      const { origin } = probe;
      const [place, from] = origin === undefined ? [key, ''] : [`${fault.kind} at ${origin}`, `, from ${origin}`];
      if (!watch.keep(place, why + from)) return;
    }
    const recorder = recorderOf(call, copies);
    run.release();
    await this.#record(call, recorder, outcome);
  }

  /** Records all that follows the inputs of a run. */
  async #record(call: RunCall, recorder: RunRecorder, outcome: Settled): Promise<void> {
    if ('outputs' in outcome) {
      recorder.setOutputs(await this.#gpu.download(new Map(Object.entries(outcome.outputs))));
      await this.#replay(call, recorder, outcome).finally(() => recorder.end());
    } else {
      // An error that blames no node is about the call, and a replay would take feeds that the model refuses.
      if (blamedNode(outcome.error) !== undefined) await this.#replay(call, recorder, outcome);
      recorder.fail(outcome.error);
    }
    free([...recorder.feeds.values()].filter(isReadable).map(({ data }) => data));
  }

  /** Never throws: a run whose replay fails is counted, and keeps its inputs and outputs. */
  async #replay(call: RunCall, recorder: RunRecorder, outcome: Settled): Promise<void> {
    const run = {
      collector: call.collector,
      isWatched: call.step.watch !== undefined,
      failed: 'error' in outcome,
      usesLora: call.usesLora,
      tookMs: programClock() - call.startMs,
      feedChanged: () => changedAFeed(recorder.feeds, call.feeds, outputsOf(outcome)),
    };
    const start = performance.now();
    try {
      if (this.source instanceof Error) throw this.source;
      this.#replays ??= new Replays(this.source, this.runtime, this.context);
      await this.#replays.record(run, recorder);
    } catch (error) {
      recorder.collector.skip(error instanceof ReplayStopped ? SKIPPED.stopped(error) : SKIPPED.unreplayed);
      // Before 1.21, a session still runs after it has been released.
      if (error === RELEASED) return;
      this.context.warn(`${recorder.model}: not all of its inner values could be captured`, error);
    } finally {
      replayingMs += performance.now() - start;
    }
  }
}
