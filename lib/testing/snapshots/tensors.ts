// The snapshot of a tensor, or of an object or an array of tensors, such as the results of an ONNX session.

import { unexpected } from '../../errors.js';
import { writeSafetensors } from '../../export/safetensors.js';
import { formatCount } from '../../format.js';
import { compareTensors, type DenseTensor, type Tolerance } from '../../native/comparison.js';
import { denseStats } from '../../native/kernels.js';
import type { Dump, DumpTensor } from '../../read/dump.js';
import { runtimeKindOf } from '../../tensor/runtime-tensors.js';
import type { Stats } from '../../tensor/stats.js';
import { printable } from '../../text.js';
import { indented, label, mismatchLines } from '../matchers/lines.js';
import { denseOf, holdsTensors } from '../matchers/operand.js';

/** What a snapshot is taken of. */
export interface SnapshotSubject {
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
/** An object may hold itself. */
const DEEPEST_GROUP = 4;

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

/** One line, or none if there are no names. */
export function namesLines(what: string, names: readonly string[]): string[] {
  const more = names.length > NAMES_SHOWN ? ` and ${formatCount(names.length - NAMES_SHOWN)} more` : '';
  return names.length > 0 ? [`${what}: ${printable(names.slice(0, NAMES_SHOWN).join(', '))}${more}`] : [];
}

/** Infinities may lie among the NaNs. */
export const isAllNaN = ({ nan, min }: Stats): boolean => nan > 0 && min === null;

/** `{ data }` alone is one tensor, but `{ data, mask }` is two. */
function isOneTensor(value: unknown): boolean {
  if (Array.isArray(value)) return !holdsTensors(value);
  if (typeof value !== 'object' || value === null || ArrayBuffer.isView(value)) return true;
  if (runtimeKindOf(value)) return true;
  const { data, shape: _shape, dtype: _dtype, strides: _strides, ...rest } = value as Record<string, unknown>;
  return ArrayBuffer.isView(data) && !Object.values(rest).some((part) => typeof part === 'object' && part !== null);
}

/** The tensors of an object or an array under their keys, and those of one inside it as `key.0` and so on. */
function membersOf(group: object, path: readonly string[] = []): (readonly [string, unknown])[] {
  return Object.entries(group).flatMap(([key, value]) => {
    // By its name, as the object may be from another realm.
    const isPlain = Array.isArray(value) || value?.constructor?.name === 'Object';
    const isGroup = isPlain && path.length < DEEPEST_GROUP && !isOneTensor(value) && Object.keys(value).length > 0;
    return isGroup ? membersOf(value, [...path, key]) : [[[...path, key].join('.'), value] as const];
  });
}

export function tensorsSubject(received: unknown, tolerance: Tolerance): SnapshotSubject {
  const isOne = isOneTensor(received);
  const given = isOne ? [[UNNAMED, received] as const] : membersOf(received as object);
  if (given.length === 0)
    throw unexpected('ARGUMENT', 'received', 'a tensor, an object or array of tensors, or a dump', received);
  const tensors = given.map(([name, value]) => ({ name, ...denseOf(value, isOne ? 'received' : name) }));
  return {
    write: (path) => writeSafetensors(path, tensors),
    allNaN: () => tensors.filter((tensor) => isAllNaN(denseStats(tensor))).map(({ name }) => name),
    differences(snapshot) {
      const stored = new Map([...snapshot.tensors()].map((tensor) => [tensor.name, tensor]));
      const added = tensors.map(({ name }) => name).filter((name) => !stored.has(name));
      const changes = tensors.flatMap(({ name, ...tensor }) => {
        const partner = stored.get(name);
        stored.delete(name);
        const lines = partner ? changeLines(tensor, inMemory(partner), tolerance) : [];
        return isOne || lines.length === 0 ? lines : [`${printable(name)}:`, ...indented(lines)];
      });
      const lost = [...stored.keys()];
      return [...namesLines('not in the snapshot', added), ...namesLines('only in the snapshot', lost), ...changes];
    },
  };
}
