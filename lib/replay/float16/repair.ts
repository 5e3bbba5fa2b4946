// Finds the fewest nodes that mend a node's outputs if they stay in float32.
import type { Value } from '../../onnx/elements.js';
import type { NamedValues, NodeCall } from '../node-runner.js';

/** One run of one node on the device. */
export interface Computation {
  readonly call: NodeCall;
  readonly inputs: NamedValues;
  readonly outputs: NamedValues;
}

/** Enough for a normalization that is written out: from its division back to the value that it squares. */
const MOST_DEPTH = 8;
const REMEMBERED_NODES = 64;

/** The latest computations, whose values are kept so that they can be run again. */
export class RecentComputations {
  readonly #recent: Computation[] = [];

  add(computation: Computation): void {
    if (this.#recent.push(computation) > REMEMBERED_NODES) this.#recent.shift();
  }

  /** `last` and what led to its float inputs over at most `depth` nodes, in execution order. */
  #leadingTo(last: Computation, depth: number): Computation[] {
    const depths = new Map<Value, number>([...last.inputs.values()].map((value) => [value, 1]));
    const found = [last];
    for (const earlier of this.#recent.toReversed()) {
      const floats = [...earlier.outputs.values()].filter(({ type }) => type === 'float32');
      const own = Math.min(...floats.map((value) => depths.get(value) ?? Infinity));
      if (own > depth) continue;
      found.push(earlier);
      for (const value of earlier.inputs.values()) depths.set(value, Math.min(own + 1, depths.get(value) ?? Infinity));
    }
    return found.reverse();
  }

  /** The nodes to keep, ending in `last`, or undefined if no nodes nearby mend it. `mends` tries some in float32. */
  async smallestRepair(
    last: Computation,
    mends: (nodes: Computation[]) => Promise<boolean>,
  ): Promise<Computation[] | undefined> {
    let repair = this.#leadingTo(last, MOST_DEPTH);
    if (!(await mends(repair))) return undefined;
    for (let depth = 0; depth < MOST_DEPTH; depth++) {
      const nearer = this.#leadingTo(last, depth);
      if (nearer.length === repair.length || (await mends(nearer))) {
        repair = nearer;
        break;
      }
    }
    for (const doubtful of repair.slice(0, -1)) {
      const fewer = repair.filter((each) => each !== doubtful);
      if (await mends(fewer)) repair = fewer;
    }
    return repair;
  }
}
