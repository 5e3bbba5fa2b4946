import { runtimeKindOf } from '../../tensor/runtime-tensors.js';
import type { EagerTensor } from './operation.js';

const MAX_DEPTH = 3;

/**
 * The tensors among a model's arguments or results. One alone has the given name, those of an array `NAME.0` and so on,
 * and those of an object their keys.
 */
export function namedTensors(value: unknown, name: string, depth = 0): [string, EagerTensor][] {
  if (typeof value !== 'object' || value === null || depth > MAX_DEPTH) return [];
  if (runtimeKindOf(value)) return [[name, value as EagerTensor]];
  if (Array.isArray(value)) {
    return value.flatMap((item, i) => namedTensors(item, value.length === 1 ? name : `${name}.${i}`, depth + 1));
  }
  // By its name, as the object may be from another realm.
  if (value.constructor?.name !== 'Object') return [];
  return Object.entries(value).flatMap(([key, item]) => namedTensors(item, depth ? `${name}.${key}` : key, depth + 1));
}
