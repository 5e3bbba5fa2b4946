import type { Disagreement } from '../replayed.js';
import { printable, shellWord } from '../text.js';
import { nearbyPath } from './finding.js';

/** Where no search for a fusion is possible, a faulty one has the cause `unknown`. */
export const mayBeOptimizer = ({ cause }: Disagreement): boolean => cause === 'optimizer' || cause === 'unknown';

type CommandFlags = Readonly<Record<string, string | number | false | null | undefined>>;

/** A call of a command on a dump, to paste into a shell. */
export function stepCommand(command: 'replay' | 'reduce', path: string, options: CommandFlags): string {
  const flags = Object.entries(options).flatMap(([name, value]) =>
    (value ?? false) === false ? [] : [`--${name}`, shellWord(String(value))],
  );
  return printable(['tensordump', command, shellWord(nearbyPath(path) || '.'), ...flags].join(' '));
}

export const reduceCommand = (path: string, options: CommandFlags = {}): string =>
  stepCommand('reduce', path, { ...options, out: 'reduced' });

/** How the commands print a finding's `command`. */
export const commandLine = (command: string): string => `For the smallest model that shows it: ${command}`;
