// The result of `diff`, by the viewer's numbers for the tensors.
import type { DiffOptions } from '../analyze/diff/options.js';
import type { DiffReport, PairReport, Share } from '../analyze/diff/report.js';
import { SIDES } from '../analyze/diff/sides.js';
import { diffDumps } from '../analyze/diff.js';
import { jsonNumber } from '../json.js';
import { IndexedDump } from './indexed-dump.js';
import type { PairMatch } from './protocol.js';

export interface Compared {
  readonly b: IndexedDump;
  readonly report: DiffReport;
  /** By the number of A's tensor. */
  readonly matches: ReadonlyMap<number, PairMatch>;
  /** Of both sides. */
  readonly unpaired: ReadonlySet<number>;
  /** For each operation that adds error. */
  readonly shares: readonly Share[];
  /** The number of the tensor at a position of A. */
  indexInA(position: number): number | undefined;
}

function matchOf(pair: PairReport, partner: number): PairMatch {
  const { equal, maxAbs = null, cosine = null, differing = null } = pair;
  return {
    partner,
    equal,
    error: jsonNumber(pair.sameShape ? Number(pair.error ?? (equal ? 0 : Infinity)) : Infinity),
    maxAbs,
    cosine,
    differing: pair.drift ? null : differing,
    worst: pair.worst?.index ?? null,
  };
}

const isWorse = (match: PairMatch, other: PairMatch): boolean =>
  match.equal === other.equal ? Number(match.error) > Number(other.error) : other.equal;

export function compare(a: IndexedDump, reference: IndexedDump['dump'], options: DiffOptions): Compared {
  const b = new IndexedDump(reference, {}, a);
  const indexIn = { a: a.tensors.byPosition(), b: b.tensors.byPosition() };
  const matches = new Map<number, PairMatch>();
  let rest: Pick<Compared, 'unpaired' | 'shares'> = { unpaired: new Set(), shares: [] };
  const report = diffDumps(a.dump, b.dump, {
    ...options,
    maxPairs: 0,
    onPair(pair) {
      const [at, partner] = SIDES.map((side) => indexIn[side](pair[side].position));
      if (at === undefined || partner === undefined) return;
      // Under `align`, a tensor may have several partners.
      const [match, earlier] = [matchOf(pair, partner), matches.get(at)];
      if (!earlier || isWorse(match, earlier)) matches.set(at, match);
    },
    onDetails({ unpaired, shares }) {
      const indexes = SIDES.flatMap((side) => unpaired[side].flatMap((position) => indexIn[side](position) ?? []));
      rest = { unpaired: new Set(indexes), shares };
    },
  });
  return { b, report, matches, ...rest, indexInA: indexIn.a };
}
