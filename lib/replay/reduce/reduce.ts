// Cuts the model of a recorded step down to the fewest nodes that show a finding, and writes them into a folder.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import type { Reducible } from '../../analyze/check/reducible.js';
import { TensorDumpError } from '../../errors.js';
import type { Graph } from '../../onnx/graph.js';
import type { Dump } from '../../read/dump.js';
import { feedsFor } from '../feeds.js';
import { type SourceModel, sessionOptionsOf } from '../model-file.js';
import { feedsOf } from '../recorded-step.js';
import type { ReplayPlan } from '../replay.js';
import { type Replayed, replayForValues } from './evidence.js';
import { checkDestination, publish } from './folder.js';
import { type FoundCase, findCase, findProviderCase, NotShown } from './kinds.js';
import { isNonFinite, type Setup } from './symptom.js';
import { Trace } from './trace.js';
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
  onProgress?(done: number, total?: number): void;
}

export interface Reduction extends FoundCase {
  readonly source: SourceModel;
  /** What the script printed. */
  readonly said: string;
  readonly bytes: number;
}

/** Throws for what can be told before the work begins. */
function checkedModel({ step, model, out, force }: ReducePlan): SourceModel {
  const feeds = feedsOf(step);
  if (!model.parsed) {
    throw new TensorDumpError('FORMAT', `${model.path} is in .ort format. Give its .onnx file with --model.`);
  }
  feedsFor(model.parsed.graph, feeds, model.match === 'same');
  const weights = model.weightFiles.map((location) => join(dirname(model.path), location));
  checkDestination(out, force, [model.path, ...weights]);
  return model.parsed;
}

/** The folder holds real values, so it goes on Ctrl-C too. */
async function withScratch<Result>(work: (folder: string) => Promise<Result>): Promise<Result> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-reduce-'));
  const signals = ['SIGINT', 'SIGTERM', 'SIGHUP'] as const;
  const cleanUp = (signal?: NodeJS.Signals) => {
    for (const each of signals) process.off(each, cleanUp);
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
    if (signal) process.kill(process.pid, signal);
  };
  for (const signal of signals) process.on(signal, cleanUp);
  return work(folder).finally(cleanUp);
}

/** A NaN or an Inf is in no node of the written graph if only the program's outputs hold it. */
const isUnplaced = ({ kind, node, value = '' }: Reducible, graph: Graph): boolean =>
  isNonFinite(kind) && !node && !graph.weight(value);

/** The replay's finding of the recorded kind. One that the replay cannot place either is the optimizer's. */
function sameFinding(recorded: Reducible | undefined, { findings, trace }: Replayed): Reducible | undefined {
  const same = findings.find(({ kind }) => kind === (recorded?.kind ?? kind));
  if (!same || !isUnplaced(same, trace.graph)) return same;
  return findings.find(({ kind }) => kind === 'optimizer') ?? same;
}

async function search(
  plan: ReducePlan,
  source: SourceModel,
  trials: Trials,
  replay: () => Promise<Replayed>,
): Promise<FoundCase> {
  const { step, runtime, finding, against } = plan;
  const setup = { runtime, options: sessionOptionsOf(step.session) };
  const own = plan.model.match === 'same' ? new Trace(plan.dump, step, source.graph) : undefined;
  const isEnough = against || (finding && finding.kind !== 'unfinished' && !isUnplaced(finding, source.graph));
  if (against) await checkProvider(against, trials);
  const replayed = own?.isWhole && isEnough ? undefined : await replay();
  const context = { trace: replayed?.trace ?? (own as Trace), trials, setup };
  plan.onPhase('search');
  if (against) return findProviderCase(against, context);
  const shown = replayed ? sameFinding(finding, replayed) : finding;
  if (shown) return findCase(shown, replayed?.outcome, context);
  if (finding) throw new NotShown('the finding did not come back when the whole step was run again');
  const advice = 'To compare two providers on it, add --against';
  throw new TensorDumpError(
    'NOT_FOUND',
    `step ${step.task.step} has no finding that a smaller model could show. ${advice}.`,
  );
}

async function checkProvider(setup: Setup, trials: Trials): Promise<void> {
  const outcome = await trials.probe(setup);
  if (outcome.kind === 'done') return;
  const { name, version } = setup.runtime;
  const why = outcome.kind === 'error' ? outcome.message : `a model of one Identity gives a ${outcome.kind}`;
  throw new TensorDumpError('ARGUMENT', `--against: ${name} ${version} cannot use this provider here: ${why}`);
}

/** Throws `NotShown`, and writes nothing, unless the folder's own script has shown the finding. */
export function reduceStep(plan: ReducePlan): Promise<Reduction> {
  const { out, force, timeoutMs, onProgress } = plan;
  const source = checkedModel(plan);
  return withScratch(async (scratch) => {
    let count = 0;
    const trials = new Trials(source, scratch, timeoutMs, () => onProgress?.(++count));
    let replayed: Replayed | undefined;
    const replay = async () => {
      plan.onPhase('replay');
      const replayPlan = { ...plan, dir: join(scratch, 'dumps'), notes: [] };
      replayed = await replayForValues(
        { ...replayPlan, onProgress: ({ done, total }) => done && onProgress?.(done, total) },
        source.graph,
      );
      return replayed;
    };
    try {
      const found = await search(plan, source, trials, replay);
      plan.onPhase('confirm');
      const { folder, shows, said } = await trials.confirm(found.least, found.symptom);
      if (!shows) throw new NotShown(`the script for the cut-down model did not show the finding: ${said}`);
      return { ...found, source, said, bytes: publish(folder, out, force) };
    } finally {
      trials.close();
      replayed?.dump.close();
    }
  });
}
