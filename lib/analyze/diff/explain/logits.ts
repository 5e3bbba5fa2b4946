// What an error in the logits does to the choice that is made from them.

import { jsonNumber } from '../../../json.js';
import { sameShape } from '../../../native/comparison.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { readNumbers } from '../../values.js';
import type { Catalog } from '../pair/catalog.js';
import { type DiffRow, isPaired } from '../pair/table.js';
import type { ModelScope } from '../pair/track.js';
import type { LogitsReport } from '../report.js';
import type { Sides } from '../sides.js';

/** Rows are read in order until they add up to this many values. */
const MOST_VALUES = 2 ** 23;

type Logits = Float32Array | Float64Array;

function placeOfLargest(row: Logits): number {
  let top = 0;
  for (let i = 1; i < row.length; i++) if (row[i] > row[top]) top = i;
  return top;
}

/** With x and y the two rows less their largest values, KL = Σ eʸ (y - x) / Σ eʸ + log(Σ eˣ / Σ eʸ). */
function compareRows(a: Logits, b: Logits): { agrees: boolean; kl: number } {
  const [topA, topB] = [placeOfLargest(a), placeOfLargest(b)];
  let sumA = 0;
  let sumB = 0;
  let gap = 0;
  for (let i = 0; i < b.length; i++) {
    const x = a[i] - a[topA];
    const y = b[i] - b[topB];
    const weight = Math.exp(y);
    sumA += Math.exp(x);
    sumB += weight;
    if (weight !== 0) gap += weight * (y - x);
  }
  const kl = gap / sumB + Math.log(sumA / sumB);
  return Number.isNaN(kl) ? { agrees: false, kl: Infinity } : { agrees: topA === topB, kl: Math.max(0, kl) };
}

/** Whether a row's step was given the same whole numbers, such as token ids, on both sides. */
function hasSameIds({ table }: Catalog): (row: DiffRow) => boolean {
  const partedAt = new Map<ModelScope, number>();
  for (const { scope, step, error } of table.where((row) => row.role === 'input' && isPaired(row)))
    if (error?.precision === null && !error.agrees && !partedAt.has(scope)) partedAt.set(scope, step);
  return ({ scope, step }) => step < (partedAt.get(scope) ?? Infinity);
}

/** Over the tensors that have the name of the first with "logits" in it, in the steps that were given the same ids. */
export function logitsOf({ a, b }: Sides<Catalog>): LogitsReport | null {
  const counts = hasSameIds(a);
  const isLogits = ({ name, replayed, role }: DiffRow) => !replayed && role !== 'input' && /logits/i.test(name);
  const isWanted = (it: DiffRow) => it.partner && !it.isDrawn && (isLogits(it) || isLogits(it.partner)) && counts(it);
  const name = a.table.find(isWanted)?.name;
  if (name === undefined) return null;
  let [rows, agreeing, kl, values] = [0, 0, 0, 0];
  for (const own of a.table.named(name).filter(isWanted)) {
    if (values >= MOST_VALUES) break;
    const [x, y] = [a.tensorOf(own), b.tensorOf(own.partner as DiffRow)];
    const length = x.shape.at(-1) ?? 0;
    const areFloats = [x, y].every(({ stored, dtype }) => stored && DTYPES[dtype].kind === 'float');
    if (!areFloats || !sameShape(x.shape, y.shape) || length < 2 || length > MOST_VALUES) continue;
    const count = Math.min(x.size, Math.ceil((MOST_VALUES - values) / length) * length);
    const [inA, inB] = [readNumbers(x, 0, count), readNumbers(y, 0, count)];
    for (let at = 0; at < count; at += length, rows++) {
      const row = compareRows(inA.subarray(at, at + length), inB.subarray(at, at + length));
      agreeing += Number(row.agrees);
      kl += row.kl;
    }
    values += count;
  }
  return rows > 0 ? { name, rows, topAgrees: agreeing, kl: jsonNumber(kl / rows) } : null;
}
