/** A test for names that match any of the globs. `*` matches any characters, `/` and `.` too, and `?` matches one. */
export function globMatcher(globs: string | readonly string[]): (name: string) => boolean {
  const patterns = typeof globs === 'string' ? [globs] : [...globs];
  if (patterns.length === 0) return () => false;
  const wildcardMatch: typeof import('wildcard-match') = require('wildcard-match');
  const matches = wildcardMatch(patterns, { separator: false, flags: 's' });
  return (name) => patterns.includes(name) || matches(name);
}
