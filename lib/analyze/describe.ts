import type { DumpTensor } from '../read/dump.js';

/** A tensor as plain data: a line of `ls --json`. */
export type TensorRow = Pick<
  DumpTensor,
  'name' | 'step' | 'task' | 'role' | 'dtype' | 'shape' | 'stored' | 'stats' | 'model' | 'rank' | 'marked' | 'partial'
>;

export function describeTensor(tensor: DumpTensor): TensorRow {
  const { name, step, task, role, dtype, shape, stored, stats, model, rank, marked, partial } = tensor;
  return { name, step, task, role, dtype, shape, stored, stats, model, rank, marked, partial };
}

/** The bytes of values that the dump holds for it. */
export const storedBytes = (tensor: DumpTensor): number => (tensor.stored ? tensor.byteLength : 0);
