// The snapshot of a tensor, or of an object of tensors such as the results of an ONNX session.

import { unexpected } from '../../errors.js';
import { writeSafetensors } from '../../export/safetensors.js';
import { formatCount } from '../../format.js';
import { compareTensors, type DenseTensor, type Tolerance } from '../../native/comparison.js';
import { statistics } from '../../native/kernels.js';
import type { Dump, DumpTensor } from '../../read/dump.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { runtimeKindOf } from '../../tensor/runtime-tensors.js';
import { decodeStats, type Stats } from '../../tensor/stats.js';
import { printable } from '../../text.js';
import { label, mismatchLines } from '../matchers/lines.js';
import { denseOf } from '../matchers/operand.js';

/** What a snapshot is taken of. */
export interface Subject {
  write(path: string): void;
  /** How it differs from a snapshot. Empty if it does not. */
  differences(snapshot: Dump): string[];
  /** The names of its tensors that hold a NaN and nothing finite. */
  allNaN(): string[];
  close?(): void;
}

/** The name in the file of a tensor that has none. */
const UNNAMED = 'tensor';
const NAMES_SHOWN = 5;

export const inMemory = (tensor: DumpTensor): DenseTensor => ({
  dtype: tensor.dtype,
  shape: tensor.shape,
  data: tensor.read(),
});

/** How a tensor differs from its snapshot. Another dtype is a difference, since it would change the tolerance too. */
export function changeLines(received: DenseTensor, snapshot: DenseTensor, tolerance: Tolerance): string[] {
  const lines = mismatchLines(received, snapshot, compareTensors(received, snapshot, tolerance), 'snapshot');
  if (received.dtype === snapshot.dtype) return lines;
  return [`the dtypes differ: received ${label(received)}, snapshot ${label(snapshot)}`, ...lines];
}

export function namesLine(what: string, names: readonly string[]): string {
  const more = names.length > NAMES_SHOWN ? ` and ${formatCount(names.length - NAMES_SHOWN)} more` : '';
  return `${what}: ${printable(names.slice(0, NAMES_SHOWN).join(', '))}${more}`;
}

/** Names the tensors that have no partner. */
function unpairedLines(onlyReceived: readonly string[], onlyInSnapshot: readonly string[]): string[] {
  return Object.entries({ 'not in the snapshot': onlyReceived, 'only in the snapshot': onlyInSnapshot })
    .filter(([, names]) => names.length > 0)
    .map(([where, names]) => namesLine(where, names));
}

/** Infinities may lie among the NaNs. */
export const isAllNaN = ({ nan, min }: Stats): boolean => nan > 0 && min === null;

/** `{ data }` alone is one tensor, but `{ data, mask }` is two. */
function isOneTensor(value: unknown): boolean {
  if (typeof value !== 'object' || value === null || Array.isArray(value) || ArrayBuffer.isView(value)) return true;
  if (runtimeKindOf(value)) return true;
  const { data, shape: _shape, dtype: _dtype, strides: _strides, ...rest } = value as Record<string, unknown>;
  return ArrayBuffer.isView(data) && !Object.values(rest).some((part) => typeof part === 'object' && part !== null);
}

export function tensorsSubject(received: unknown, tolerance: Tolerance): Subject {
  const isOne = isOneTensor(received);
  const given = isOne ? [[UNNAMED, received] as const] : Object.entries(received as object);
  if (given.length === 0)
    throw unexpected('ARGUMENT', 'received', 'a tensor, an object of tensors or a dump', received);
  const tensors = new Map(given.map(([name, value]) => [name, denseOf(value, isOne ? 'received' : name)]));
  return {
    write(path) {
      writeSafetensors(
        path,
        [...tensors].map(([name, tensor]) => ({ name, ...tensor })),
      );
    },
    allNaN: () =>
      [...tensors]
        .filter(([, { dtype, data }]) => isAllNaN(decodeStats(statistics(DTYPES[dtype], data))))
        .map(([name]) => name),
    differences(snapshot) {
      const stored = new Map([...snapshot.tensors()].map((tensor) => [tensor.name, tensor]));
      const lacking = (one: Map<string, unknown>, other: Map<string, unknown>) =>
        [...one.keys()].filter((name) => !other.has(name));
      const changes = [...tensors].flatMap(([name, tensor]) => {
        const partner = stored.get(name);
        const lines = partner ? changeLines(tensor, inMemory(partner), tolerance) : [];
        return isOne || lines.length === 0
          ? lines
          : [`${printable(name)}:`, ...lines.map((line) => line && `  ${line}`)];
      });
      return [...unpairedLines(lacking(tensors, stored), lacking(stored, tensors)), ...changes];
    },
  };
}
