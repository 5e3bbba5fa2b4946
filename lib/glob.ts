import wildcardMatch from 'wildcard-match';

/** A test for names that match any of the globs. `*` matches any characters, `/` and `.` too, and `?` matches one. */
export function globMatcher(globs: string | readonly string[]): (name: string) => boolean {
  const patterns = typeof globs === 'string' ? [globs] : [...globs];
  if (patterns.length === 0) return () => false;
  const matches = wildcardMatch(patterns, { separator: false, flags: 's' });
  return (name) => patterns.includes(name) || matches(name);
}
