import { ROLES } from '../../native/format.js';
import { type Dtype, isDtype } from '../../tensor/dtypes.js';
import type { Role } from '../dump.js';
import { type Input, refusal } from './source.js';

/**
 * What `export` notes about a tensor, where NumPy and safetensors do not look. With it the tensor reads back under its
 * own name and dtype whatever the format made of them, and pairs up with the one that it was made from.
 */
export interface Origin {
  /** Its file's name, or its key in the archive. */
  readonly key: string;
  /** Absent if the key gives it. */
  readonly name?: string;
  readonly dtype: Dtype;
  readonly step?: number;
  readonly model?: string;
  readonly task?: string;
  readonly role?: Role;
  readonly rank?: number;
}

/** In a folder of `.npy` files: their origins in order, as a JSON array. */
export const MANIFEST_FILE = 'tensordump.json';
/** In safetensors metadata: the key of the same array. */
export const METADATA_KEY = 'tensordump';
/** In an `.npz`: what starts a member's comment if its origin follows. */
export const COMMENT_PREFIX = 'tensordump:';

export const isCount = (value: unknown): value is number => Number.isSafeInteger(value) && (value as number) >= 0;

function isOrigin(value: unknown): value is Origin {
  const { key, name = '', dtype, step = 0, model = '', task = '', role = 'value', rank = 0 } = Object(value);
  return (
    [key, name, model, task].every((text) => typeof text === 'string') &&
    [step, rank].every(isCount) &&
    isDtype(dtype) &&
    ROLES.includes(role)
  );
}

export function parseOrigins(input: Pick<Input, 'label'>, json: string): Origin[] {
  try {
    const origins: unknown = JSON.parse(json);
    if (Array.isArray(origins) && origins.every(isOrigin)) return origins;
  } catch {
    // The message below says more to a user than the parser's.
  }
  throw refusal(
    input,
    'DAMAGED',
    'the names and steps that "tensordump export" noted are damaged. Export it again, to a new path.',
  );
}

/** Pairs the items with their origins, in the origins' order. Items that have none follow. */
export function inOriginalOrder<Item>(items: Map<string, Item>, origins: Origin[]): [Item, Origin | undefined][] {
  const rest = new Map(items);
  const known = origins.flatMap((origin): [Item, Origin][] => {
    const item = rest.get(origin.key);
    return rest.delete(origin.key) ? [[item as Item, origin]] : [];
  });
  return [...known, ...Array.from(rest.values(), (item): [Item, undefined] => [item, undefined])];
}
