import type { DumpTensor, StreamInfo } from '../read/dump.js';

/** A tensor as plain data: a line of `ls --json`. */
export type TensorRow = Pick<
  DumpTensor,
  | 'name'
  | 'step'
  | 'task'
  | 'role'
  | 'dtype'
  | 'shape'
  | 'stored'
  | 'stats'
  | 'model'
  | 'label'
  | 'rank'
  | 'marked'
  | 'partial'
  | 'replayed'
> & { process: Process | null };

/** The process or worker thread that recorded something. A file of tensors has none. */
export type Process = Pick<StreamInfo, 'host' | 'pid' | 'thread'>;

export const processOf = (stream: Process | null): Process | null =>
  stream && { host: stream.host, pid: stream.pid, thread: stream.thread };

export function describeTensor(tensor: DumpTensor): TensorRow {
  const { name, step, task, role, dtype, shape, stored, stats, model, label, rank, marked, partial, replayed } = tensor;
  const process = processOf(tensor.stream);
  return {
    name,
    step,
    task,
    role,
    dtype,
    shape,
    stored,
    stats,
    model,
    label,
    rank,
    marked,
    partial,
    replayed,
    process,
  };
}

/** The bytes of values that the dump holds for it. */
export const storedBytes = (tensor: DumpTensor): number => (tensor.stored ? tensor.byteLength : 0);

export const holdsNaN = (tensor: DumpTensor): boolean => !tensor.finite && tensor.stats.nan > 0;
export const holdsInf = (tensor: DumpTensor): boolean => !tensor.finite && tensor.stats.firstInf !== null;
