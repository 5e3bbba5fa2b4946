import type { DumpTensor } from '../../read/dump.js';

/** A trace through more tensors than this is given up, and the dump then cannot tell. */
const MOST_TRACED = 2 ** 15;

/** What lies behind some tensors, as far as `parentsOf` leads. */
export class Ancestry {
  /** By sequence number, each with the tensor that it was reached from. */
  readonly reached = new Map<number, { readonly tensor: DumpTensor; readonly child: DumpTensor | null }>();
  /** Those with no parents, in the order found. */
  readonly roots: DumpTensor[] = [];
  readonly isWhole: boolean;

  constructor(from: readonly DumpTensor[], parentsOf: (tensor: DumpTensor) => readonly DumpTensor[]) {
    const stack = from.toReversed().map((tensor) => ({ tensor, child: null as DumpTensor | null }));
    while (stack.length > 0 && this.reached.size < MOST_TRACED) {
      const [next] = stack.splice(-1);
      if (this.reached.has(next.tensor.sequence)) continue;
      this.reached.set(next.tensor.sequence, next);
      const parents = parentsOf(next.tensor);
      if (parents.length === 0) this.roots.push(next.tensor);
      for (const tensor of parents.toReversed()) stack.push({ tensor, child: next.tensor });
    }
    this.isWhole = stack.length === 0;
  }

  some(isWanted: (tensor: DumpTensor) => boolean): boolean {
    return [...this.reached.values()].some(({ tensor }) => isWanted(tensor));
  }

  /** The tensors that lead from a root to where the trace began, without that root. */
  pathFrom(root: DumpTensor): DumpTensor[] {
    const path: DumpTensor[] = [];
    for (let at = this.reached.get(root.sequence)?.child; at; at = this.reached.get(at.sequence)?.child) path.push(at);
    return path;
  }
}
