import type { DumpTensor } from '../../read/dump.js';
import { filterTensors } from '../../read/filter.js';
import type { Catalog } from './catalog.js';

/** The most tensors that are held for a later turn. */
const MOST_HELD = 2 ** 17;

/**
 * Hands out one side's tensors in the order of their partners on the other. That takes one pass if the two orders are
 * roughly alike, and otherwise one for each `MOST_HELD` tensors.
 */
export class Follower {
  #tensors: IterableIterator<DumpTensor>;
  #next = 0;
  readonly #held = new Map<number, DumpTensor>();

  /** `turnAt` gives the position of each tensor's partner, or a negative number. */
  constructor(
    private readonly catalog: Catalog,
    private readonly turnAt: Int32Array,
  ) {
    this.#tensors = filterTensors(catalog.events());
  }

  take(position: number): DumpTensor {
    let tensor = this.#held.get(position);
    if (tensor) this.#held.delete(position);
    else tensor = this.#seek(position);
    return this.catalog.confirm(position, tensor);
  }

  #seek(position: number): DumpTensor | undefined {
    if (position < this.#next) {
      this.#tensors = filterTensors(this.catalog.events());
      this.#next = 0;
    }
    const turn = this.turnAt[position];
    for (;;) {
      const { value } = this.#tensors.next();
      const at = this.#next++;
      if (at === position || !value) return value;
      if (this.turnAt[at] > turn && this.turnAt[at] < turn + MOST_HELD) this.#held.set(at, value);
    }
  }
}
