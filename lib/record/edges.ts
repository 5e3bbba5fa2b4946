// Finds the earlier tensor that feeds each operand of a task. A tensor is known by its sequence number in the stream.
import { EDGE_KINDS } from '../layout.js';
import { edgeTo } from '../native/format.js';
import type { TensorData, TensorLike } from '../tensor/tensor.js';

/** Whether a task has two operands, which are the same tensor. */
export function isOneTensor(
  reads: readonly string[],
  inputs: readonly { tensor: TensorLike }[],
  edges: readonly number[],
): boolean {
  if (edges.length !== 2) return false;
  if (reads.length === 2) return reads[0] === reads[1];
  if (inputs.length === 2) return keyOf(inputs[0].tensor) === keyOf(inputs[1].tensor);
  return edges[0] === edges[1] && edges[0] >= EDGE_KINDS.length;
}

/** Bounds the memory of a step in which every name is new. Between this many and twice as many are remembered. */
const REMEMBERED_NAMES = 2 ** 15;

/** The latest tensor of each name in one step. */
export class SequencesByName {
  #newer: Map<string, number | undefined> | undefined;
  #older: Map<string, number | undefined> | undefined;

  /** A dropped tensor has no sequence number. It is still set, so that an older tensor of that name is not found. */
  set(name: string, sequence: number | undefined): void {
    if (this.#newer?.size === REMEMBERED_NAMES) [this.#older, this.#newer] = [this.#newer, undefined];
    this.#newer ??= new Map();
    this.#newer.set(name, sequence);
  }

  get(name: string): number | undefined {
    return (this.#newer?.has(name) ? this.#newer : this.#older)?.get(name);
  }
}

/** A runtime's tensor whose values an adapter does not give. It is still an operand of its task. */
export class Unread {
  readonly shape = [];

  constructor(
    readonly handle: object,
    readonly storage: object | undefined,
  ) {}
}

/** Plain values are known by their array, as the object around it is often made just for the call. */
export function keyOf(tensor: TensorLike): object {
  if (ArrayBuffer.isView(tensor)) return tensor;
  // The `data` of a runtime's own tensor may be a getter that throws.
  const { key, handle } = tensor as TensorData;
  return key ?? handle ?? (Object.hasOwn(tensor, 'data') ? (tensor as TensorData).data : tensor);
}

/** Where the tensors that the program still holds were last recorded. */
export class Producers {
  /** An output's sequence number. For a runtime's tensor that no task made, -2 minus that of its latest copy, or -1. */
  readonly #sequences = new WeakMap<object, number>();

  set(tensor: TensorLike, sequence: number | undefined): void {
    if (sequence === undefined) return void this.#sequences.delete(keyOf(tensor));
    this.#sequences.set(keyOf(tensor), sequence);
    // An alias, such as the output of a Reshape, did not make the values that it shares.
    const { storage } = tensor as TensorData;
    if (storage && !this.#sequences.has(storage)) this.#sequences.set(storage, sequence);
  }

  /** The copies of a runtime's tensor that no task made are linked to one another. */
  setCopy(tensor: TensorLike, sequence = -1): void {
    const { handle, storage } = tensor as TensorData;
    if (handle && !this.hasPutOut(handle, storage)) this.#sequences.set(storage ?? handle, -2 - sequence);
  }

  hasPutOut(handle: object, storage: object | undefined): boolean {
    return this.#find(handle, storage) >= 0;
  }

  /** A tensor that is filtered out is not checked, so it may be anything. */
  edgeFor(tensor: TensorLike, isRecorded: boolean): number {
    if (typeof tensor !== 'object' || tensor === null) return edgeTo('omitted');
    const { handle, storage } = tensor as TensorData;
    const found = this.#find(keyOf(tensor), storage);
    const source = found >= -1 ? found : -2 - found;
    return edgeTo(!isRecorded ? 'omitted' : handle && found < 0 ? 'outside' : 'copied', source);
  }

  #find(key: object, storage: object | undefined): number {
    return this.#sequences.get(key) ?? (storage && this.#sequences.get(storage)) ?? -1;
  }
}
