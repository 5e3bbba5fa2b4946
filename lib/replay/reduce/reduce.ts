// Cuts the model of a recorded step down to the fewest nodes that show a finding, and writes them into a folder.

import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { type Reducible, reducibleOf } from '../../analyze/check/reducible.js';
import type { CheckReport } from '../../analyze/check/report.js';
import { checkDump } from '../../analyze/check.js';
import { TensorDumpError } from '../../errors.js';
import { onInterrupt } from '../../interrupts.js';
import type { Graph } from '../../onnx/graph.js';
import type { Dump } from '../../read/dump.js';
import { openDump } from '../../read/open.js';
import { whatDraws } from '../draws.js';
import { feedsFor } from '../feeds.js';
import { type SourceModel, sessionOptionsOf } from '../model-file.js';
import { findStep } from '../recorded-step.js';
import { type ReplayPlan, type ReplayResult, replayStep } from '../replay.js';
import type { JobProgress } from '../run-model.js';
import { checkDestination, publish } from './folder.js';
import { findCase, findProviderCase } from './kinds.js';
import { type Case, isNonFinite, NotShown, randomOutputs, type Setup } from './symptom.js';
import { StepTrace } from './trace.js';
import { Trials } from './trials.js';

export interface ReducePlan extends Pick<ReplayPlan, 'step' | 'model' | 'runtime' | 'timeoutMs'> {
  readonly dump: Dump;
  /** The finding of `check` in that step. With none, the step is run again, and `check` looks at that. */
  readonly finding?: Reducible;
  /** Another provider, whose disagreement with the recorded one is the finding. */
  readonly against?: Setup;
  readonly out: string;
  readonly force: boolean;
  /** A part of the work begins that may be long. */
  onPhase(phase: 'replay' | 'search' | 'confirm'): void;
  /** Something that the user should know of the result. */
  onNote?(note: string): void;
  onProgress?(done: number, total?: number): void;
}

export interface Reduction {
  readonly least: Case;
  readonly source: SourceModel;
  /** What the script printed. */
  readonly said: string;
  readonly bytes: number;
}

/** Throws for what can be told before the work begins. */
function checkedModel({ step, model, out, force }: ReducePlan): SourceModel {
  feedsFor(step, model);
  if (!model.parsed) {
    throw new TensorDumpError('FORMAT', `${model.path} is in .ort format. Give its .onnx file with --model.`);
  }
  const weights = model.weightFiles.map((location) => join(dirname(model.path), location));
  checkDestination(out, force, [model.path, ...weights]);
  return model.parsed;
}

/** The folder holds real values, so it goes on Ctrl-C too. */
async function withScratch<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-reduce-'));
  const cleanUp = (signal?: NodeJS.Signals) => {
    stopListening();
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    if (signal) process.kill(process.pid, signal);
  };
  const stopListening = onInterrupt(cleanUp);
  return work(folder).finally(cleanUp);
}

/** A NaN or an Inf is in no node of the written graph if only the program's outputs hold it. */
const isUnplaced = ({ kind, node, value = '' }: Reducible, graph: Graph): boolean =>
  isNonFinite(kind) && !node && !graph.weight(value);

/** The most important first. */
export const reduciblesIn = (report: CheckReport): Reducible[] =>
  report.findings.flatMap((finding) => reducibleOf(finding, report) ?? []);

/** The replay's finding of the recorded kind. One that the replay cannot place either is the optimizer's. */
function sameFinding({ finding: recorded, step }: ReducePlan, replay: Dump, graph: Graph): Reducible {
  const findings = reduciblesIn(checkDump(replay));
  const same = findings.find(({ kind }) => kind === (recorded?.kind ?? kind));
  if (same) return (isUnplaced(same, graph) && findings.find(({ kind }) => kind === 'optimizer')) || same;
  if (recorded) throw new NotShown('the finding did not come back when the whole step was run again');
  const problem = `step ${step.task.step} has no finding that a smaller model could show`;
  throw new TensorDumpError('NOT_FOUND', `${problem}. To compare two providers on it, add --against.`);
}

/** Runs the step again into a dump that has all its values. */
async function replayInto(dir: string, plan: ReducePlan): Promise<ReplayResult> {
  plan.onPhase('replay');
  const drawing = whatDraws(plan.model.parsed?.graph);
  if (drawing) plan.onNote?.(`${drawing}, and this run draws new ones. So another try may end otherwise`);
  const onProgress = ({ done, total }: JobProgress) => done && plan.onProgress?.(done, total);
  const replay = await replayStep({ ...plan, dir, notes: [], onProgress });
  await replay.collector.finalize({ ...replay.ending, unsynced: true });
  return replay;
}

async function reduceIn(scratch: string, plan: ReducePlan, source: SourceModel): Promise<Reduction> {
  const { step, runtime, finding, against, onPhase } = plan;
  const { graph } = source;
  let count = 0;
  using trials = new Trials(source, scratch, plan.timeoutMs, () => plan.onProgress?.(++count));
  if (against) await trials.checkProvider(against);

  const own = plan.model.match === 'same' ? new StepTrace(plan.dump, step, graph) : undefined;
  const isEnough = against || (finding && finding.kind !== 'unfinished' && !isUnplaced(finding, graph));
  const replay = own?.isWhole && isEnough ? undefined : await replayInto(join(scratch, 'dumps'), plan);
  using replayed = replay && openDump(replay.collector.path);
  const trace = replayed ? new StepTrace(replayed, findStep(replayed, {}), graph) : (own as StepTrace);

  onPhase('search');
  const context = { trace, trials, setup: { runtime, options: sessionOptionsOf(step.session) } };
  const least = against
    ? await findProviderCase(against, context)
    : await findCase(replayed ? sameFinding(plan, replayed, graph) : (finding as Reducible), replay?.outcome, context);
  if (!least) throw new NotShown('no part of the model showed the finding when it was run on the recorded values');

  const [drawn] = randomOutputs(least.cut);
  if (drawn) plan.onNote?.(`${drawn} follows from random numbers, so the script may not show the finding every time`);
  onPhase('confirm');
  const folder = join(scratch, 'result');
  const said = await trials.confirm(least, folder);
  return { least, source, said, bytes: publish(folder, plan.out, plan.force) };
}

/** Throws `NotShown`, and writes nothing, unless the folder's own script has shown the finding. */
export function reduceStep(plan: ReducePlan): Promise<Reduction> {
  const source = checkedModel(plan);
  return withScratch((scratch) => reduceIn(scratch, plan, source));
}
