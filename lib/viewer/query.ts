// The fields of a question to the server, and of the fragment of the page's URL. The page runs this too.
import { FILTERS, SORT_KEYS } from './order.js';
import type { Only, Ref, RowQuery, TableSettings } from './protocol.js';

export interface QueryFields extends Partial<Ref>, RowQuery {
  shift?: number;
  slice?: string;
  /** The tensors that the chart is zoomed to. */
  from?: number;
  to?: number;
  version?: number;
  /** The place of the finding whose task is shown. */
  task?: number;
  theme?: 'light' | 'dark';
}

/** Only the fields that name a tensor. One that is missing is there as undefined, so that it replaces another's. */
export const refOf = ({ name, step, at, id, side }: Ref): Ref => ({ name, step, at, id, side });

export function settingsOf({
  search,
  only,
  rank,
  model,
  module,
  inStep,
  shapes,
  sort,
  descending,
}: TableSettings): TableSettings {
  return { search, only, rank, model, module, inStep, shapes, sort, descending };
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
  const number = (key: keyof QueryFields, expected: string, pattern: RegExp) =>
    checked(key, expected, (given) => (pattern.test(given) ? Number(given) : undefined));
  const whole = (key: keyof QueryFields) => number(key, 'a whole number, 0 or more', /^\d{1,15}$/);
  const flag = (key: keyof QueryFields) => text(key) === 'true' || undefined;
  const choice = <Choice extends string>(key: keyof QueryFields, choices: readonly Choice[]) =>
    checked(key, `one of ${choices.join(', ')}`, (given) => choices.find((it) => it === given));
  return {
    name: text('name'),
    step: whole('step'),
    at: whole('at'),
    id: text('id'),
    side: choice('side', ['b']),
    shift: number('shift', 'an integer', /^-?\d{1,15}$/),
    slice: text('slice'),
    task: whole('task'),
    search: text('search'),
    only: choice('only', Object.keys(FILTERS) as Only[]),
    rank: whole('rank'),
    model: text('model'),
    module: text('module'),
    inStep: whole('inStep'),
    shapes: flag('shapes'),
    sort: choice('sort', SORT_KEYS),
    descending: flag('descending'),
    from: whole('from'),
    to: whole('to'),
    page: whole('page'),
    around: whole('around'),
    version: whole('version'),
    theme: choice('theme', ['light', 'dark']),
  };
}
