import type { Command } from 'commander';
import { type CheckOptions, checkDump } from '../analyze/check.js';
import { toJson } from '../json.js';
import { reportLines } from './check/report-lines.js';
import { OPTIONAL_PATH_HELP, openPath } from './open.js';
import { dtypeOption, filterOption } from './options.js';
import { colorsFor, EXIT, printLines } from './output.js';
import { withProgress } from './progress.js';

const EPILOGUE = `
Exits 1 on a NaN, on dropped or damaged records, on a run that did not complete
and on an empty dump, 2 on a wrong call or an unreadable input, and otherwise 0.`;

export function define(command: Command): void {
  command
    .argument('[path]', OPTIONAL_PATH_HELP)
    .option('--verify', 'read all values too, and test every checksum')
    .addOption(filterOption('label'))
    .addOption(dtypeOption())
    .option('--json', 'print JSON')
    .addHelpText('after', EPILOGUE)
    .action((path: string | undefined, { dtype, verify, label, json }: CheckOptions & { json?: boolean }) => {
      using dump = openPath(path, { dtype });
      const report = withProgress('Checking', (onProgress) => checkDump(dump, { dtype, verify, label, onProgress }));
      process.exitCode = report.ok ? EXIT.ok : EXIT.finding;
      printLines(json ? [toJson(report)] : reportLines(report, colorsFor('stdout')));
    });
}
