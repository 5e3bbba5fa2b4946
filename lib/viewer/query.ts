// The fields of a question to the server, and of the fragment of the page's URL. The page runs this too.
import { SORT_KEYS } from './order.js';
import type { Ref, RowQuery } from './protocol.js';

export interface QueryFields extends Partial<Ref>, RowQuery {
  slice?: string;
  /** The tensors that the chart is zoomed to. */
  from?: number;
  to?: number;
}

export function formatQuery(fields: object): URLSearchParams {
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined && value !== null));
}

/** A field that is not valid is left out, after a call to `onInvalid`. */
export function parseQuery(
  query: string,
  onInvalid?: (key: string, expected: string, text: string) => void,
): QueryFields {
  const params = new URLSearchParams(query);
  const text = (key: keyof QueryFields) => params.get(key) ?? undefined;
  const checked = <Value>(key: keyof QueryFields, expected: string, parse: (text: string) => Value | undefined) => {
    const given = text(key);
    const value = given === undefined ? undefined : parse(given);
    if (given !== undefined && value === undefined) onInvalid?.(key, expected, given);
    return value;
  };
  const whole = (key: keyof QueryFields) =>
    checked(key, 'a whole number, 0 or more', (given) => (/^\d{1,15}$/.test(given) ? Number(given) : undefined));
  const choice = <Choice extends string>(key: keyof QueryFields, choices: readonly Choice[]) =>
    checked(key, `one of ${choices.join(', ')}`, (given) => choices.find((it) => it === given));
  return {
    name: text('name'),
    step: whole('step'),
    at: whole('at'),
    slice: text('slice'),
    search: text('search'),
    only: choice('only', ['faults', 'differing']),
    sort: choice('sort', SORT_KEYS),
    descending: text('descending') === 'true' || undefined,
    from: whole('from'),
    to: whole('to'),
    page: whole('page'),
    around: whole('around'),
  };
}
