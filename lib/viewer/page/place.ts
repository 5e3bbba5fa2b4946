// All that the user has chosen lives in the URL's fragment, so that reloading, Back and a pasted link keep it.
import { useEffect, useState } from 'preact/hooks';
import { SORT_KEYS } from '../order.js';
import type { Listing, Ref } from '../protocol.js';

export interface Place extends Partial<Ref>, Listing {
  slice?: string;
  /** The tensors that the chart is zoomed to. */
  from?: number;
  to?: number;
}

export type Go = (change: Place, history?: 'push' | 'replace') => void;
export type Select = (ref: Ref, history?: 'push' | 'replace') => void;

export function paramsOf(fields: object): URLSearchParams {
  return new URLSearchParams(Object.entries(fields).filter(([, value]) => value !== undefined && value !== null));
}

function readPlace(): Place {
  const params = new URLSearchParams(location.hash.slice(1));
  const text = (key: keyof Place) => params.get(key) ?? undefined;
  const whole = (key: keyof Place) => (/^\d{1,15}$/.test(text(key) ?? '') ? Number(text(key)) : undefined);
  return {
    name: text('name'),
    step: whole('step'),
    at: whole('at'),
    slice: text('slice'),
    search: text('search'),
    only: (['faults', 'differing'] as const).find((only) => only === text('only')),
    sort: SORT_KEYS.find((key) => key === text('sort')),
    descending: text('descending') === 'true' || undefined,
    from: whole('from'),
    to: whole('to'),
  };
}

export function usePlace(): [Place, Go] {
  const [place, setPlace] = useState(readPlace);
  useEffect(() => {
    const follow = () => setPlace(readPlace());
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  const go: Go = (change, how = 'replace') => {
    const next = { ...place, ...change };
    setPlace(next);
    history[`${how}State`](null, '', `#${paramsOf(next)}`);
  };
  return [place, go];
}
