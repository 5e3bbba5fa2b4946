import { getSystemErrorName } from 'node:util';
import { hasKind, TensorDumpError } from '../../../errors.js';
import { OUTCOME, OUTCOME_FIELDS } from '../../../layout.js';
import { type ComparedValues, comparePairs, type Fetch, type Operands } from '../../../native/compare.js';
import { comparisonAt, incomparable, sameShape } from '../../../native/comparison.js';
import { ruleFor, type Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { SIDES, type Side } from '../sides.js';
import { compareStatistics } from './by-statistics.js';
import { hasValues, type TensorPair } from './pair.js';

/** Both sides may be one dump, whose descriptors last for 32 tensors. */
export const MOST_PAIRS = 15;

/** Values that no kernel can read from a file go through memory, this much at a time. */
const WINDOW_BYTES = 2 * 2 ** 20;

/** Compares up to `MOST_PAIRS` pairs, together so that they can share the cores, and sets what came of each. */
export function compareBatch(pairs: readonly TensorPair[], tolerance: Tolerance): void {
  const together: TensorPair[] = [];
  const operands: Operands[] = [];
  for (const pair of pairs) {
    const { a, b } = pair;
    const rule = ruleFor(a.dtype, b.dtype, tolerance);
    try {
      if (!hasValues(pair)) {
        // A file's statistics come from its values, which may prove damaged.
        for (const side of SIDES) if (pair[side].stored) noting(pair, side, ({ stats }) => stats);
        pair.result = compareStatistics(a, b, rule);
      } else if (a.size !== b.size) {
        pair.result = incomparable(false);
      } else {
        const both = { count: a.size, shape: b.shape, rule, a: operandOf(pair, 'a'), b: operandOf(pair, 'b') };
        if (typeof both.a.values === 'function' || typeof both.b.values === 'function') {
          settle([pair], [both]);
        } else {
          together.push(pair);
          operands.push(both);
        }
      }
    } catch (error) {
      if (!pair.damaged) throw error;
    }
  }
  if (together.length > 0) settle(together, operands);
}

/** Undefined if either is damaged. */
export function compareTwo(a: DumpTensor, b: DumpTensor, tolerance: Tolerance): TensorPair['result'] {
  const pair: TensorPair = { a, b };
  compareBatch([pair], tolerance);
  return pair.result;
}

function noteFault(pair: TensorPair, side: Side, fault: number): void {
  if (fault > 0) {
    const problem = `its values in ${side.toUpperCase()} could not be read (${getSystemErrorName(-fault)}).`;
    throw new TensorDumpError('DAMAGED', `${pair[side].name}: ${problem}`);
  }
  if (fault < 0) pair.damaged = [...(pair.damaged ?? []), side];
}

function settle(pairs: readonly TensorPair[], operands: readonly Operands[]): void {
  const outcomes = comparePairs(operands);
  pairs.forEach((pair, i) => {
    const at = i * OUTCOME_FIELDS;
    noteFault(pair, 'a', outcomes[at + OUTCOME.faultA]);
    noteFault(pair, 'b', outcomes[at + OUTCOME.faultB]);
    if (!pair.damaged)
      pair.result = comparisonAt(outcomes, at, operands[i], sameShape(pair.a.shape, operands[i].shape));
  });
}

function operandOf(pair: TensorPair, side: Side): ComparedValues {
  const values = noting(pair, side, (it) => it.extents() ?? (it.byteLength <= WINDOW_BYTES ? it.read() : null));
  return { dtype: DTYPES[pair[side].dtype], values: values ?? windowOn(pair, side) };
}

/** Damage is a finding about the pair, and any other error ends the comparison. */
function noting<Result>(pair: TensorPair, side: Side, read: (tensor: DumpTensor) => Result): Result {
  try {
    return read(pair[side]);
  } catch (error) {
    if (hasKind(error, 'DAMAGED')) pair.damaged = [side];
    throw error;
  }
}

function windowOn(pair: TensorPair, side: Side): Fetch {
  const tensor = pair[side];
  const buffer = new Uint8Array(WINDOW_BYTES);
  let [start, end] = [0, 0];
  return (offset, bytes) => {
    if (offset < start || offset + bytes > end) {
      [start, end] = [offset, Math.min(offset + WINDOW_BYTES, tensor.byteLength)];
      noting(pair, side, () => tensor.readInto(buffer.subarray(0, end - start), start));
    }
    return buffer.subarray(offset - start);
  };
}

/** For what reads values again. Damage to those is reported with their pairs, and must not end the comparison. */
export function unlessDamaged<Result>(read: () => Result): Result | null {
  try {
    return read();
  } catch (error) {
    if (hasKind(error, 'DAMAGED')) return null;
    throw error;
  }
}
