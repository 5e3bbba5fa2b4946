import { readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { CheckReport } from '../../analyze/check/report.js';
import { checkDump } from '../../analyze/check.js';
import { nearbyPath, remarksOf, whereabouts } from '../../analyze/finding.js';
import { commandLine } from '../../analyze/reduce-command.js';
import { messageOf } from '../../errors.js';
import { formatBytes, plural } from '../../format.js';
import { supervisedStreams } from '../../read/run/discover.js';
import type { TensorDumpCollector } from '../../record/collector.js';
import type { Ending } from '../../record/sink.js';
import { nothingCaptured } from '../../runtimes/closing-line.js';
import { printable, shellWord } from '../../text.js';
import { colorsFor, tell } from '../output.js';

const LISTED = 5;

/** Stores how the command ended, and reports. Never throws. */
export async function closeRun(own: TensorDumpCollector, supervisor: string, ending: Ending): Promise<void> {
  let unsynced = false;
  try {
    // The command has already waited for a disk that failed, and the wrapper does not wait for it again.
    unsynced = supervisedStreams(own.path, supervisor).some(({ status }) => status === 'failed');
  } catch {
    // The run's folder is out of reach. Finalize finds that too, and gives the cause.
  }

  const { error, stalled } = await own.finalize({ ...ending, unsynced });
  try {
    // Reading has no deadline either.
    if (stalled) throw new Error(error);
    if (supervisedStreams(own.path, supervisor).some(({ status }) => status === 'running'))
      tell('a process that the command started is still recording, so this covers only what it has done so far');
    for (const line of closingLines(checkDump(own.path))) tell(line);
  } catch (unreadable) {
    tell(printable(`there is no dump to report on: ${error ?? messageOf(unreadable)}`));
  }
}

function bytesBelow(folder: string): number {
  const names = readdirSync(folder, { recursive: true, encoding: 'utf8' });
  const entries = names.map((name) => statSync(join(folder, name), { throwIfNoEntry: false }));
  return entries.reduce((total, entry) => total + (entry?.isFile() ? entry.size : 0), 0);
}

const asTyped = (path: string): string => shellWord(nearbyPath(path));

export function closingLines(report: CheckReport): string[] {
  const { path, recorded, dropped, holes, notes, unfinished, watched } = report;
  const colors = colorsFor('stderr');
  const lines: string[] = [];
  if (recorded + dropped + watched === 0) {
    lines.push(nothingCaptured([...holes.map(({ reason }) => reason), ...notes]));
  } else {
    const looked = watched > 0 ? `watched ${plural(watched, 'step')}, and ` : '';
    lines.push(
      `${looked}recorded ${plural(recorded, 'tensor')} in ${asTyped(path)} (${formatBytes(bytesBelow(path))})`,
    );
    const losses = holes.filter(({ cause }) => cause !== 'filtered').slice(0, LISTED);
    for (const { cause, count, reason } of losses)
      lines.push(`${cause}${count ? ` ${plural(count, 'tensor')}` : ''}: ${reason}`);
    lines.push(...notes.slice(0, LISTED));
  }
  // The findings name only the newest.
  if (unfinished.length > 1) {
    const tasks = unfinished
      .slice(-LISTED)
      .map((task) => task.name + whereabouts(task, report.processes) + (task.label ? ` (${task.label})` : ''));
    lines.push(`unfinished: ${tasks.join(', ')}`);
  }

  const hasDetails =
    !report.ok || report.findings.some(({ topic, severity }) => severity !== 'fine' && topic !== 'verdict');
  const worthSaying = report.findings.filter(
    ({ topic }) => topic !== 'dropped' && (topic !== 'verdict' || recorded + watched > 0),
  );
  return [
    ...lines.map(printable),
    ...worthSaying.flatMap((found) => [
      found.severity === 'error' ? colors.red(found.text) : found.text,
      ...remarksOf(found).map((remark) => `  ${remark}`),
      ...(found.command ? [`  ${commandLine(found.command)}`] : []),
    ]),
    ...(recorded + unfinished.length > 0
      ? [printable(`next: tensordump ${hasDetails ? 'check' : 'ls'} ${asTyped(path)}`)]
      : []),
  ];
}
