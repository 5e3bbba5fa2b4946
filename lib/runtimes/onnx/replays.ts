// The replays of one of the program's sessions: where each runs, and what the dump says if it cannot be finished.
import { type Model, type Node, parseModel } from '../../onnx/graph.js';
import { drawsRandomly, has } from '../../onnx/lineage.js';
import type { StepSource } from '../../record/recorder.js';
import type { AdapterContext } from '../adapter.js';
import type { OrtBackend, SessionRuntime } from './backend.js';
import { Diagnosis } from './diagnosis.js';
import { isFragile } from './hazards.js';
import { ModelFile } from './model-file.js';
import { NodeFailure, Replayer } from './replay.js';
import { type RunRecorder, SKIPPED } from './run-recorder.js';
import { SessionPool } from './session-pool.js';
import type { ModelSource } from './source.js';
import { ReplayStopped } from './stopped.js';
import { WeightFiles } from './weight-files.js';

/** What a replay has to know of the program's run. */
export interface RealRun {
  readonly collector: StepSource;
  readonly isWatched: boolean;
  readonly failed: boolean;
  readonly usesLora: boolean;
  readonly tookMs: number;
  /** Whether it had other values than the recorded feeds. */
  feedChanged(): boolean;
}

/** The means to replay the model on one back end. */
interface ReplaySetup {
  readonly replayer: Replayer;
  readonly diagnosis: Diagnosis;
}

/** One part of a replay is taken to hang after this long, plus so many times as long as the whole real run took. */
const LEAST_TIMEOUT_MS = 5000;
const TIMEOUT_FACTOR = 100;
/** The program waits for each, so its session is then replayed no more. */
const MOST_HANGS = 3;

const MOST_NAMED_NODES = 5;

/** Nodes are named with their ops, one of each op first. */
function nodesOnCpuNote(model: string, nodes: ReadonlySet<Node>): string {
  const ofEachOp = [...new Map([...nodes].reverse().map((node) => [node.op, node])).values()].reverse();
  const named = [...new Set([...ofEachOp, ...nodes])].slice(0, MOST_NAMED_NODES);
  const more = nodes.size > named.length ? ` and ${nodes.size - named.length} more` : '';
  const list = named.map(({ name, op }) => `${name} (${op})`).join(', ');
  return `${model}: ONNX Runtime gave these nodes to the CPU, so their values are not the GPU's: ${list}${more}`;
}

/** Records the cause if the replay's outputs are not the program's. */
async function explain(run: RealRun, recorder: RunRecorder, diagnosis: Diagnosis): Promise<void> {
  // At level watch the program is waiting, and its run has a worse fault than one within the tolerance.
  const looksCloser = recorder.tolerated.length > 0 && !run.isWatched;
  if (recorder.differences.length === 0 && !looksCloser) return;
  if (!run.feedChanged()) await diagnosis.explain(recorder);
  else if (recorder.differences.length > 0) recorder.disagree(recorder.differences, { cause: 'feed' });
}

export class Replays {
  readonly #weights: WeightFiles;
  readonly #local: OrtBackend | undefined;
  readonly #isolated: OrtBackend | undefined;
  /** Undefined for a model in .ort format. */
  readonly #written: Model | undefined;
  readonly #isFragile: boolean;
  readonly #setups = new Map<OrtBackend, Promise<ReplaySetup>>();
  #timeoutMs = LEAST_TIMEOUT_MS;
  #hangs = 0;

  /** Parses the model. */
  constructor(
    private readonly source: ModelSource,
    runtime: SessionRuntime,
    private readonly context: AdapterContext,
  ) {
    const weights = new WeightFiles(source);
    this.#weights = weights;
    this.#local = runtime.localBackend();
    this.#isolated = runtime.isolatedBackend?.(() => this.#timeoutMs);
    const { kind } = this.#local ?? (this.#isolated as OrtBackend);
    this.#written = source.file.isOrtFormat ? undefined : weights.parse(kind);
    this.#isFragile = this.#written !== undefined && isFragile(this.#written.graph);
  }

  /** Records the inner values of a run, and the cause if its outputs are not the program's. */
  async record(run: RealRun, recorder: RunRecorder): Promise<void> {
    if (!this.#written) return recorder.collector.skip(SKIPPED.ortFormat);
    if (run.usesLora) throw new ReplayStopped('lora');
    if (this.#hangs >= MOST_HANGS) throw new ReplayStopped('hang');
    this.source.checkWeightFiles();
    this.#timeoutMs = LEAST_TIMEOUT_MS + TIMEOUT_FACTOR * run.tookMs;
    const backend = this.#backendFor(run, this.#written);
    const setup = this.#setups.get(backend) ?? this.#setUp(backend, this.#written, recorder.model);
    this.#setups.set(backend, setup);
    const { replayer, diagnosis } = await setup;
    // At level `watch` the next replay may be days away.
    const keepSessions = !run.isWatched;
    try {
      await replayer.replay(recorder, { keepSessions, timeoutMs: this.#timeoutMs });
      if (replayer.nodesOnCpu.size > 0) run.collector.note(nodesOnCpuNote(recorder.model, replayer.nodesOnCpu));
    } catch (error) {
      if (error instanceof NodeFailure) return;
      if (error instanceof ReplayStopped) await replayer.close();
      if (error instanceof ReplayStopped && error.reason === 'hang') this.#hangs++;
      throw error;
    } finally {
      if (!keepSessions) await replayer.close();
      await explain(run, recorder, diagnosis);
    }
  }

  /** Frees the sessions, with their copies of the weights. */
  async close(): Promise<void> {
    for (const setup of this.#setups.values()) await (await setup.catch(() => undefined))?.replayer.close();
  }

  /**
   * Moving every value out of a child process is slow, so a replay stays in the program's own if it only repeats what
   * the program has just survived. At level `watch` a replay is rare, and a crash would be an outage.
   */
  #backendFor({ isWatched, failed, feedChanged }: RealRun, { graph }: Model): OrtBackend {
    if (this.#isolated && (!this.#local || isWatched || failed || this.#isFragile)) return this.#isolated;
    const mayStray = () => failed || feedChanged() || graph.nodes.some((node) => has(drawsRandomly, node, graph));
    if (this.#isFragile && mayStray()) throw new ReplayStopped('unsafe');
    return this.#local as OrtBackend;
  }

  async #setUp(backend: OrtBackend, written: Model, name: string): Promise<ReplaySetup> {
    const { source, context } = this;
    const weights = this.#weights;
    // All sessions share the GPU's profiler, so the program's own profile comes first.
    const pool = new SessionPool(backend, source, weights, !source.options.enableProfiling);
    let model = written;
    try {
      if (context.asOptimized) {
        const optimized = ModelFile.copyOf(await pool.optimized(written.bytes));
        model = parseModel(weights.withoutLargeWeights(optimized), weights.read);
      }
    } catch (error) {
      context.warn(`${name}: its optimized graph is not to be had, so it is recorded as it is written`, error);
    }
    const asWritten = model === written;
    const rounds = asWritten && (backend === this.#isolated || !this.#isFragile);
    const searchPool = asWritten ? new SessionPool(backend, source, weights) : undefined;
    return {
      replayer: new Replayer(model, pool, rounds),
      diagnosis: new Diagnosis(model, weights.read, source.options, searchPool),
    };
  }
}
