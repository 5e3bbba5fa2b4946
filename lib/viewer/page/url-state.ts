// All that the user has chosen lives in the URL's fragment, so that reloading, Back and a pasted link keep it.
import { useEffect, useState } from 'preact/hooks';
import type { Ref } from '../protocol.js';
import { formatQuery, parseQuery, type QueryFields } from '../query.js';

export type Navigate = (change: QueryFields, history?: 'push' | 'replace') => void;
export type Select = (ref: Ref, history?: 'push' | 'replace') => void;

const fromUrl = (): QueryFields => parseQuery(location.hash.slice(1));

export function useUrlState(): [QueryFields, Navigate] {
  const [state, setState] = useState(fromUrl);
  useEffect(() => {
    const follow = () => setState(fromUrl());
    addEventListener('popstate', follow);
    return () => removeEventListener('popstate', follow);
  }, []);
  const navigate: Navigate = (change, how = 'replace') => {
    const next = { ...state, ...change };
    setState(next);
    history[`${how}State`](null, '', `#${formatQuery(next)}`);
  };
  return [state, navigate];
}
