// What `check` has to say beside its findings. The command and the viewer both show it.
import { isDeepStrictEqual } from 'node:util';
import { formatNumber, plural } from '../../format.js';
import { whereabouts } from '../finding.js';
import { originSentence } from './findings.js';
import type { CheckFinding, CheckReport, FailedTask, Magnitude, NaNOrigin, Origin, Sample } from './report.js';

const LISTED_MAGNITUDES = 5;
const LISTED_FAILURES = 5;

/** The tasks that are shown for their errors. The first is that of the finding. */
export const listedFailures = ({ failed }: CheckReport): FailedTask[] =>
  failed.first.filter(({ passedOn }) => !passedOn).slice(0, LISTED_FAILURES);

/** The origin that a finding is about, if it is about a NaN. */
export function nanOriginOf(report: CheckReport, { topic, item = 0 }: CheckFinding): NaNOrigin | null {
  if (topic === 'other-nan') return report.otherNaNs.first[item];
  return topic === 'nan' ? report.nanOrigin : null;
}

/** The Inf that a NaN comes from, and the NaN that was born after it, where there are such. */
export function nanAsides(nan: NaNOrigin, report: CheckReport): { origin: Origin; sentence: string }[] {
  const { fromInf } = nan;
  const hasOwnFinding = report.otherNaNs.first.some(({ tensor }) =>
    isDeepStrictEqual(tensor, report.bornLater?.tensor),
  );
  const bornLater = nan === report.nanOrigin && !hasOwnFinding && report.bornLater;
  return [
    fromInf && {
      origin: fromInf,
      sentence: `It comes from ${fromInf.mask ? 'a mask: ' : 'an '}${originSentence('Inf', fromInf, report)}`,
    },
    bornLater && { origin: bornLater, sentence: `Later, another ${originSentence('NaN', bornLater, report)}` },
  ].filter((aside) => !!aside);
}

export interface MagnitudeList {
  title: string;
  /** False if it matters only to a run in float16. */
  isGrave: boolean;
  items: { tensor: Magnitude; figure: string }[];
}

/** The tensors that explode, and those that float16 could not hold. No list is empty. */
export function magnitudeLists({ exploding, float16, processes }: CheckReport): MagnitudeList[] {
  const list = <Item extends Magnitude>(sample: Sample<Item>, title: string, figure: (item: Item) => string) => ({
    title,
    isGrave: false,
    items: sample.first.slice(0, LISTED_MAGNITUDES).map((tensor) => ({ tensor, figure: figure(tensor) })),
  });
  const largest = (item: Magnitude) => `${formatNumber(item.maxAbs)}${whereabouts(item, processes)}`;
  const tensors = ({ count }: Sample<Magnitude>) => plural(count, 'tensor');
  const { overflow, vanish } = float16;
  return [
    {
      ...list(
        exploding,
        `Magnitudes explode over the steps in ${tensors(exploding)}`,
        (item) => `from ${formatNumber(item.from.maxAbs)} at step ${item.from.step} to ${largest(item)}`,
      ),
      isGrave: true,
    },
    list(overflow, `${tensors(overflow)} would overflow in float16`, (item) => `reaches ${largest(item)}`),
    list(vanish, `${tensors(vanish)} would vanish in float16`, (item) => `at most ${largest(item)}`),
  ].filter(({ items }) => items.length > 0);
}
