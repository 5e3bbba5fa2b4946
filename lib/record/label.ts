import { unexpected } from '../errors.js';
import { labels } from './label-store.js';
import { runBody } from './span.js';

/** A longer label is cut. It may come from a request, so its length is no reason to fail. */
export const LONGEST_LABEL = 256;

/** Runs `body`. Steps begun inside it, through its promises and callbacks, carry the label, such as a request's id. */
export function withLabel<Result>(text: string, body: () => Result): Result {
  if (typeof text !== 'string') throw unexpected('ARGUMENT', 'label', 'a string', text);
  if (typeof body !== 'function') throw unexpected('ARGUMENT', 'body of withLabel', 'a function', body);
  const label = text.slice(0, LONGEST_LABEL);
  return underLabel(label, label === '' || label === currentLabel() ? body : () => runBody(label, body));
}

/** Does work that was put off, under the label that it had. */
export function underLabel<Result>(label: string, work: () => Result): Result {
  // The first `run` turns on Node's async hooks, which a program without labels must not pay for.
  return label === currentLabel() ? work() : labels.run(label, work);
}

/** Empty outside `withLabel`. */
export const currentLabel = (): string => labels.getStore() ?? '';
