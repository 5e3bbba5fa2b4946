import type { Disagreement } from '../replayed.js';
import { printable, shellWord } from '../text.js';
import { nearbyPath } from './finding.js';

/** Where no search for a fusion is possible, a faulty one has the cause `unknown`. */
export const mayBeOptimizer = ({ cause }: Disagreement): boolean => cause === 'optimizer' || cause === 'unknown';

/** A call of `reduce` on a dump, to paste into a shell. */
export function reduceCommand(
  path: string,
  options: Readonly<Record<string, string | number | false | null | undefined>> = {},
): string {
  const flags = Object.entries(options).flatMap(([name, value]) =>
    (value ?? false) === false ? [] : [`--${name}`, shellWord(String(value))],
  );
  return printable(['tensordump reduce', shellWord(nearbyPath(path) || '.'), ...flags, '--out reduced'].join(' '));
}

/** How the commands print a finding's `command`. */
export const commandLine = (command: string): string => `For the smallest model that shows it: ${command}`;
