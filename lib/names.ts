// The names of tensors: matching them with globs, and the suffixes that a replay adds.
import wildcardMatch from 'wildcard-match';

/** A test for names that match any of the globs. `*` matches any characters, `/` and `.` too, and `?` matches one. */
export function globMatcher(globs: string | readonly string[]): (name: string) => boolean {
  const patterns = [globs].flat();
  if (patterns.length === 0) return () => false;
  const matches = wildcardMatch(patterns, { separator: false, flags: 's' });
  return (name) => patterns.includes(name) || matches(name);
}

// A replay is a second run of a model, which shows the values inside it. It is only evidence: a name that the program
// knows always stands for what the program got, so the replay's value of an output has a name of its own.

export const replayedName = (name: string): string => `${name} (replayed)`;

/** For a value of the graph that the optimizer made of the model. */
export const optimizedName = (name: string): string => `${name} (optimized)`;

/** Undoes both. */
export const programName = (name: string): string => name.replace(/ \((replayed|optimized)\)$/, '');
