import type { DumpEvent } from '../../read/dump.js';
import { storedBytes } from '../describe.js';
import { compareBatch, MOST_PAIRS } from './batch.js';
import type { Catalog } from './catalog.js';
import { Follower } from './follower.js';
import { JumpSearch } from './jump.js';
import { DEFAULT_MAX_PAIRS, type DiffOptions } from './options.js';
import { type ComparedPair, describePair, type Pair } from './pair.js';
import { NO_PARTNER, type Partners } from './pairing.js';
import type { Side } from './report.js';
import { Tally } from './tally.js';

const MOST_WAITING = 1024;
/** A batch ends at this size, so that progress is reported now and then. */
const BATCH_BYTES = 32 * 2 ** 20;
/** A record takes about as long as this many bytes of values do. */
const BYTES_PER_RECORD = 16 * 1024;

/** Compares the partners in execution order, which is A's unless only B is a run. */
export function walk(catalogs: Record<Side, Catalog>, partners: Partners, options: DiffOptions) {
  const aLeads = catalogs.a.dump.kind === 'run' || catalogs.b.dump.kind === 'file';
  const [leading, following] = aLeads ? (['a', 'b'] as const) : (['b', 'a'] as const);
  const leader = catalogs[leading];
  const follower = new Follower(catalogs[following], partners[following]);
  const tally = new Tally(options.maxPairs ?? DEFAULT_MAX_PAIRS, options.onlyDifferent ?? false);
  const jump = leader.hasTasks ? new JumpSearch() : undefined;
  const damaged = { a: 0, b: 0 };

  // Events wait with the pairs among them, so that all are seen in order once those are compared.
  let waiting: (DumpEvent | Pair)[] = [];
  let batch: Pair[] = [];
  let [position, order, bytes, bytesDone] = [0, 0, 0, 0];
  const drain = () => {
    compareBatch(batch, options);
    for (const item of waiting) {
      if (item.kind !== 'pair') {
        jump?.add(item);
      } else if (item.result) {
        tally.add(item as ComparedPair);
        jump?.add(item.lead, item as ComparedPair);
        options.onPair?.(describePair(item as ComparedPair));
      } else {
        for (const side of item.damaged ?? []) damaged[side]++;
        jump?.add(item.lead);
      }
    }
    waiting = [];
    batch = [];
    bytesDone = bytes;
    options.onProgress?.(bytes + position * BYTES_PER_RECORD, leader.bytes + leader.count * BYTES_PER_RECORD);
  };

  for (const event of leader.events()) {
    const at = event.kind === 'tensor' ? position++ : -1;
    const partner = at < 0 ? NO_PARTNER : (partners[leading][at] ?? NO_PARTNER);
    if (event.kind === 'tensor' && partner !== NO_PARTNER) {
      const lead = leader.confirm(at, event);
      const other = follower.take(partner);
      const pair: Pair = {
        kind: 'pair',
        order: order++,
        a: aLeads ? lead : other,
        b: aLeads ? other : lead,
        positionA: aLeads ? at : partner,
        positionB: aLeads ? partner : at,
        lead,
        result: undefined,
      };
      batch.push(pair);
      waiting.push(pair);
      bytes += storedBytes(lead);
    } else {
      waiting.push(event);
    }
    if (batch.length === MOST_PAIRS || waiting.length === MOST_WAITING || bytes - bytesDone >= BATCH_BYTES) drain();
  }
  drain();
  const missed = partners[leading].findIndex((partner, at) => at >= position && partner !== NO_PARTNER);
  if (missed >= 0) leader.confirm(missed, undefined);
  return { tally, errorJump: jump?.found ?? null, damaged };
}
