import { resolve } from 'node:path';
import { type Command, Option } from 'commander';
import { checkDump } from '../analyze/check.js';
import type { Dump } from '../read/dump.js';
import { inputsNeededBy } from '../replay/feeds.js';
import { findModel } from '../replay/model-file.js';
import { findStep, type RecordedStep, recordedSteps, stepOfFinding } from '../replay/recorded-step.js';
import { type ReplayResult, replayStep } from '../replay/replay.js';
import { findRuntime } from '../replay/runtime.js';
import { printable } from '../text.js';
import { defaultDir } from './open.js';
import { EXIT, tell } from './output.js';
import { withProgress } from './progress.js';
import { closeRun } from './run/closing.js';
import { addStepOptions, differences, openRecorded, type StepOptions, timeoutOption } from './step-options.js';

interface Options extends StepOptions {
  provider?: string;
  precision?: 'float16';
  timeout: number;
  dir?: string;
}

const EPILOGUE = `
Exits 0 if the step ran to its end, 1 if it failed or crashed, 124 if it hung,
and 2 if it could not be run.

Examples:
  tensordump replay                        name the node that crashes or hangs
  tensordump replay --model mended.onnx    try another model on the same inputs
  tensordump replay --precision float16    find the nodes to keep in float32`;

export function define(command: Command): void {
  addStepOptions(command)
    .description('Runs a recorded step of ONNX Runtime again from its inputs, in a child process, into a new run.')
    .option('--provider <name>', 'run on this execution provider, such as cpu, cuda, webgpu or wasm')
    .addOption(new Option('--precision <type>', 'compute as a device of this type would').choices(['float16']))
    .addOption(timeoutOption('take the model or a node as hung after this long').default(60_000, '60'))
    .option('--dir <folder>', 'where the new run goes (default: tensor-dumps, or $TENSORDUMP_DIR)')
    .addHelpText('after', EPILOGUE)
    .action(replay);
}

/** Tells which steps have the inputs that a model takes. */
function feedsModel(file: string): (step: RecordedStep) => boolean {
  let needed: string[] | undefined;
  return ({ inputs }) => {
    needed ??= inputsNeededBy(findModel(undefined, file).parsed?.graph);
    return needed.every((name) => inputs.some((input) => input.name === name));
  };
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

function exitStatus({ outcome, ending }: ReplayResult): number {
  if (outcome.kind === 'hang') return EXIT.timedOut;
  return ending.status === 'complete' ? EXIT.ok : EXIT.finding;
}

/** `isFaithful` is true if the step ran as it did in the program. */
function notRecurred({ ending }: RecordedStep, isFaithful: boolean): string {
  const fault = ending === 'failed' ? 'error' : 'crash or hang';
  const cause = '. The cause may lie outside the model: a signal, a lack of memory, or other work of the process';
  return `the ${fault} did not recur: this time the step ran to its end${isFaithful ? cause : ''}`;
}

async function replay(path: string | undefined, options: Options): Promise<void> {
  const { provider, precision, timeout: timeoutMs } = options;
  using dump = openRecorded(path);
  const step = chooseStep(dump, options);
  const model = findModel(step.session, options.model);
  const runtime = findRuntime(step.session?.runtime, provider);
  const notes = differences(step, model, runtime, provider);
  const plan = {
    step,
    model,
    runtime,
    provider,
    precision,
    timeoutMs,
    notes,
    dir: resolve(options.dir ?? defaultDir()),
  };
  const result = await withProgress('Replaying', (progress) =>
    replayStep({
      ...plan,
      onProgress: ({ done, total }) => done !== undefined && progress?.(done, total),
      onRetry: ({ reason }) => tell(`the model did not come to its end (${reason}). Running it node by node`),
    }),
  );
  if (result.outcome.kind === 'crash' && result.outcome.output) {
    for (const line of result.outcome.output.split('\n')) tell(printable(`the runtime said: ${line}`));
  }
  if (step.ending !== 'ended' && result.ending.status === 'complete')
    result.collector.note(notRecurred(step, notes.length === 0 && !precision));
  await closeRun(result.collector, result.supervisor, result.ending);
  process.exitCode = exitStatus(result);
}
