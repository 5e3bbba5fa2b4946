import { resolve } from 'node:path';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { checkDump } from '../analyze/check.js';
import type { Dump } from '../read/dump.js';
import { OPTIONS } from '../record/options.js';
import { inputsNeededBy } from '../replay/feeds.js';
import { type FoundModel, findModel } from '../replay/model-file.js';
import { findStep, type RecordedStep, recordedSteps, stepOfFinding } from '../replay/recorded-step.js';
import { type Replay, replayStep } from '../replay/replay.js';
import { findRuntime, type InstalledRuntime } from '../replay/runtime.js';
import { printable } from '../text.js';
import { defaultDir, openPath } from './open.js';
import { wholeNumber } from './options.js';
import { EXIT, tell } from './output.js';
import { withProgress } from './progress.js';
import { closeRun } from './run/closing.js';

interface Options {
  step?: number;
  label?: string;
  of?: string;
  rank?: number;
  model?: string;
  provider?: string;
  precision?: 'float16';
  timeout: number;
  dir?: string;
}

/** As `run` has it. */
const TIMED_OUT = 124;

const EPILOGUE = `
Exits 0 if the step ran to its end, 1 if it failed or crashed, 124 if it hung,
and 2 if it could not be run.

Examples:
  tensordump replay                        name the node that crashes or hangs
  tensordump replay --model mended.onnx    try another model on the same inputs
  tensordump replay --precision float16    find the nodes to keep in float32`;

/** Seconds, as milliseconds. */
function timeout(text: string): number {
  const { type } = OPTIONS.timeoutMs;
  const milliseconds = type.parse(text);
  if (!type.accepts(milliseconds)) throw new InvalidArgumentError('Expected seconds above 0, such as 30 or 0.5.');
  return milliseconds as number;
}

export function define(command: Command): void {
  command
    .description('Runs a recorded step of ONNX Runtime again from its inputs, in a child process, into a new run.')
    .argument('[path]', 'a run, or a folder of runs (default: tensor-dumps, or $TENSORDUMP_DIR)')
    .option('--step <n>', "this step (default: that of the dump's main finding, or else the first)", wholeNumber)
    .option('--label <text>', 'a step that was begun inside withLabel with this text')
    .option('--of <name>', 'a step of the model with this name in the dump')
    .option('--rank <n>', 'a step of this rank of a job', wholeNumber)
    .option('--model <file>', 'run this .onnx file (default: the recorded one)')
    .option('--provider <name>', 'run on this execution provider, such as cpu, cuda, webgpu or wasm')
    .addOption(new Option('--precision <type>', 'compute as a device of this type would').choices(['float16']))
    .addOption(
      new Option('--timeout <seconds>', 'take the model or a node as hung after this long')
        .argParser(timeout)
        .default(60_000, '60'),
    )
    .option('--dir <folder>', 'where the new run goes (default: tensor-dumps, or $TENSORDUMP_DIR)')
    .addHelpText('after', EPILOGUE)
    .action(replay);
}

/** Tells which steps have the inputs that a model takes. */
function feedsModel(file: string): (step: RecordedStep) => boolean {
  const { graph } = findModel(undefined, file);
  const needed = graph ? inputsNeededBy(graph) : [];
  return ({ inputs }) => needed.every((name) => inputs.some((input) => input.name === name));
}

function chooseStep(dump: Dump, { step, label, of: model, rank, model: file }: Options): RecordedStep {
  const isNamed = (step ?? label ?? model ?? rank) !== undefined;
  const finding = isNamed || dump.kind !== 'run' ? undefined : stepOfFinding(checkDump(dump));
  const hasFinding = finding !== undefined && recordedSteps(dump, finding).length > 0;
  const found = findStep(
    dump,
    hasFinding ? finding : { step, label, model, rank },
    file === undefined ? undefined : feedsModel(file),
  );
  const why = isNamed ? '' : hasFinding ? ", where the dump's main finding is" : ', the first, as none has a finding';
  tell(printable(`replaying step ${found.task.step} of ${found.task.name}${why}`));
  if (found.others.length > 0) tell(printable(`${found.others.join(', ')} also ran in that step: choose with --of`));
  return found;
}

/** How the replay differs from what was recorded. */
function differences(
  { session }: RecordedStep,
  model: FoundModel,
  runtime: InstalledRuntime,
  options: Options,
): string[] {
  const [now, then] = [runtime, session?.runtime].map((each) => `${each?.name} ${each?.version}`);
  const omitted = Array.isArray(session?.omitted) ? session.omitted : [];
  return [
    model.match === 'other' && `the model is ${model.path}, which is not the recorded one`,
    model.match === 'unknown' && `the model is ${model.path}. The dump cannot tell whether it is the recorded one`,
    session?.runtime?.version && now !== then && `it ran on ${now}, and the step was recorded on ${then}`,
    options.provider && `it ran on the provider ${options.provider}`,
    omitted.length > 0 && `these options of the recorded session were not applied: ${omitted.join(', ')}`,
  ].filter((text) => typeof text === 'string');
}

function exitStatus({ outcome, ending }: Replay): number {
  if (outcome.kind === 'hang') return TIMED_OUT;
  return ending.status === 'complete' ? EXIT.ok : EXIT.finding;
}

async function replay(path: string | undefined, options: Options): Promise<void> {
  const { provider, precision, timeout: timeoutMs } = options;
  const dump = openPath(path);
  try {
    const step = chooseStep(dump, options);
    const model = findModel(step.session, options.model);
    const runtime = findRuntime(step.session?.runtime, provider);
    const notes = differences(step, model, runtime, options);
    const result = await withProgress('Replaying', (progress) =>
      replayStep({
        ...{ step, model, runtime, provider, precision, timeoutMs, notes, dir: resolve(options.dir ?? defaultDir()) },
        onProgress: ({ done, total }) => done !== undefined && progress?.(done, total),
        onRetry: ({ reason }) => tell(`the model did not come to its end (${reason}). Running it node by node`),
      }),
    );
    if (result.outcome.kind === 'crash' && result.outcome.output) {
      for (const line of result.outcome.output.split('\n')) tell(printable(`the runtime said: ${line}`));
    }
    await closeRun(result.collector, result.supervisor, result.ending);
    process.exitCode = exitStatus(result);
  } finally {
    dump.close();
  }
}
