// The words for a pair, wherever one is spoken of.
import { formatNumber, formatShape, plural } from '../../format.js';
import { describeDrift } from '../../native/drift.js';
import { printable } from '../../text.js';
import { byWhom, tensorLabel } from '../finding.js';
import type { DiffReport, PairReport } from './report.js';

type Members = Pick<DiffReport, 'a' | 'b'>;

export function nameOf({ a, b }: PairReport): string {
  return printable(a.name === b.name ? a.name : `${a.name} = ${b.name}`);
}

/** ` at step 2 on rank 1`. What the two sides do not share is given for both, as in ` at step 2 against 0`. */
export function placeOf({ a, b, step }: PairReport, sides: Members): string {
  const against = (x: number | null, y: number | null) =>
    x === null || y === null || x === y ? (x ?? y) : `${x} against ${y}`;
  const [inA, inB] = [[a, sides.a] as const, [b, sides.b] as const].map(([{ rank, process }, { processes }]) =>
    byWhom(
      { rank: 0, process },
      processes.filter((member) => member.rank === rank).map((member) => ({ ...member, rank: 0 })),
    ),
  );
  return [
    step === null ? '' : ` at step ${against(a.step, b.step)}`,
    inA && inB && inA !== inB ? `${inA} against ${inB.replace(' in ', '')}` : inA || (inB && `${inB} of B`),
    a.rank + b.rank === 0 ? '' : ` on rank ${against(a.rank, b.rank)}`,
  ].join('');
}

/** `h from layer1 at step 2` */
export function pairLabel(pair: PairReport, sides: Members): string {
  return printable(`${nameOf(pair)}${pair.task === null ? '' : ` from ${pair.task}`}${placeOf(pair, sides)}`);
}

/** A pair that differs in one sentence, with how it does. */
export function divergenceSentence(pair: PairReport, sides: Members): string {
  const { a, b, sameShape, statistic, differing, drift, maxAbs } = pair;
  const how = !sameShape
    ? `the shapes are ${formatShape(a.shape)} and ${formatShape(b.shape)}`
    : statistic
      ? `the statistic ${statistic.name} differs`
      : drift
        ? describeDrift(drift)
        : `${plural(differing ?? 0, 'value differs', 'values differ')}, by up to ${formatNumber(Number(maxAbs), 3)}`;
  return `First divergence in ${tensorLabel(pair)}${placeOf(pair, sides)}: ${how}`;
}
