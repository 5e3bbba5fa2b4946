import type { DumpTensor } from '../../read/dump.js';
import { storedBytes } from '../describe.js';
import { compareBatch, MOST_PAIRS } from './batch.js';
import { Blame, type Suspicion } from './blame.js';
import type { Catalog } from './catalog.js';
import { PairErrors } from './errors.js';
import { Follower } from './follower.js';
import { InheritedPrecision, ModelPrecision } from './inherited.js';
import { mayBeRounding } from './jump.js';
import { DEFAULT_MAX_PAIRS, type DiffOptions } from './options.js';
import { type ComparedPair, describePair, isOfWholeRun, type Pair } from './pair.js';
import { NO_PARTNER, otherSide, type Partners, type Sides } from './partners.js';
import type { Side } from './report.js';
import { Tally } from './tally.js';

/** A batch ends at this size, or after so many records, so that progress is reported now and then. */
const BATCH_BYTES = 32 * 2 ** 20;
const BATCH_RECORDS = 1024;
/** A record takes about as long as this many bytes of values do. */
const BYTES_PER_RECORD = 16 * 1024;

export interface Walked {
  readonly tally: Tally;
  readonly damaged: Sides<number>;
  readonly suspicion: Suspicion | null;
  /** Whether the first divergence is of an output of the programs that their replays do not account for. */
  readonly isBesideReplay: boolean;
}

/** The pairs in which a replay's value of an output takes the place of the program's, by the leader's positions. */
function replayPairs(leader: Catalog, other: Catalog, partners: Partners, leading: Side): Map<number, number> {
  const outputs = [
    ...leader.replays.keys(),
    ...Array.from(other.replays.keys(), (at) => partners[otherSide(leading)][at]),
  ];
  return new Map(
    outputs
      .filter((at) => partners[leading][at] >= 0)
      .map((at) => [leader.replays.get(at) ?? at, other.replays.get(partners[leading][at]) ?? partners[leading][at]]),
  );
}

function followerOf(catalog: Catalog, pairs: Iterable<readonly [turn: number, position: number]>): Follower {
  const turns = new Int32Array(catalog.count).fill(NO_PARTNER);
  for (const [turn, position] of pairs) turns[position] = turn;
  return new Follower(catalog, turns);
}

/** Compares the partners in execution order, which is A's unless only B is a run. */
export function walk(catalogs: Sides<Catalog>, partners: Partners, options: DiffOptions): Walked {
  const aLeads = catalogs.a.dump.kind === 'run' || catalogs.b.dump.kind === 'file';
  const [leading, following] = aLeads ? (['a', 'b'] as const) : (['b', 'a'] as const);
  const [leader, other] = [catalogs[leading], catalogs[following]];
  const follower = new Follower(other, partners[following]);
  const errors = leader.hasTasks ? new PairErrors(leader.count) : undefined;
  const blame = errors && new Blame(leader, errors);
  const hasHalves = [...leader.replayedDtypes, ...other.replayedDtypes].some((dtype) => /^b?float16$/.test(dtype));
  const isDefault = (options.atol ?? options.rtol ?? options.precision) === undefined;
  const inheritance = () => (errors ? new InheritedPrecision(leader, errors) : new ModelPrecision());
  const inherited = hasHalves && isDefault ? inheritance() : undefined;
  const replays = blame ? replayPairs(leader, other, partners, leading) : new Map<number, number>();
  const replayFollower = replays.size > 0 ? followerOf(other, replays) : follower;
  const tally = new Tally(options.maxPairs ?? DEFAULT_MAX_PAIRS, options.onlyDifferent ?? false);
  const damaged = { a: 0, b: 0 };

  const pairOf = (lead: DumpTensor, at: number, partner: number, order: number, from: Follower): Pair => {
    const other = from.take(partner);
    return {
      order,
      a: aLeads ? lead : other,
      b: aLeads ? other : lead,
      positionA: aLeads ? at : partner,
      positionB: aLeads ? partner : at,
      lead,
      result: undefined,
    };
  };
  const leadPosition = (pair: Pair): number => (aLeads ? pair.positionA : pair.positionB);
  const isEvidence = (pair: Pair): boolean =>
    replays.size > 0 && replays.get(leadPosition(pair)) === (aLeads ? pair.positionB : pair.positionA);

  /** Whether a side has the output from the model's whole run, as its replay gave another. A snapshot lacks that other. */
  const hasReplay = (pair: Pair): boolean => {
    const isOfRun = other.replayedDtypes.size > 0 && isOfWholeRun(pair[following]) && !isOfWholeRun(pair.lead);
    return isOfRun || replays.has(leadPosition(pair)) || leader.replays.has(leadPosition(pair));
  };

  const reconsider = (pair: Pair): void => {
    const precision = pair.result && inherited?.of(leadPosition(pair), pair as ComparedPair);
    if (precision) compareBatch([pair], { precision });
  };

  let batch: Pair[] = [];
  let [position, order, bytes, bytesDone] = [0, 0, 0, 0];
  const drain = () => {
    compareBatch(batch, options);
    for (const pair of batch) {
      const at = leadPosition(pair);
      reconsider(pair);
      if (!pair.result) {
        for (const side of isEvidence(pair) ? [] : (pair.damaged ?? [])) damaged[side]++;
      } else if (isEvidence(pair)) {
        blame?.add(at, pair as ComparedPair);
      } else {
        tally.add(pair as ComparedPair);
        if (blame && !hasReplay(pair)) blame.add(at, pair as ComparedPair);
        options.onPair?.(describePair(pair as ComparedPair));
      }
    }
    batch = [];
    bytesDone = bytes;
    options.onProgress?.(bytes + position * BYTES_PER_RECORD, leader.bytes + leader.count * BYTES_PER_RECORD);
  };
  const add = (pair: Pair) => batch.push(pair) === MOST_PAIRS && drain();

  for (const event of leader.events()) {
    if (event.kind !== 'tensor') continue;
    const at = position++;
    const [partner, replay] = [partners[leading][at], replays.get(at)];
    if (replay !== undefined) add(pairOf(event, at, replay, order, replayFollower));
    if (partner >= 0) {
      bytes += storedBytes(event);
      add(pairOf(leader.confirm(at, event), at, partner, order++, follower));
    }
    if (position % BATCH_RECORDS === 0 || bytes - bytesDone >= BATCH_BYTES) drain();
  }
  drain();
  const missed = partners[leading].findIndex((partner, at) => at >= position && partner >= 0);
  if (missed >= 0) leader.confirm(missed, undefined);

  const suspicion = blame?.find(tally.first, options, (own, at) => {
    const before = partners[leading].subarray(0, at).reduce((count, partner) => count + Number(partner >= 0), 0);
    const partner = replays.get(at) ?? partners[leading][at];
    if (partner < 0) return undefined;
    const pair = pairOf(own.tensor, own.position, partner, before, followerOf(other, []));
    compareBatch([pair], options);
    reconsider(pair);
    return pair.result && (pair as ComparedPair);
  });
  const { first } = tally;
  const at = first ? leadPosition(first) : -1;
  const isBesideReplay =
    !!first && (blame?.isBesideReplay(at, first, hasReplay(first)) ?? mayBeRounding(leader, first));
  return { tally, damaged, suspicion: suspicion ?? null, isBesideReplay };
}
