import type { ExportedTensor } from './values.js';

/** Percent-encodes what the pattern matches. */
export function escaped(text: string, unsafe: RegExp): string {
  return text.replace(unsafe, (match) => Buffer.from(match).toString('hex').toUpperCase().replace(/../g, '%$&'));
}

/** The longest start of the text that fits in so many bytes of UTF-8. */
export function shortened(text: string, bytes: number): string {
  return text.slice(0, new TextEncoder().encodeInto(text, Buffer.allocUnsafe(Math.min(bytes, 3 * text.length))).read);
}

/**
 * Gives each tensor a key of its own: its name made `safe`, then `@step` if that is taken, then `~2`, `~3` and so on.
 * Keys that `fold` makes equal count as the same.
 */
export function distinctKeys(safe: (name: string) => string, fold = (key: string) => key) {
  /** For each key in use, the last number that was tried after it. */
  const taken = new Map<string, number>();
  return ({ name, step }: ExportedTensor): string => {
    let base = safe(name);
    if (taken.has(fold(base)) && typeof step === 'number') base += `@${step}`;
    let key = base;
    for (let count = taken.get(fold(base)) ?? 0; taken.has(fold(key)); taken.set(fold(base), count))
      key = `${base}~${++count}`;
    taken.set(fold(key), 1);
    return key;
  };
}
