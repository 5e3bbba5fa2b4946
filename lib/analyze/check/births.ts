// Traces a NaN back along the graph, to the tensor in which it first shows.
import { isGuard, opName } from '../../native/nan-use.js';
import type { DumpTensor } from '../../read/dump.js';
import type { Stats } from '../../tensor/stats.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { holdsNaN } from '../describe.js';
import { kindOf } from './causes.js';
import { elementBehind } from './explain.js';

export interface Birth {
  readonly tensor: DumpTensor;
  /** The element, where it is not the tensor's first NaN. */
  readonly index?: number;
}

/** Where the NaNs of a tensor come from. */
export interface Lineage {
  /** The earliest that reaches the tensor. */
  readonly birth: Birth;
  /** A later one that reaches it too. */
  readonly rival?: Birth;
  /** A task on the way removed some NaNs, and the dump does not show whose are left. */
  readonly thinnedBy?: Operation;
  /** A link on the way was made by statistics that say too little, as the finite values are none or all alike. */
  readonly isGuessed?: boolean;
  /** The sequence number of the latest input that such a link took for a copy. */
  readonly guessedInput?: number;
}

export const opNameOf = ({ begin }: Operation): string => opName(begin.details.op, begin.name);

/** Whether an output has more bad elements than broadcasting those of its operands would give it. */
export function hasMore(
  output: DumpTensor,
  operands: readonly DumpTensor[],
  countOf: (stats: Stats) => number,
): boolean {
  const brought = operands.reduce((sum, { stats, size }) => sum + (countOf(stats) * output.size) / size, 0);
  return countOf(output.stats) > brought;
}

/** Finds and remembers the lineage of each tensor with a NaN in one stream. */
export class Births {
  /** By sequence number. */
  readonly #known = new Map<number, Lineage>();

  /** A tensor with a parent that `isFollowed` refuses counts as a birth. */
  constructor(
    private readonly graph: Dataflow,
    private readonly isFollowed?: (parent: DumpTensor, child: DumpTensor) => boolean,
  ) {}

  /** With no recursion, as a chain may be a million tasks long. */
  of(tensor: DumpTensor): Lineage {
    const stack = [tensor];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const parents = this.#known.has(top.sequence) ? undefined : this.#parentsOf(top);
      const untraced = parents?.find(({ sequence }) => !this.#known.has(sequence));
      if (untraced) stack.push(untraced);
      else if (stack.pop() && parents) this.#known.set(top.sequence, this.#descend(top, parents));
    }
    return this.#known.get(tensor.sequence) as Lineage;
  }

  #parentsOf(tensor: DumpTensor): DumpTensor[] {
    const parents = this.graph.parentsOf(tensor).filter(holdsNaN);
    return parents.some((parent) => this.isFollowed?.(parent, tensor) === false) ? [] : parents;
  }

  #descend(tensor: DumpTensor, parents: readonly DumpTensor[]): Lineage {
    if (parents.length === 0) return { birth: { tensor } };
    const earliest = this.#earliest(parents);
    const source = this.graph.sourceOf(tensor);
    const operation = this.graph.operationOf(tensor) as Operation;
    // The parts of a compiled function are recorded only if they give its outputs.
    const isOfParts = tensor.role === 'output' && operation?.begin.details.op === 'jit';
    const isGuessed = source?.inferred && tensor.stats.min === tensor.stats.max && !isOfParts;
    if (isGuessed) return { ...earliest, isGuessed, ...(tensor.role === 'input' && { guessedInput: tensor.sequence }) };
    if (source) return earliest;
    const op = opNameOf(operation);
    if (operation.begin.nanUse !== 'discards') {
      const addsMore = !earliest.rival && kindOf(op)?.elementwise && hasMore(tensor, parents, ({ nan }) => nan);
      return addsMore ? { ...earliest, rival: { tensor } } : earliest;
    }
    const thinned = earliest.rival ? { ...earliest, thinnedBy: operation } : earliest;
    if (!isGuard(op)) return parents.length > 1 || tensor.stats.nan < parents[0].stats.nan ? thinned : earliest;
    const share = ({ stats, size }: DumpTensor) => stats.nan / size;
    return parents.length === 1 && share(parents[0]) === share(tensor) ? earliest : this.#byElement(tensor, operation);
  }

  #earliest(tensors: readonly DumpTensor[]): Lineage {
    const [first, ...others] = tensors
      .map((tensor) => this.of(tensor))
      .sort((a, b) => a.birth.tensor.sequence - b.birth.tensor.sequence);
    const rival = others.find(({ birth }) => birth.tensor.sequence !== first.birth.tensor.sequence)?.birth;
    return rival && !first.rival ? { ...first, rival } : first;
  }

  /** The NaN that a guard lets through may be another than the one that it is there for. */
  #byElement(output: DumpTensor, guard: Operation): Lineage {
    let [tensor, index] = [output, output.stats.firstNaN as number];
    for (;;) {
      const parents = this.#parentsOf(tensor);
      if (parents.length === 0) return this.of(tensor);
      const operation = this.graph.sourceOf(tensor) ? null : this.graph.operationOf(tensor);
      const isElementwise = !operation || isGuard(opNameOf(operation)) || kindOf(opNameOf(operation))?.elementwise;
      const elements = parents.map((parent) => (isElementwise ? elementBehind(parent, tensor, index) : null));
      const at = elements.findIndex((element) => Number.isNaN(element?.value));
      if (at >= 0) [tensor, index] = [parents[at], elements[at]?.index as number];
      else if (elements.every(Boolean)) return { birth: { tensor, index } };
      else break;
    }
    const lineage = tensor === output ? this.#earliest(this.graph.parentsOf(output).filter(holdsNaN)) : this.of(tensor);
    return lineage.rival ? { ...lineage, thinnedBy: guard } : lineage;
  }
}
