// The words for a pair, which the command, the viewer and the matchers share.
import { formatCosine, formatCount, formatNumber, formatShape, plural, positionOf } from '../../format.js';
import type { JsonNumber } from '../../json.js';
import type { Comparison } from '../../native/comparison.js';
import { describeDrift } from '../../native/drift.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { printable } from '../../text.js';
import { byWhom, taskLabel } from '../finding.js';
import type { JsonElement } from '../values.js';
import type { DiffReport, ErrorJump, PairedTensor, PairReport, Relation } from './report.js';
import type { Sides } from './sides.js';

type Members = Pick<DiffReport, 'a' | 'b'>;
type Figures = Comparison<JsonNumber, JsonElement>;
type PairFigures = Figures &
  Sides<Pick<PairedTensor, 'dtype' | 'shape'>> &
  Partial<Pick<PairReport, 'statistic'> & { relation: Relation | null }>;

const CANCELLATION =
  'this may be only rounding: the values that differ are as small as the rounding error of the largest. If they should be 0, give an atol';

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

/** `node_3 (MatMul) of model.fc`. The module is left out where the name has it, as those with slashes do. */
export function nodeLabel({ task, op, module }: Pick<ErrorJump, 'task' | 'op' | 'module'>): string {
  return taskLabel({ name: task, op }) + (module && !task.startsWith('/') ? ` of ${module}` : '');
}

/** `h from layer1 at step 2` */
export function pairLabel(pair: PairReport, sides: Members): string {
  return printable(`${nameOf(pair)}${pair.task === null ? '' : ` from ${pair.task}`}${placeOf(pair, sides)}`);
}

export const figure = (value: JsonNumber | null, digits = 3): string =>
  formatNumber(value === null ? null : Number(value), digits);

function element(value: JsonElement | null): string {
  if (Array.isArray(value)) return `(${value.map(element).join(', ')}i)`;
  return typeof value === 'string' ? value : Number.isSafeInteger(value) ? String(value) : formatNumber(value, 7);
}

export function figureLines({ maxAbs, maxRel, cosine, snr, tolerance }: Figures): string[] {
  const figures = `max abs ${figure(maxAbs)}, max rel ${figure(maxRel)}, cosine ${formatCosine(cosine)}, SNR ${figure(snr)} dB`;
  const bound = tolerance ? [`tolerance: atol ${figure(tolerance.atol)}, rtol ${figure(tolerance.rtol)}`] : [];
  return snr === null ? bound : [figures, ...bound];
}

/** What is wrong with two tensors that are not equal. `labels` says what the two sides are called. */
export function differenceLines(pair: PairFigures, labels: Sides<string> = { a: 'A', b: 'B' }): string[] {
  const { a, b, differing, drift, worst, statistic } = pair;
  const both = (inA: string, inB: string) => `${inA} in ${labels.a}, ${inB} in ${labels.b}`;
  const lines = pair.sameShape ? [] : [`the shapes differ: ${both(formatShape(a.shape), formatShape(b.shape))}`];
  if (pair.relation) lines.push(pair.relation.message);
  if (!pair.sameShape && differing === 0 && !drift) lines.push('the values agree in row-major order');
  if (statistic)
    lines.push(
      `statistic ${statistic.name}: ${both(element(statistic.a), element(statistic.b))}`,
      ...figureLines(pair),
    );
  if (!(differing || drift) || !worst) return lines;
  const count = `${formatCount(differing ?? 0)} of ${plural(sizeOf(a.shape), 'value')} ${differing === 1 ? 'differs' : 'differ'}`;
  const dtype = a.dtype === b.dtype ? a.dtype : `${a.dtype} against ${b.dtype}`;
  return [
    ...lines,
    `${drift ? describeDrift(drift) : count}, in ${dtype} ${formatShape(a.shape)}`,
    `worst at ${formatShape(positionOf(worst.index, a.shape))}: ${both(element(worst.a), element(worst.b))}`,
    ...figureLines(pair),
    ...(pair.mayBeCancellation ? [CANCELLATION] : []),
  ];
}

export const differingCount = ({ different, compared }: DiffReport): string =>
  `${formatCount(different)} of ${plural(compared, 'pair')} ${different === 1 ? 'differs' : 'differ'}`;
