// Runs a recorded step again, in a child process, into a new run.
import { rmSync } from 'node:fs';
import { TensorDumpError } from '../errors.js';
import { givesFloat16, has } from '../onnx/lineage.js';
import { markAsReplay, saveAdvice } from '../read/run/replay-files.js';
import { TensorDumpCollector } from '../record/collector.js';
import { newRunId, newStreamName } from '../record/placement.js';
import type { Ending } from '../record/sink.js';
import { Child, type Outcome } from './child.js';
import { drawsNotes } from './draws.js';
import { feedsFor } from './feeds.js';
import { type FoundModel, sessionOptionsOf } from './model-file.js';
import type { Recorded, RecordJob } from './record-jobs.js';
import type { RecordedStep } from './recorded-step.js';
import type { JobProgress } from './run-model.js';
import type { InstalledRuntime } from './runtime.js';

export interface ReplayPlan {
  readonly step: RecordedStep;
  readonly model: FoundModel;
  readonly runtime: InstalledRuntime;
  readonly provider?: string;
  readonly precision?: 'float16';
  /** For the whole model's run, and then for each node's. */
  readonly timeoutMs: number;
  /** Where the new run's folder goes. */
  readonly dir: string;
  /** Stored in the new run. */
  readonly notes: readonly string[];
  onProgress?(progress: JobProgress): void;
  /** The whole model has crashed or hung, and is now run node by node. */
  onRetry?(ending: Ending): void;
}

/** The new run. The caller finalizes `collector`, which is this process's stream in it, with `ending`. */
export interface ReplayResult {
  readonly collector: TensorDumpCollector;
  readonly supervisor: string;
  readonly ending: Ending;
  readonly outcome: Outcome<Recorded>;
}

function endingOf(outcome: Outcome<Recorded>): Ending {
  if (outcome.kind === 'hang') return { status: 'killed', reason: `timed out after ${outcome.afterMs / 1000} s` };
  if (outcome.kind === 'crash')
    return { status: outcome.reason.startsWith('SIG') ? 'killed' : 'aborted', reason: outcome.reason };
  if (outcome.kind === 'done' && outcome.result.error === undefined) return { status: 'complete' };
  return { status: 'aborted', reason: 'the step failed' };
}

async function discard({ collector, ending }: ReplayResult): Promise<void> {
  await collector.finalize({ ...ending, unsynced: true });
  rmSync(collector.path, { recursive: true, force: true });
}

async function attempt(
  name: 'recordWhole' | 'recordByNode',
  plan: ReplayPlan,
  feeds: RecordJob['feeds'],
): Promise<ReplayResult> {
  const { step, model, runtime, provider, precision, timeoutMs, dir, onProgress } = plan;
  const [runId, supervisor] = [newRunId(), newStreamName()];
  const place = { model: step.task.name, step: step.task.step, rank: step.task.stream.rank, label: step.task.label };
  const collector = new TensorDumpCollector(
    { dir, runId, rank: place.rank, bufferBytes: 1 },
    { supervisor, isSupervisor: true },
  );
  markAsReplay(collector.path);
  for (const note of [...plan.notes, ...drawsNotes(model.parsed?.graph, name === 'recordByNode')]) collector.note(note);
  const options = sessionOptionsOf(step.session, provider);
  const job = { runtime, model: model.path, options, feeds, dir, runId, supervisor, place, timeoutMs, precision };
  const child = new Child();
  const outcome = await child.run(name, job, { timeoutMs, onProgress }).finally(() => child.close());
  const replay = { collector, supervisor, ending: endingOf(outcome), outcome };
  if (outcome.kind !== 'error') return replay;
  await discard(replay);
  const advice = /backend|provider/i.test(outcome.message)
    ? '\nName another back end with --provider, such as cpu.'
    : '';
  throw new TensorDumpError(
    'FORMAT',
    `${runtime.name} ${runtime.version} cannot load ${model.path}: ${outcome.message}${advice}`,
  );
}

const diedIn = ({ outcome }: ReplayResult): boolean => outcome.kind === 'crash' || outcome.kind === 'hang';

export async function replayStep(plan: ReplayPlan): Promise<ReplayResult> {
  const { step, model, precision, provider } = plan;
  const graph = model.parsed?.graph;
  const feeds = feedsFor(step, model);
  if (precision) {
    if (!graph || graph.nodes.some((node) => has(givesFloat16, node, graph))) {
      const problem = `${model.path} ${graph ? 'computes in float16 already' : 'is in .ort format'}`;
      throw new TensorDumpError(
        'ARGUMENT',
        `${problem}. --precision needs the float32 .onnx file: give it with --model.`,
      );
    }
    const replay = await attempt('recordByNode', plan, feeds);
    const advice = replay.outcome.kind === 'done' && replay.outcome.result.advice;
    if (advice) saveAdvice(replay.collector.path, advice);
    return replay;
  }

  // A step that is known to crash or hang is spared the wait for the whole model to do so again.
  if (graph && step.ending === 'unfinished' && model.match === 'same' && provider === undefined) {
    const byNode = await attempt('recordByNode', plan, feeds);
    if (diedIn(byNode)) return byNode;
    await discard(byNode);
  }
  const whole = await attempt('recordWhole', plan, feeds);
  if (!graph || !diedIn(whole)) return whole;
  await discard(whole);
  plan.onRetry?.(whole.ending);
  const notes = [
    ...plan.notes,
    `the whole model did not come to its end (${whole.ending.reason}), so it was run node by node`,
  ];
  return attempt('recordByNode', { ...plan, notes }, feeds);
}
