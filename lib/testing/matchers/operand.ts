// A matcher's arguments, checked.

import { checkKeys, TensorDumpError, unexpected } from '../../errors.js';
import { MAX_NDIM } from '../../layout.js';
import type { DenseTensor, Tolerance } from '../../native/comparison.js';
import { denseValues } from '../../native/kernels.js';
import { validateTolerance } from '../../native/tolerance.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { viewOf } from '../../tensor/view.js';

const SCALARS = ['number', 'bigint', 'boolean'];
const TOLERANCE_KEYS = ['atol', 'rtol', 'precision'];

const isLiteral = (value: unknown): boolean => Array.isArray(value) || SCALARS.includes(typeof value);

/** Whether an array has tensors among its items, and so is not the values of one tensor. */
export function holdsTensors(array: readonly unknown[], depth = 0): boolean {
  const isTensor = (item: unknown) =>
    Array.isArray(item) ? depth < MAX_NDIM && holdsTensors(item, depth + 1) : typeof item === 'object' && item !== null;
  return array.some(isTensor);
}

function flatten(literal: unknown, name: string): { shape: number[]; values: (number | bigint)[] } {
  const shape: number[] = [];
  for (let part = literal; Array.isArray(part) && shape.length < MAX_NDIM; part = part[0]) shape.push(part.length);
  const values: (number | bigint)[] = [];
  const add = (part: unknown, axis: number): void => {
    if (axis < shape.length && Array.isArray(part) && part.length === shape[axis]) {
      for (const inner of part) add(inner, axis + 1);
    } else if (axis === shape.length && SCALARS.includes(typeof part)) {
      values.push(typeof part === 'bigint' ? part : Number(part));
    } else {
      throw unexpected('SHAPE', name, axis < shape.length ? `an array of ${shape[axis]}` : 'a number', part);
    }
  };
  add(literal, 0);
  return { shape, values };
}

function denseLiteral(literal: unknown, name: string, againstIntegers: boolean): DenseTensor {
  const { shape, values } = flatten(literal, name);
  const integers = againstIntegers || values.some((value) => typeof value === 'bigint');
  if (integers && values.every((value) => typeof value === 'bigint' || Number.isSafeInteger(value))) {
    const big = values.map(BigInt);
    if (big.every((value) => BigInt.asIntN(64, value) === value)) {
      return { dtype: 'int64', shape, data: BigInt64Array.from(big) };
    }
    if (big.every((value) => BigInt.asUintN(64, value) === value)) {
      return { dtype: 'uint64', shape, data: BigUint64Array.from(big) };
    }
  }
  return { dtype: 'float64', shape, data: Float64Array.from(values, Number) };
}

/**
 * Any tensor, or values as they are typed in a test, in row-major order. Those are float64, unless they are whole and
 * hold a bigint or stand against integers.
 */
export function denseOf(value: unknown, name: string, againstIntegers = false): DenseTensor {
  if (Array.isArray(value) && holdsTensors(value)) {
    const problem = `${name}: expected one tensor, received an array of tensors or other objects`;
    throw new TensorDumpError('ARGUMENT', `${problem}. Give this matcher one at a time.`);
  }
  if (isLiteral(value)) return denseLiteral(value, name, againstIntegers);
  const view = viewOf(value, name);
  return { dtype: view.dtype.name, shape: view.shape, data: denseValues(view) };
}

const holdsIntegers = ({ dtype }: DenseTensor): boolean => !['float', 'complex'].includes(DTYPES[dtype].kind);

/** The two sides of a comparison. Values typed in a test follow the other side, whichever that is. */
export function densePair(value: unknown, wanted: unknown): { received: DenseTensor; expected: DenseTensor } {
  const received = denseOf(value, 'received');
  const expected = denseOf(wanted, 'expected', holdsIntegers(received));
  const follows = holdsIntegers(expected) && isLiteral(value);
  return { received: follows ? denseLiteral(value, 'received', true) : received, expected };
}

/** A number of 1 or more is refused, because `toBeCloseTo` would take it for a count of digits. */
export function toleranceOf(given: unknown, otherKeys: readonly string[] = []): Tolerance {
  if (given === undefined) return {};
  const tolerance = (typeof given === 'number' && given < 1 ? { atol: given } : given) as Tolerance;
  validateTolerance(tolerance);
  checkKeys('OPTION', 'option', tolerance, [...TOLERANCE_KEYS, ...otherKeys]);
  return tolerance;
}
