import { existsSync, realpathSync, statSync } from 'node:fs';
import { createInterface } from 'node:readline';
import { isatty } from 'node:tty';
import type { Command } from 'commander';
import { messageOf, TensorDumpError } from '../errors.js';
import { formatBytes, plural } from '../format.js';
import { printable } from '../text.js';
import { type RunFiles, removeRun, runAt, runsIn } from './clean/runs.js';
import { defaultDir } from './open.js';
import { wholeNumber } from './options.js';
import { colorsFor, EXIT, printLines, tell } from './output.js';
import { type Column, table } from './table.js';

interface Options {
  keep: number;
  dryRun?: boolean;
  yes?: boolean;
}

const COLUMNS: readonly Column[] = [{ title: '' }, { title: '', align: 'right' }, { title: '' }];

export function define(command: Command): void {
  command
    .description(
      "Lists old runs and removes them. It leaves a run that is going on, and any file that is not a dump's.",
    )
    .argument('[dir]', 'a folder of runs, or one run (default: tensor-dumps, or $TENSORDUMP_DIR)')
    .option('--keep <n>', 'keep the newest n runs that have ended', wholeNumber, 0)
    .option('--dry-run', 'only show what would be removed')
    .option('-y, --yes', 'do not ask first, as it does on a terminal')
    .action(clean);
}

const amountOf = (runs: readonly RunFiles[]): string =>
  `${plural(runs.length, 'run')} (${formatBytes(runs.reduce((total, { bytes }) => total + bytes, 0))})`;

function isConfirmed(question: string): Promise<boolean> {
  const prompt = createInterface({ input: process.stdin, output: process.stderr });
  return new Promise((resolve) => {
    prompt.on('close', () => resolve(false));
    prompt.question(`${question} [y/N] `, (answer) => {
      resolve(/^y(es)?$/i.test(answer.trim()));
      prompt.close();
    });
  });
}

function findRuns(given: string | undefined): RunFiles[] {
  const dir = given ?? defaultDir();
  if (given === undefined && !existsSync(dir)) return [];
  if (!statSync(dir, { throwIfNoEntry: false })?.isDirectory()) {
    throw new TensorDumpError('NOT_FOUND', `there is no folder at ${dir}`);
  }
  return runsIn(dir, (folder, cause) => tell(printable(`${folder} is left as it is: ${cause}`)));
}

/** The run that was removed, if any. */
function remove({ folder }: RunFiles): RunFiles[] {
  try {
    // Looked at again, since a process may have joined the run while the question was open.
    const run = runAt(realpathSync(folder));
    if (run?.isRunning) tell(printable(`${folder} is left, as it is running again`));
    if (!run || run.isRunning) return [];
    if (!removeRun(run)) tell(printable(`the folder ${folder} stays, as it holds files that are not the dump's`));
    return [run];
  } catch (error) {
    tell(printable(`cannot remove ${folder}: ${messageOf(error)}`));
    process.exitCode = EXIT.wrong;
    return [];
  }
}

async function clean(dir: string | undefined, { keep, dryRun, yes }: Options): Promise<void> {
  const runs = findRuns(dir);
  const ended = runs.filter(({ isRunning }) => !isRunning);
  const old = ended.slice(0, Math.max(0, ended.length - keep));
  const rows = (fate: string, those: readonly RunFiles[]) =>
    those.map(({ bytes, folder }) => [fate, formatBytes(bytes), printable(folder)]);
  const running = runs.filter(({ isRunning }) => isRunning);
  const plan = [...rows('remove', old), ...rows('keep', ended.slice(old.length)), ...rows('running', running)];
  printLines(table(COLUMNS, plan, colorsFor('stdout')));

  if (old.length === 0) return printLines([`nothing to remove in ${printable(dir ?? defaultDir())}`]);
  if (dryRun) return printLines([`would remove ${amountOf(old)}`]);
  const asks = !yes && [0, 1, 2].every(isatty);
  if (asks && !(await isConfirmed(`Remove ${amountOf(old)}?`))) return printLines(['removed nothing']);
  printLines([`removed ${amountOf(old.flatMap(remove))}`]);
}
