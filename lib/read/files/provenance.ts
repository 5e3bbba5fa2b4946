import { ROLES } from '../../layout.js';
import { type Dtype, isDtype } from '../../tensor/dtypes.js';
import type { Role } from '../dump.js';
import { type Input, refusal } from './source.js';

/**
 * What `export` notes about a tensor, where NumPy and safetensors do not look. With it the tensor reads back under its
 * own name and dtype whatever the format made of them, and pairs up with the one that it was made from.
 */
export interface Provenance {
  /** Its file's name, or its key in the archive. */
  readonly key: string;
  /** Absent if the key gives it. */
  readonly name?: string;
  readonly dtype: Dtype;
  readonly step?: number;
  readonly model?: string;
  readonly label?: string;
  readonly task?: string;
  readonly role?: Role;
  readonly rank?: number;
  /** Which of its rank's processes it is from, counted from 0 in the order that they appear. */
  readonly origin?: number;
  readonly replayed?: true;
}

/** In a folder of `.npy` files: their provenances in order, as a JSON array. */
export const MANIFEST_FILE = 'tensordump.json';
/** In safetensors metadata: the key of the same array. */
export const METADATA_KEY = 'tensordump';
/** In an `.npz`: what starts a member's comment if its provenance follows. */
export const COMMENT_PREFIX = 'tensordump:';

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

function isProvenance(value: unknown): value is Provenance {
  const { key, name = '', dtype, model = '', label = '', task = '', role = 'value' } = Object(value);
  const { step = 0, rank = 0, origin = 0 } = Object(value);
  return (
    [key, name, model, label, task].every((text) => typeof text === 'string') &&
    [step, rank, origin].every(isCount) &&
    isDtype(dtype) &&
    ROLES.includes(role)
  );
}

export function parseProvenances(input: Pick<Input, 'label'>, json: string): Provenance[] {
  try {
    const list: unknown = JSON.parse(json);
    if (Array.isArray(list) && list.every(isProvenance)) return list;
    throw new TypeError('not a list of provenances');
  } catch {
    const problem = 'the names and steps that "tensordump export" noted are damaged. Export it again, to a new path.';
    throw refusal(input, 'DAMAGED', problem);
  }
}

/** The items with their provenances, in the order of those. Items that have none follow. */
export function* inOriginalOrder<Item extends { name: string }>(
  items: readonly Item[],
  provenances: readonly Provenance[],
): Generator<[Item, Provenance?]> {
  const byName = new Map(items.map((item) => [item.name, item]));
  for (const provenance of provenances) {
    const item = byName.get(provenance.key);
    if (byName.delete(provenance.key)) yield [item as Item, provenance];
  }
  for (const item of byName.values()) yield [item];
}
