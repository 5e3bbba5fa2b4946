import type { Command } from 'commander';
import { selectsTwo } from '../analyze/diff/open.js';
import type { DiffOptions } from '../analyze/diff/options.js';
import { diffDumps } from '../analyze/diff.js';
import { toJson } from '../json.js';
import { openPaths } from './diff/open.js';
import { addComparisonOptions, addSideOptions } from './diff/options.js';
import { reportLines } from './diff/report-lines.js';
import { PATH_HELP } from './open.js';
import { addFilterOptions, dtypeOption, wholeNumber } from './options.js';
import { colorsFor, EXIT, printLines } from './output.js';
import { withProgress } from './progress.js';

const EPILOGUE = `
A value differs if |a - b| > atol + rtol * |b|. By default both follow the dtype
and the size of each tensor's values. If you give one, the other is 0.

Exits 1 on a difference, on lost or damaged records, on a run that did not
complete and if nothing was compared, 2 on a wrong call or an unreadable input,
and otherwise 0. A tensor with no partner is a difference, except between a run
and a file if the model's outputs were compared.

A folder of runs stands for its newest. Given twice, it stands for its newest
and the one before.

Examples:
  tensordump diff dumps/wasm dumps/cpu
  tensordump diff tensor-dumps reference.safetensors --names layers.csv
  tensordump diff dumps/batch dumps/one-row --align
  tensordump diff tensor-dumps --rank-a 1 --rank-b 0`;

interface DiffFlags extends DiffOptions {
  all?: boolean;
  json?: boolean;
}

export function define(command: Command): void {
  command
    .argument('<a>', PATH_HELP)
    .argument('[b]', 'the reference; leave it out to compare two ranks, steps or processes of A');
  addComparisonOptions(command);
  addFilterOptions(command);
  addSideOptions(command);
  command
    .addOption(dtypeOption())
    .option('--all', 'list every pair, and every name with no partner')
    .option('--max-pairs <n>', 'past this many pairs, keep the worst of each few (default: 10000)', wholeNumber)
    .option('--json', 'print JSON')
    .addHelpText('after', EPILOGUE)
    .action((a: string, b: string | undefined, flags: DiffFlags) => {
      if (b === undefined && !selectsTwo(flags)) {
        command.error(
          "error: missing argument 'b'. Give two paths, or two parts of one, as with --rank-a and --rank-b or --step-a and --step-b.",
        );
      }
      run(a, b ?? a, flags);
    });
}

function run(pathA: string, pathB: string, { all = false, json, ...options }: DiffFlags): void {
  const { a, b, close } = openPaths(pathA, pathB, options);
  try {
    const report = withProgress('Comparing', (onProgress) => diffDumps(a, b, { ...options, onProgress }));
    process.exitCode = report.ok ? EXIT.ok : EXIT.finding;
    printLines(json ? [toJson(report)] : reportLines(report, all, colorsFor('stdout')));
  } finally {
    close();
  }
}
