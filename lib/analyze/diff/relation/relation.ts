// Says how two tensors differ, where there is a simple rule.
import { formatNumber, formatShape } from '../../../format.js';
import { type DenseTensor, sameShape } from '../../../native/comparison.js';
import { ruleFor } from '../../../native/tolerance.js';
import { byteLengthOf, bytesOf, DTYPES, sizeOf } from '../../../tensor/dtypes.js';
import { numbersOf } from '../../values.js';
import type { Relation } from '../report.js';
import { bothSides, otherSide, type Sides } from '../sides.js';
import { type Arrangement, type Axis, COLORS, inPlace, rearrangements, shifts } from './arrangements.js';
import { fitLines, isIdentity, type Line, type SideValues } from './fit.js';

/** Both tensors are held in memory. */
const MOST_VALUES = 2 ** 24;
const MOST_CHANNELS = 2 ** 14;
const SHOWN_CHANNELS = 4;

interface RelationRule {
  readonly arrangement: Arrangement;
  readonly isScaled: boolean;
  readonly channel?: Axis;
}

type Layouts = Sides<Omit<DenseTensor, 'data'>>;

/** Whether it is worth reading their values for `relationOf`. */
export function mayBeRelated({ a, b }: Layouts): boolean {
  const isReal = [a, b].every(({ dtype }) => DTYPES[dtype].kind !== 'complex');
  return isReal && sizeOf(a.shape) === sizeOf(b.shape) && sizeOf(a.shape) <= MOST_VALUES;
}

/** Null if no simple rule makes A of B. `labels` says what the two sides are called. */
export function relationOf(tensors: Sides<DenseTensor>, labels: Sides<string> = { a: 'A', b: 'B' }): Relation | null {
  if (!mayBeRelated(tensors)) return null;
  const values = bothSides((side) => valuesOf(tensors[side]));
  for (const rule of rulesFor(bothSides((side) => tensors[side].shape))) {
    const lines = fitLines(values, rule.arrangement, rule.isScaled, rule.channel);
    if (lines) return describe(rule, lines, tensors, labels);
  }
  return null;
}

function valuesOf({ data, dtype, shape }: DenseTensor): SideValues {
  const numbers = numbersOf(DTYPES[dtype], bytesOf(data).subarray(0, byteLengthOf(dtype, shape)));
  return { numbers, rtol: ruleFor(dtype, dtype, {}).rtol / 8, isInteger: DTYPES[dtype].kind !== 'float' };
}

/** The simplest first, as a regular tensor such as 0, 1, 2 and so on obeys several. */
function* rulesFor(shapes: Sides<readonly number[]>): Generator<RelationRule> {
  const moved = rearrangements(shapes);
  const unmoved = sameShape(shapes.a, shapes.b) ? [inPlace(shapes)] : [];
  for (const arrangement of moved) yield { arrangement, isScaled: false };
  for (const arrangement of unmoved) yield { arrangement, isScaled: true };
  for (const arrangement of shifts(shapes)) yield { arrangement, isScaled: false };
  for (const arrangement of moved) yield { arrangement, isScaled: true };
  for (const arrangement of [...unmoved, ...moved]) {
    const most = unmoved.includes(arrangement) ? MOST_CHANNELS : SHOWN_CHANNELS;
    for (const channel of arrangement.axes.toSorted((x, y) => x.extent - y.extent))
      if (channel.extent <= most) yield { arrangement, isScaled: true, channel };
  }
}

function describe(
  { arrangement, channel }: RelationRule,
  lines: Line[],
  tensors: Layouts,
  labels: Sides<string>,
): Relation {
  const { base, order, reversed, shift } = arrangement;
  const axisName = ({ index }: Axis) => `axis ${index}${order ? ` of ${labels[base]}` : ''}`;
  const changed = [...lines.keys()].filter((at) => !isIdentity(lines[at]));
  const isOfFew = lines.length > SHOWN_CHANNELS && changed.length <= SHOWN_CHANNELS;
  const scaled = formulaOf(isOfFew ? changed.map((at) => lines[at]) : lines, labels);
  const where = isOfFew ? `only at ${changed.join(', ')}` : 'by channel';
  const clauses = [
    order && swapClause(arrangement, order, tensors, labels),
    reversed &&
      (reversed.extent === COLORS
        ? `the channels on ${axisName(reversed)} are reversed, as in BGR for RGB`
        : `${axisName(reversed)} is reversed`),
    shift &&
      `the values are shifted by one along ${axisName(shift.axis)}: ${labels.a} has at i what ${labels.b} has at i ${shift.by > 0 ? '+' : '-'} 1`,
    scaled && (channel ? `${scaled}, ${where} on ${axisName(channel)}` : scaled),
  ];
  const kind = order ? 'axes' : reversed ? 'reversed' : shift ? 'shift' : 'scale';
  return { kind, message: clauses.filter(Boolean).join('; ') };
}

function swapClause(
  { base, axes }: Arrangement,
  order: readonly number[],
  tensors: Layouts,
  labels: Sides<string>,
): string {
  const { shape } = tensors[base];
  const unplaced = [...order];
  const whole = shape.map((extent, axis) => (extent > 1 ? (unplaced.shift() as number) : axis));
  const [channels, height, width] = axes.slice(-3).map(({ index }) => index);
  const isImage = (axis: number, ...last: number[]) => shape[axis] <= COLORS + 1 && sameShape(order.slice(-3), last);
  const like = isImage(channels, height, width, channels)
    ? ', as in HWC for CHW'
    : isImage(width, width, channels, height)
      ? ', as in CHW for HWC'
      : '';
  const held = `${labels[otherSide(base)]} holds the axes of ${labels[base]} in the order ${formatShape(whole)}`;
  return `the axes are swapped${like}: ${held}${sameShape(tensors.a.shape, tensors.b.shape) ? ', under the same shape' : ''}`;
}

/** One number if all channels have the same. */
function numbers(values: readonly number[]): string {
  const texts = values.map((value) => formatNumber(value));
  if (texts.every((text) => text === texts[0])) return texts[0];
  return `[${texts.slice(0, SHOWN_CHANNELS).join(', ')}${texts.length > SHOWN_CHANNELS ? ', ...' : ''}]`;
}

/** `A is 2 times B minus 1`. Empty if the values are the same. */
function formulaOf(lines: readonly Line[], { a, b }: Sides<string>): string {
  const [scale, offset] = [numbers(lines.map((line) => line.scale)), numbers(lines.map((line) => line.offset))];
  const divisor = numbers(lines.map((line) => 1 / line.scale));
  const product =
    scale === '1' ? b : /^\d+$/.test(divisor) && divisor !== '0' ? `${b} divided by ${divisor}` : `${scale} times ${b}`;
  const sum = offset === '0' ? '' : offset.startsWith('-') ? ` minus ${offset.slice(1)}` : ` plus ${offset}`;
  return product === b && !sum ? '' : `${a} is ${product}${sum}`;
}
