import { unexpected } from '../errors.js';
import { FLAG, MAX_NAME_BYTES } from '../layout.js';
import { globMatcher, programName } from '../names.js';
import { splitGlobs } from './option-types.js';
import type { CollectorOptions } from './options.js';

/** What `NameFilter` gives for a tensor that is not recorded. */
export const FILTERED = -1;

/** Whether a text takes no more bytes than this in UTF-8. Most are too short to need measuring. */
export const fitsIn = (text: string, bytes: number): boolean =>
  text.length * 3 <= bytes || Buffer.byteLength(text) <= bytes;

export function checkName(name: unknown, what: string): asserts name is string {
  const fits = typeof name === 'string' && fitsIn(name, MAX_NAME_BYTES);
  if (!fits || name === '') throw unexpected('ARGUMENT', what, `a string of 1 to ${MAX_NAME_BYTES} bytes`, name);
}

type Matcher = (name: string) => boolean;

function matcher(globs: string | readonly string[] | undefined): Matcher | undefined {
  if (globs === undefined || globs.length === 0) return undefined;
  // One string may be a list with commas, as in a flag, or one name that has a comma in it.
  const matches = globMatcher(typeof globs === 'string' ? [globs, ...splitGlobs(globs)] : globs);
  // A glob for `logits` also matches `logits (replayed)`.
  return (name) => matches(name) || (name.endsWith(')') && matches(programName(name)));
}

/** Decides, from the level and the globs, what is kept of a tensor. */
export class NameFilter {
  /** Says which settings leave tensors out. */
  readonly description: string;
  readonly #include: Matcher | undefined;
  readonly #exclude: Matcher | undefined;
  readonly #mark: Matcher | undefined;
  readonly #unmarked: number;

  constructor({ level, include, exclude, mark }: CollectorOptions) {
    this.#include = matcher(include);
    this.#exclude = matcher(exclude);
    this.#mark = matcher(mark);
    this.#unmarked = level === 'marked' ? FILTERED : level === 'stats' ? 0 : FLAG.keepValues;
    const settings = [
      this.#include && `include ${include}`,
      this.#exclude && `exclude ${exclude}`,
      level === 'marked' && 'level marked',
    ];
    this.description = `names were filtered by ${settings.filter(Boolean).join(' and ')}`;
  }

  /** The tensor's flags for the collector, or `FILTERED`. */
  flagsOf(name: string, marked: boolean | undefined): number {
    if (this.#include?.(name) === false || this.#exclude?.(name)) return FILTERED;
    return marked || this.#mark?.(name) ? FLAG.keepValues | FLAG.marked : this.#unmarked;
  }
}
