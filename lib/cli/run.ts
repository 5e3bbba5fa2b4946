import { resolve } from 'node:path';
import type { Command } from 'commander';
import { TensorDumpCollector } from '../record/collector.js';
import { DEFAULTS } from '../record/defaults.js';
import { dropRunVariables, runVariables, SUPERVISOR_VARIABLE } from '../record/environment.js';
import { variableOf } from '../record/options.js';
import { newRunId, newStreamName } from '../record/placement.js';
import { nodeOptionsWithPreload } from '../runtimes/node-options.js';
import { inheritedDescriptors } from './run/descriptors.js';
import { addFlags, type Flags } from './run/flags.js';
import { exitLike, supervise } from './run/supervise.js';

const EPILOGUE = `
Each flag has a variable, such as TENSORDUMP_MAX_BYTES (the level is TENSORDUMP_LEVEL),
which also sets "node --import tensordump/register".

Examples:
  tensordump run --dump-tensor -- node app.js
  tensordump run --dump-tensor=stats --exit-on-nan -- npm start
  tensordump run --keep-last 2GB --timeout 600 -- node train.js`;

export function define(command: Command): void {
  const flags = addFlags(command);
  command
    .description(
      "Runs a command and records the tensors of every Node.js process in it. The command's streams and exit status stay its own.",
    )
    .usage('[options] -- COMMAND...')
    .argument('<command...>')
    .passThroughOptions()
    .addHelpText('after', EPILOGUE)
    .action((argv: string[]) => run(argv, flags));
}

async function run(argv: readonly string[], readFlags: () => Flags): Promise<void> {
  const stdio = inheritedDescriptors();
  // A run inside another is a run of its own. All that it takes from the outer one is the folder that runs go in.
  const { [SUPERVISOR_VARIABLE]: outerSupervisor, [variableOf('dir')]: outerDir } = process.env;
  const outerRunId = dropRunVariables()[variableOf('runId')];
  const { options, variables } = readFlags();
  const { dir = DEFAULTS.dir, runId = newRunId(), keepLastBytes, stallTimeoutMs, timeoutMs } = options;
  const { [variableOf('dir')]: _relativeDir, ...settings } = variables;
  if (options.level === 'off') {
    const env = { ...process.env, ...variables, ...runVariables(settings) };
    return exitLike((await supervise({ argv, env, stdio, timeoutMs })).exit);
  }

  // Loading the reader sets up process.stderr, which opens a descriptor and makes a pipe non-blocking. So it comes after
  // the inherited descriptors are listed, and before the spawn, which makes the standard streams blocking again.
  const { closeRun } = await import('./run/closing.js');

  // The wrapper has a stream of its own, with no tensors, which says whether the run is going on and how it ended.
  const supervisor = newStreamName();
  const own = new TensorDumpCollector(
    { dir, runId, keepLastBytes, stallTimeoutMs, bufferBytes: 1 },
    { supervisor, isSupervisor: true },
  );
  if (outerRunId) {
    const outer = new TensorDumpCollector(
      { dir: outerDir, runId: outerRunId, bufferBytes: 1 },
      { supervisor: outerSupervisor },
    );
    outer.note(`a run inside this one has a dump of its own, in ${own.path}`);
    outer.finalizeSync();
  }
  const env = {
    ...process.env,
    ...runVariables({ ...settings, [variableOf('runId')]: runId }),
    [variableOf('dir')]: resolve(dir),
    [SUPERVISOR_VARIABLE]: supervisor,
    NODE_OPTIONS: nodeOptionsWithPreload(),
  };

  const { ending, exit, neverStarted } = await supervise({ argv, env, stdio, timeoutMs });
  await (neverStarted ? own.finalize(ending) : closeRun(own, supervisor, ending));
  exitLike(exit);
}
