import { once } from 'node:events';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { selectsTwo } from '../analyze/diff/open.js';
import type { DiffOptions } from '../analyze/diff/options.js';
import { plural } from '../format.js';
import { printable } from '../text.js';
import { Follower } from '../viewer/follow.js';
import { ensureReplaceable, writeReport } from '../viewer/report.js';
import { serve } from '../viewer/server.js';
import { DumpSnapshot, type Subject } from '../viewer/snapshot.js';
import { reportLines as checkLines } from './check/report-lines.js';
import { openPaths } from './diff/open.js';
import { addComparisonOptions, addSideOptions } from './diff/options.js';
import { reportLines as diffLines } from './diff/report-lines.js';
import { defaultDir, OPTIONAL_PATH_HELP, openPath } from './open.js';
import { dtypeOption, portOption } from './options.js';
import { PLAIN, printLines, tell } from './output.js';
import { withProgress } from './progress.js';

const EPILOGUE = `
The page is served to this machine alone, until Ctrl-C. Its address holds a
token, without which nothing is shown. To look at a dump on another machine:
  ssh -t -L 8080:127.0.0.1:8080 HOST tensordump view --port 8080 --no-open`;

interface ViewFlags extends DiffOptions {
  port?: number;
  open: boolean;
  html?: string;
}

function fileName(text: string): string {
  if (text === '' || text.endsWith('/')) throw new InvalidArgumentError('Expected a file, such as report.html.');
  return text;
}

export function define(command: Command): void {
  command
    .argument('[path]', OPTIONAL_PATH_HELP)
    .argument('[other]', 'a reference to compare it with')
    .addOption(portOption())
    .option('--no-open', 'do not start a browser')
    .addOption(
      new Option('--html <file>', 'write one self-contained report, and exit').argParser(fileName).conflicts('port'),
    );
  addSideOptions(addComparisonOptions(command))
    .addOption(dtypeOption())
    .addHelpText('after', EPILOGUE)
    .action((path: string | undefined, other: string | undefined, flags: ViewFlags) => {
      const needless = Object.keys(flags).find((key) => !['port', 'open', 'html', 'dtype'].includes(key));
      if (other !== undefined || selectsTwo(flags))
        return view(path ?? defaultDir(), other ?? path ?? defaultDir(), flags);
      const flag = command.options.find((option) => option.attributeName() === needless)?.long;
      if (flag)
        command.error(
          `error: ${flag} needs a second dump to compare with, or two parts of one, as with --rank-a and --rank-b`,
        );
      return view(path, undefined, flags);
    });
}

/** With every unpaired name. The pairs are in the page's table. */
const transcribe: Subject['transcribe'] = (check, diff) =>
  [...(diff ? [[...diffLines(diff, true, PLAIN)]] : []), checkLines(check, PLAIN)].map((lines) => lines.join('\n'));

async function view(path: string | undefined, other: string | undefined, flags: ViewFlags): Promise<void> {
  const { port = 0, open, html, ...comparison } = flags;
  if (html !== undefined) ensureReplaceable(html);
  const { a, b } =
    path !== undefined && other !== undefined
      ? openPaths(path, other, flags)
      : { a: openPath(path, flags), b: undefined };
  const subject = { a, b, comparison, transcribe };
  const read = () => withProgress('Reading', (onProgress) => new DumpSnapshot(subject, { onProgress }));

  if (html !== undefined) {
    const { tensors } = await writeReport(read(), html);
    const withValues = Object.values(tensors).filter(({ plane }) => plane).length;
    return tell(`wrote ${printable(html)}, with values from ${plural(withValues, 'tensor')}`);
  }
  const follower = new Follower(subject, [path ?? defaultDir(), other], read);
  // Damage in a run is a finding, so a run is read while the browser starts. Files and comparisons may yet be refused.
  if (a.kind !== 'run' || subject.b) follower.latest();
  const { url, ticketUrl, close } = await serve(follower, port);
  printLines([url]);
  tell('serving this address until Ctrl-C');
  if (open) await startBrowser(ticketUrl).catch(() => tell('no browser could be started: open the address in one'));
  try {
    follower.latest();
  } catch (error) {
    close();
    throw error;
  }
}

async function startBrowser(url: string): Promise<void> {
  const { default: open } = await import('open');
  await once(await open(url), 'spawn');
}
