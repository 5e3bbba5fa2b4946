// Rows of attention scores that are wholly masked, and an attention mask that hides the text. A padded batch has wholly
// masked rows too, so a row is suspect only if padding does not explain it.
import { formatShape, positionOf } from '../../../format.js';
import type { DumpTensor } from '../../../read/dump.js';
import { isMaskValue, MASK_CEILING } from '../../../tensor/mask.js';
import type { ModelCall } from './calls.js';
import { isFloat, originLabel, type RuleResult, type SuspectRule, traceBack, type ValueReader } from './suspect.js';

const MOST_ITEMS = 4096;

/** By this name, 1 is a token and 0 is padding. Other masks may mean the opposite. */
const ATTENTION_MASK = /attention_mask$/;
const MEANING = '1 for a token, and 0 for padding';

function holdsMask(tensor: DumpTensor): boolean {
  if (tensor.finite && tensor.maxAbs < -MASK_CEILING) return false;
  return tensor.stats.negInf > 0 || isMaskValue(tensor.stats.min ?? 0);
}

/** The scores of one item of the batch. */
interface Matrix {
  readonly maskedRows: number[];
  /** Whether some row attends to a column. */
  readonly seen: Uint8Array;
}

function matrixAt(valueAt: (index: number) => number, first: number, rows: number, columns: number): Matrix {
  const matrix: Matrix = { maskedRows: [], seen: new Uint8Array(columns) };
  for (let row = 0; row < rows; row++) {
    let highest = -Infinity;
    for (let column = 0; column < columns; column++) {
      const score = valueAt(first + row * columns + column);
      // Not `isMaskValue`: the sum of two masks hides a column too, and may be no known mask.
      if (!(score <= MASK_CEILING)) matrix.seen[column] = 1;
      highest = Math.max(highest, score);
    }
    if (highest <= MASK_CEILING && isMaskValue(highest)) matrix.maskedRows.push(row);
  }
  return matrix;
}

/** The number of the first wholly masked row that is not padding. */
function unexplainedRow({ shape, size }: DumpTensor, valueAt: (index: number) => number): number | undefined {
  const [rows, columns] = [shape.length > 2 ? shape[shape.length - 2] : 1, shape[shape.length - 1]];
  // All heads have the same mask, so the first stands for the others.
  const items = shape.length > 1 ? shape[0] : 1;
  const itemRows = size / items / columns;
  const matrices = Array.from({ length: Math.min(items, MOST_ITEMS) }, (_, item) =>
    matrixAt(valueAt, item * itemRows * columns, rows, columns),
  );
  // A batch of a fixed size is filled up at its end, and some real item starts at the first place.
  const filler = matrices.findIndex(({ maskedRows }) => maskedRows.length === rows);
  const isFilledUp = () =>
    matrices.slice(filler).every(({ maskedRows }) => maskedRows.length === rows) &&
    matrices.some(({ seen }) => seen[0]);
  if (filler >= 0 && !isFilledUp()) return filler * itemRows;
  // In self-attention, a padding token is one that nobody attends to. Other attention does not show which they are.
  for (const [at, { maskedRows, seen }] of rows === columns ? matrices.entries() : []) {
    const row = maskedRows.find((it) => seen[it]);
    if (row !== undefined) return at * itemRows + row;
  }
  return undefined;
}

function describeMaskedRows(scores: DumpTensor, values: ValueReader): string | undefined {
  const { max, nan, posInf } = scores.stats;
  if (nan + posInf === 0 && isMaskValue(max ?? -Infinity)) return `Every row of ${scores.name} is wholly masked`;
  const row = values.ask(scores, (valueAt) => unexplainedRow(scores, valueAt));
  if (row === undefined) return undefined;
  return `Row ${formatShape(positionOf(row, scores.shape.slice(0, -1)))} of ${scores.name} is wholly masked, and not as padding,`;
}

function maskedRow(call: ModelCall, values: ValueReader): RuleResult | undefined {
  if (![...call.inputs, ...call.computed].some(holdsMask)) return undefined;
  const isSoftmax = (it: DumpTensor) => it.maxAbs <= 1 && isFloat(it) && /^softmax$/i.test(call.opOf(it));
  for (const origin of call.computed.filter(isSoftmax)) {
    const [scores] = call.parentsOf(origin);
    const { axis, dim } = call.scalarsOf(origin);
    const isOverLastAxis = [-1, origin.shape.length - 1].includes(Number(axis ?? dim ?? -1));
    const what = scores && isOverLastAxis && holdsMask(scores) && describeMaskedRows(scores, values);
    if (!what) continue;
    const mask = traceBack(scores, (it) => call.parentsOf(it).find(holdsMask)).pop() as DumpTensor;
    const begins = `It begins in ${originLabel(origin, call)}, whose mask comes from ${originLabel(mask, call)}`;
    return { kind: 'masked-row', tensor: scores, origin, what, begins };
  }
  return undefined;
}

/** Padding is one token many times over. If that is all that a mask shows, and it hides a text, it is inverted. */
function showsOnlyPadding(mask: DumpTensor, { inputs }: ModelCall, values: ValueReader): boolean {
  const ids = inputs.find(({ name, shape }) => name.endsWith('input_ids') && String(shape) === String(mask.shape));
  const all = (tensor: DumpTensor) =>
    values.ask(tensor, (valueAt) => Array.from({ length: tensor.size }, (_, at) => valueAt(at)));
  const [flags, tokens] = ids && mask.stats.zeros > 0 ? [all(mask), all(ids)] : [];
  if (!flags || !tokens) return false;
  const distinct = (isShown: boolean) => new Set(tokens.filter((_, at) => (flags[at] !== 0) === isShown)).size;
  return distinct(true) === 1 && distinct(false) > 2;
}

function wrongFeed(call: ModelCall, values: ValueReader): RuleResult | undefined {
  for (const mask of call.inputs.filter((it) => ATTENTION_MASK.test(it.name) && !isFloat(it) && it.size > 0)) {
    const found = { kind: 'masked-row', tensor: mask, origin: mask } as const;
    if (mask.stats.zeros === mask.size)
      return {
        ...found,
        what: `${mask.name} is all zeros, which hides every token`,
        begins: `It should hold ${MEANING}`,
      };
    if (showsOnlyPadding(mask, call, values))
      return {
        ...found,
        what: `${mask.name} hides the text and shows the padding`,
        begins: `It looks inverted, and should hold ${MEANING}`,
      };
  }
  return undefined;
}

export const maskedRows: SuspectRule = (calls, values) => {
  for (const call of calls) {
    const [row, feed] = [maskedRow(call, values), wrongFeed(call, values)];
    if (row && feed) return [{ ...row, begins: `${row.begins}. ${feed.what}. ${feed.begins}` }];
    const either = row ?? feed;
    if (either) return [either];
  }
  return [];
};
