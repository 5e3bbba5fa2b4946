import type { DumpSummary, Status } from '../dump.js';
import type { StreamTotals } from './tally.js';

const WORST_FIRST: readonly Status[] = ['failed', 'running', 'killed', 'aborted', 'complete'];

/** The summary of a run, from the totals of its streams by their names. */
export function summarize(streams: ReadonlyMap<string, StreamTotals>): DumpSummary {
  const all = [...streams.values()];
  const states = all.map(({ state }) => state);
  const born = states.filter((state) => state.condition !== 'unborn' || state.status === 'failed');
  // Under `tensordump run` the command's own ending decides, so a pool that kills its workers is still complete.
  const endings = (born.length > 0 ? born : states)
    .map((state) =>
      state.status === 'failed' ? state : (streams.get(state.identity.supervisor ?? '')?.state ?? state),
    )
    .sort((a, b) => WORST_FIRST.indexOf(a.status) - WORST_FIRST.indexOf(b.status));
  const sum = (key: 'recorded' | 'dropped' | 'overwritten'): number => all.reduce((total, it) => total + it[key], 0);
  return {
    status: endings[0]?.status ?? 'killed',
    reason: endings[0]?.reason ?? null,
    recorded: sum('recorded'),
    dropped: sum('dropped'),
    overwritten: sum('overwritten'),
    unfinished: all.flatMap(({ unfinished }) => unfinished),
  };
}
