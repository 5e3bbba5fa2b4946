import { existsSync, readFileSync, rmSync } from 'node:fs';
import { resolve } from 'node:path';
import type { Command } from 'commander';
import { TensorDumpCollector } from '../../record/collector.js';
import { SUPERVISOR_VARIABLE } from '../../record/environment.js';
import { DEFAULTS, type RunOptions, variableOf } from '../../record/options.js';
import { newRunId, newStreamName, stopFileOf } from '../../record/placement.js';
import type { StopRequest } from '../../record/stop.js';
import type { Ending } from '../../record/stream.js';
import { nodeOptionsWithPreload } from '../../runtimes/node-options.js';
import { printable } from '../../text.js';
import { tell } from '../output.js';
import { addFlags, type Flags } from './flags.js';
import { type Exit, exitLike, Supervised } from './supervise.js';

const TIMED_OUT = 124;
const STOP_POLL_MS = 20;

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
    .action((argv: string[]) => run(argv, flags()));
}

interface Outcome {
  /** For the dump. */
  readonly ending: Ending;
  /** For the wrapper. */
  readonly exit: Exit;
}

async function run(argv: readonly string[], { options, variables }: Flags): Promise<void> {
  const supervisor = newStreamName();
  const env = { ...process.env, ...variables, [SUPERVISOR_VARIABLE]: supervisor };
  if (options.level === 'off') return exitLike((await execute(argv, env, options)).exit);

  // The wrapper has a stream of its own, with no tensors, which says whether the run is going on and how it ended.
  const { dir = DEFAULTS.dir, runId = newRunId(), keepLastBytes, stallTimeoutMs } = options;
  const own = new TensorDumpCollector(
    { dir, runId, keepLastBytes, stallTimeoutMs, bufferBytes: 1 },
    { supervisor, isSupervisor: true },
  );
  Object.assign(env, {
    [variableOf('dir')]: resolve(dir),
    [variableOf('runId')]: runId,
    NODE_OPTIONS: nodeOptionsWithPreload(),
  });

  const outcome = execute(argv, env, options, stopFileOf(own.path, supervisor));
  // Loaded while the command starts, which costs the run no time.
  const { closeRun }: typeof import('./closing.js') = require('./closing.js');
  const { ending, exit } = await outcome;
  await closeRun(own, supervisor, ending);
  exitLike(exit);
}

function readStopRequest(file: string): StopRequest | undefined {
  try {
    return existsSync(file) ? JSON.parse(readFileSync(file, 'utf8')) : undefined;
  } catch {
    // It is still being written.
    return undefined;
  }
}

async function execute(
  argv: readonly string[],
  env: NodeJS.ProcessEnv,
  options: RunOptions,
  stopFile = '',
): Promise<Outcome> {
  const command = new Supervised(argv, env, `${SUPERVISOR_VARIABLE}=${env[SUPERVISOR_VARIABLE]}`);
  const { timeoutMs, exitOnNan, exitAfterStep } = options;
  let timedOut = false;
  let stop: StopRequest | undefined;
  const onTimeout = (): void => {
    timedOut = stop === undefined;
    command.end();
  };
  const lookForStop = (): void => {
    if (stop || timedOut || !(exitOnNan || exitAfterStep !== undefined)) return;
    stop = readStopRequest(stopFile);
    if (stop) command.end();
  };
  const timers = [
    timeoutMs && setTimeout(onTimeout, timeoutMs),
    setInterval(lookForStop, exitOnNan || exitAfterStep !== undefined ? STOP_POLL_MS : 2 ** 30),
  ];

  try {
    const exit = await command.exit;
    lookForStop();
    if (stop) {
      rmSync(stopFile, { force: true });
      return { ending: stop, exit: { code: stop.code, signal: null } };
    }
    const status = exit.signal ? 'killed' : exit.code === 0 && !timedOut ? 'complete' : 'aborted';
    if (timedOut) {
      return {
        ending: { status, reason: `timed out after ${(timeoutMs ?? 0) / 1000} s` },
        exit: { code: TIMED_OUT, signal: null },
      };
    }
    return { ending: { status, reason: exit.signal ?? (exit.code ? `exit code ${exit.code}` : undefined) }, exit };
  } catch (error) {
    const isMissing = (error as NodeJS.ErrnoException).code === 'ENOENT';
    tell(`cannot run ${printable(argv[0])}: ${isMissing ? 'no such command' : (error as NodeJS.ErrnoException).code}`);
    return {
      ending: { status: 'aborted', reason: 'the command could not be started' },
      exit: { code: isMissing ? 127 : 126, signal: null },
    };
  } finally {
    for (const timer of timers) clearTimeout(timer);
  }
}
