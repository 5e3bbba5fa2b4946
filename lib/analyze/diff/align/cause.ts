// Why a value depends on what else is in the batch, where the graph shows it.
import type { DumpTensor } from '../../../read/dump.js';
import { readElements } from '../../values.js';
import type { ComparedPair } from '../compare/pair.js';
import { isIntegral } from '../error.js';
import { isPosition } from '../input-names.js';
import { isCopy } from '../ops.js';
import type { AlignmentCause, ErrorJump } from '../report.js';
import { bothSides, otherSide, type Side, type Sides } from '../sides.js';
import type { Alignment } from './align.js';
import { type AxisRange, isNarrowed } from './part.js';
import type { AlignedValue } from './values.js';

const SHOWN_VALUES = 4;
/** Each row of a softmax sums to 1. If the shared tokens get less by this much, the others got the rest. */
const LOST_WEIGHT = 1e-3;
const REDUCES = /^(Reduce\w+|Global\w+Pool|Mean|Sum|Max|Min|Prod)$/;
const OF_INPUTS: readonly AlignmentCause['kind'][] = ['position', 'mask', 'cache', 'padding'];

const rangesOf = ({ part = [] }: AlignedValue): AxisRange[] => part.flat().filter(isNarrowed);
const isMisplaced = (value: AlignedValue): boolean => value.differsByShape && rangesOf(value).some((it) => !it.isRow);

/** The first value that has other numbers for the same tokens. */
function earliestMisplaced(value: AlignedValue): AlignedValue {
  const earlier = value.operands.find(isMisplaced);
  return earlier ? earliestMisplaced(earlier) : value;
}

/**
 * An operation whose inputs agree in their parts may still read a difference in the rest of them. So it is not blamed
 * after an earlier difference, or where the cause lies in what it was given.
 */
export function mayBlame(
  jump: Pick<ErrorJump, 'output'> | null,
  first: ComparedPair,
  cause: AlignmentCause | null,
): boolean {
  return jump !== null && jump.output.order <= first.order && !(cause && OF_INPUTS.includes(cause.kind));
}

export function alignmentCauseOf(first: ComparedPair, alignment: Alignment): AlignmentCause | null {
  const { smaller, catalogs } = alignment;
  const value = alignment.valueOf(first.rows);
  if (!value) return null;
  if (value.location.padding) return { kind: 'padding', name: value.location.padding, a: [], b: [] };
  const runOf = (side: Side) => (side === smaller ? 'small' : 'large');
  const tensorsOf = ({ entries }: AlignedValue): Sides<DumpTensor> => {
    const rows = bothSides((side) => entries[runOf(side)]);
    return alignment.narrow(
      rows,
      bothSides((side) => catalogs[runOf(side)].tensorOf(rows[side])),
    );
  };
  const cause = (kind: AlignmentCause['kind'], tensors: Sides<DumpTensor>): AlignmentCause => ({
    kind,
    name: tensors.a.name,
    ...bothSides((side) => (tensors[side].stored ? readElements(tensors[side], 0, SHOWN_VALUES).map(Number) : [])),
  });
  const isCounted = ({ a }: Sides<DumpTensor>) => isIntegral(a) && a.dtype !== 'bool';

  if (first.lead.role !== 'output' && isPosition(first.lead.name) && isCounted(first)) return cause('position', first);
  const isAfterOthers = rangesOf(value).some(({ isRow, offset }) => !isRow && offset > 0);
  if (value.op === 'CumSum' && isCounted(first) && isAfterOthers) return cause('position', first);
  const input = value.operands.find(({ part, entries }) => !part && entries.small.role === 'input');
  if (input) return { kind: 'cache', name: input.entries.small.name, a: [], b: [] };
  const isKept = (range: AxisRange) => rangesOf(value).some((kept) => JSON.stringify(kept) === JSON.stringify(range));
  const misplaced = value.operands.find((operand) => isMisplaced(operand) && rangesOf(operand).every(isKept));
  if (misplaced) {
    const tensors = tensorsOf(earliestMisplaced(misplaced));
    return cause(isCounted(tensors) ? 'position' : 'shape', tensors);
  }
  if (value.op === 'DynamicQuantizeLinear') {
    const { a, b } = bothSides((side) => catalogs[runOf(side)].graph.operationOf(first[side])?.outputs[1]);
    return a && b && a.maxAbs !== b.maxAbs ? cause('scale', { a, b }) : null;
  }
  if (value.op === 'Softmax' && rangesOf(value).some(({ isRow }) => !isRow)) {
    const [own, ofLarger] = [first[smaller], first[otherSide(smaller)]].map(({ stats }) => stats.mean ?? Number.NaN);
    if (ofLarger < own * (1 - LOST_WEIGHT)) return cause('mask', first);
  }
  const size = value.operands.find(({ differsByShape, part }) => differsByShape && part);
  if (size && !isCopy(value.op)) return cause('shape', tensorsOf(size));
  const lost = REDUCES.test(value.op ?? '')
    ? value.operands.flatMap(rangesOf).find((range) => !isKept(range))
    : undefined;
  return lost ? cause(lost.isRow ? 'rows' : 'tokens', first) : null;
}
