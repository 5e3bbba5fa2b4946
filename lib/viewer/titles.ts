import { resolve, sep } from 'node:path';
import { type DiffOptions, ONE_SIDED } from '../analyze/diff/options.js';

/** What the header calls each dump: as much of its path as tells it from the other, and the part that was chosen. */
export function titlesOf(paths: readonly string[], areRuns: boolean, options: DiffOptions = {}): string[] {
  const parts = paths.map((path) => resolve(path).split(sep).reverse());
  const shared = parts[0].findIndex((part, i) => part !== parts.at(-1)?.[i]);
  // A run's own name is a time, and the folder above it is the user's word for it.
  const isNamedAbove = areRuns && shared === 0 && parts[0][1] !== parts[1][1];
  return parts.map((own, i) => {
    const chosen = ONE_SIDED.flatMap((key) => {
      const value = options[`${key}${i === 0 ? 'A' : 'B'}`];
      return value === undefined ? [] : `${key} ${value}`;
    });
    const tail = own.slice(0, isNamedAbove ? 2 : Math.max(0, shared) + 1);
    return [tail.reverse().join(sep), ...chosen].join(', ');
  });
}
