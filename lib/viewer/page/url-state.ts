// All that the user has chosen lives in the URL's fragment, so that reloading, Back and a pasted link keep it.
import { useEffect, useRef, useState } from 'preact/hooks';
import { formatQuery, parseQuery, type QueryFields } from '../query.js';

/**
 * Each change is an entry of the browser's history, but one gesture makes only one, however often it is repeated: typing
 * a search, say. `amend` makes none.
 */
export type Gesture = 'amend' | 'move' | 'search' | 'slice' | 'page';
export type Navigate = (change: QueryFields | ((url: QueryFields) => QueryFields), gesture?: Gesture) => void;

const fromUrl = (): QueryFields => parseQuery(location.hash.slice(1));

export function useUrlState(): [QueryFields, Navigate] {
  const [state, setState] = useState(fromUrl);
  // Two keys may come between two renderings.
  const latest = useRef<{ state: QueryFields; gesture?: Gesture }>({ state }).current;
  const navigate: Navigate = (change, gesture) => {
    const before = `${formatQuery(latest.state)}`;
    latest.state = { ...latest.state, ...(typeof change === 'function' ? change(latest.state) : change) };
    const fragment = `${formatQuery(latest.state)}`;
    const isEntry = fragment !== before && gesture !== 'amend' && (!gesture || gesture !== latest.gesture);
    history[isEntry ? 'pushState' : 'replaceState'](null, '', `#${fragment}`);
    if (isEntry) latest.gesture = gesture;
    setState(latest.state);
  };
  useEffect(() => {
    addEventListener('popstate', () => {
      const { theme } = latest.state;
      Object.assign(latest, { state: fromUrl(), gesture: undefined });
      navigate({ theme }, 'amend');
    });
  }, []);
  return [state, navigate];
}
