import type { Command } from 'commander';
import type { Reducible } from '../analyze/check/reducible.js';
import { checkDump } from '../analyze/check.js';
import { TensorDumpError } from '../errors.js';
import type { Dump } from '../read/dump.js';
import { findModel, sessionOptionsOf } from '../replay/model-file.js';
import {
  feedsOf,
  findStep,
  type RecordedStep,
  recordedSteps,
  type StepChoice,
  wentWrong,
} from '../replay/recorded-step.js';
import { reduceStep, reduciblesIn } from '../replay/reduce/reduce.js';
import { NotShown, providerOf, type Setup } from '../replay/reduce/symptom.js';
import { findRuntime, type InstalledRuntime } from '../replay/runtime.js';
import { printable } from '../text.js';
import { colorsFor, EXIT, printLines, tell } from './output.js';
import { withProgress } from './progress.js';
import { resultLines } from './reduce/result-lines.js';
import { addStepOptions, differences, openRecorded, type StepOptions, timeoutOption } from './step-options.js';

interface Options extends StepOptions {
  against?: string;
  out: string;
  timeout?: number;
  force?: boolean;
}

/** A hang has to be waited for. Elsewhere the timeout only guards the command, and must not cut a slow model short. */
const TIMEOUTS_MS = { unfinished: 15_000, ended: 600_000, failed: 600_000 } as const;

const EPILOGUE = `
The folder holds real inputs and weights. It is written only once its own script
has shown the finding.

Exits 0 if the folder was written, 1 if the finding did not show, and 2 if there
is nothing to reduce or the step cannot be run.

Examples:
  tensordump reduce --out bug                     the main finding of "check"
  tensordump reduce --against webgpu --out bug    where two providers disagree`;

export function define(command: Command): void {
  command
    .description('Cuts an ONNX model down to the fewest nodes that still show a finding, with a script that runs them.')
    .requiredOption('--out <folder>', 'where the model, its tensors and the script go');
  addStepOptions(command)
    .option('--against <provider>', 'find where this execution provider disagrees with the recorded one')
    .addOption(timeoutOption('take a run as hung after this long (default: 15 if the step never ended, else 600)'))
    .option('--force', "replace an earlier result's files")
    .addHelpText('after', EPILOGUE)
    .action(reduce);
}

/** Says what the dump has in place of a finding. */
function noFinding(dump: Dump, headline: string): TensorDumpError {
  const advice =
    'Record a run in which a node gives a NaN or an Inf, fails, crashes or hangs, or the optimizer changes the result, with ' +
    '"tensordump run --dump-tensor -- COMMAND" or at level watch. To compare two providers, add --against.';
  return new TensorDumpError(
    'NOT_FOUND',
    `${dump.path} has no finding that a smaller model could show.\n${headline}\n${advice}`,
  );
}

/** The first finding among the chosen steps. `check` lists only the first of a kind, so a step may have one unlisted. */
function chooseStep(dump: Dump, options: Options): { step: RecordedStep; finding?: Reducible } {
  const { step, label, of: model, rank, against } = options;
  const choice: StepChoice = { step, label, model, rank };
  const report = checkDump(dump);
  const chosen = recordedSteps(dump, choice);
  for (const finding of reduciblesIn(report)) {
    const { place } = finding;
    const isChosen = ({ task }: RecordedStep) =>
      task.step === place.step && task.model === place.model && task.stream.pid === place.process?.pid;
    if (chosen.some(isChosen)) return { step: findStep(dump, { ...place, label }), finding };
  }
  if (chosen.length === 0 && report.watched > 0 && report.keptSteps === 0)
    throw noFinding(dump, report.findings[0].text);
  const wrong = chosen.find(wentWrong);
  const found = findStep(dump, { ...choice, step: wrong?.task.step ?? step });
  const isNamed = (step ?? label ?? model ?? rank ?? against ?? options.model) !== undefined;
  // A dump with no inner values may hide a finding, which a replay then shows.
  if (isNamed || (wrong && report.holes.length > 0)) return { step: found };
  feedsOf(found);
  throw noFinding(dump, report.findings[0].text);
}

function otherProvider({ session }: RecordedStep, own: InstalledRuntime, provider: string): Setup {
  if (providerOf({ runtime: own, options: sessionOptionsOf(session) }) === provider) {
    throw new TensorDumpError('ARGUMENT', `--against: the step runs on ${provider} already. Name another provider.`);
  }
  return { runtime: findRuntime(session?.runtime, provider), options: sessionOptionsOf(session, provider) };
}

const PHASES = {
  replay: 'running the step again, for the values of its nodes',
  search: 'looking for the fewest nodes that show it',
  confirm: 'running the result',
} as const;

async function reduce(path: string | undefined, options: Options): Promise<void> {
  const { out, force = false } = options;
  using dump = openRecorded(path);
  try {
    const { step, finding } = chooseStep(dump, options);
    const model = findModel(step.session, options.model);
    const runtime = findRuntime(step.session?.runtime);
    const against = options.against === undefined ? undefined : otherProvider(step, runtime, options.against);
    tell(printable(`reducing step ${step.task.step} of ${step.task.name}`));
    for (const note of differences(step, model, runtime)) tell(printable(note));
    const timeoutMs = options.timeout ?? TIMEOUTS_MS[step.ending];
    const plan = { dump, step, finding, model, runtime, against, out, force, timeoutMs };
    const result = await withProgress('Reducing', (onProgress, say) =>
      reduceStep({
        ...plan,
        onProgress,
        onPhase: (phase) => say(PHASES[phase]),
        onNote: (note) => say(printable(note)),
      }),
    );
    printLines(resultLines(result, out, colorsFor('stdout')));
  } catch (error) {
    if (!(error instanceof NotShown)) throw error;
    tell(printable(`cannot confirm a smaller model: ${error.message}`));
    tell('nothing was written');
    process.exitCode = EXIT.finding;
  }
}
