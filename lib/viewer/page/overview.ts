import { useEffect, useState } from 'preact/hooks';
import type { Overview } from '../protocol.js';
import { ask } from './ask.js';
import { firstOverview, saved } from './saved.js';

const POLL_MS = 750;

/** The latest overview. A finished dump is followed too, as it may be replaced, deleted, or joined by another rank. */
export function useOverview(): { overview: Overview; error?: string } {
  const [overview, setOverview] = useState(firstOverview);
  const [error, setError] = useState<string>();
  useEffect(() => {
    let { version } = firstOverview;
    const poll = async () => {
      try {
        const changed = await ask('overview', { version });
        version = changed?.version ?? version;
        if (changed) setOverview(changed);
        setError(undefined);
      } catch (thrown) {
        setError((thrown as Error).message);
      }
      setTimeout(poll, POLL_MS);
    };
    if (!saved) setTimeout(poll, POLL_MS);
  }, []);
  return { overview, error };
}
