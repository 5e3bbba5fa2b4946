// What a test's failure says of its dump.
import { checkDump } from '../analyze/check.js';
import { remarksOf } from '../analyze/finding.js';
import { messageOf } from '../errors.js';
import type { Summary } from '../record/stream.js';
import { printable } from '../text.js';

function findingsOf({ path }: Summary): string[] {
  try {
    const report = checkDump(path);
    // That the run was aborted is no news here, unless it was inside a task.
    const news = report.findings.filter(({ topic }) => topic !== 'ending' || report.unfinished.length > 0);
    return news.flatMap((found) => [found.text, ...remarksOf(found).map((remark) => `  ${remark}`)]);
  } catch (error) {
    return [`The dump could not be read: ${printable(messageOf(error))}`];
  }
}

export function describeDump(summary: Summary): string {
  const fault = summary.error === undefined ? [] : [`The dump is not whole: ${printable(summary.error)}`];
  const lines = [...findingsOf(summary), ...fault, `The dump is in ${printable(summary.path)}`];
  return lines.map((line) => `tensordump: ${line}`).join('\n');
}

export function splitStack(stack: string): { head: string; frames: string } {
  const at = stack.search(/\n +at |$/);
  return { head: stack.slice(0, at), frames: stack.slice(at) };
}

interface Reported {
  message?: unknown;
  stack?: unknown;
}

/** An error's message and stack with a remark added. Some reporters print the one, and some the other. */
export function withRemark({ message, stack }: Reported, remark: string): { message: string; stack?: string } {
  const added = (text: string) => `${text.trimEnd()}\n\n${remark}\n`;
  if (typeof stack !== 'string') return { message: added(String(message ?? '')) };
  const { head, frames } = splitStack(stack);
  return { message: added(String(message ?? '')), stack: added(head) + frames };
}
