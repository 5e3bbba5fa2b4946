import { type Command, Option } from 'commander';
import { EXPORT_FORMATS, type ExportOptions, type ExportResult, exportDump } from '../export/export.js';
import { plural } from '../format.js';
import { onInterrupt } from '../interrupts.js';
import { toJson } from '../json.js';
import type { Dump } from '../read/dump.js';
import { printable } from '../text.js';
import { OPTIONAL_PATH_HELP, openPath } from './open.js';
import { addFilterOptions, dtypeOption } from './options.js';
import { printLines, tell } from './output.js';
import { withProgress } from './progress.js';

export function define(command: Command): void {
  command
    .argument('[path]', OPTIONAL_PATH_HELP)
    .addOption(new Option('--format <format>', 'by default, the extension of --out').choices(EXPORT_FORMATS))
    .requiredOption('--out <path>', 'a file, or for npy and parquet a folder')
    .option('--force', 'replace the files of an earlier export');
  addFilterOptions(command)
    .addOption(dtypeOption())
    .option('--json', 'print the outcome as JSON')
    .action(async (path: string | undefined, options: ExportOptions & { json?: boolean }) => {
      using dump = openPath(path, options);
      const result = await interruptible((signal) =>
        withProgress('Exporting', (onProgress) => exportDump(dump, { ...options, signal, onProgress })),
      );
      const summary = `${plural(result.exported, 'tensor')} exported to ${printable(result.out)}`;
      printLines([options.json ? toJson(result) : summary]);
      tellOmissions(dump, result);
    });
}

/** Gives the work time to remove its files, and then lets the signal end the process as it would have. */
async function interruptible<Result>(work: (signal: AbortSignal) => Promise<Result>): Promise<Result> {
  const controller = new AbortController();
  const stopListening = onInterrupt((signal) => controller.abort(signal));
  try {
    return await work(controller.signal);
  } finally {
    stopListening();
    if (controller.signal.aborted) process.kill(process.pid, controller.signal.reason);
  }
}

function isDamaged(dump: Dump): boolean {
  for (const { highlights } of dump.kind === 'run' ? dump.reader().batches() : [])
    if (highlights.some(({ event }) => event.kind === 'hole' && event.cause === 'damaged')) return true;
  return false;
}

function tellOmissions(dump: Dump, { notStored, notStoredNames }: ExportResult): void {
  if (notStored > 0) {
    const names = printable(notStoredNames.join(', '));
    tell(`left out ${plural(notStored, 'tensor')} with statistics but no stored values, such as ${names}`);
  }
  if (isDamaged(dump)) tell('the dump is damaged, so tensors may be missing; "tensordump check" says where');
  const { dropped, overwritten } = dump.summary();
  if (dropped + overwritten > 0)
    tell(`the dump itself lacks ${plural(dropped + overwritten, 'tensor')}; "tensordump check" says why`);
}
