// Traces a NaN back along the graph, to the tensor in which it first shows.
import { isGuard, opName } from '../../native/nan-use.js';
import type { DumpTensor } from '../../read/dump.js';
import type { Stats } from '../../tensor/stats.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { kindOf } from './causes.js';
import { elementBehind } from './origin.js';

/** A stream with more NaNs than this forgets the births of the older ones, and traces them again if it must. */
const MOST_REMEMBERED = 2 ** 16;

export interface Birth {
  readonly tensor: DumpTensor;
  /** The element, where it is not the tensor's first NaN. */
  readonly index?: number;
}

export interface Descent {
  /** The earliest that reaches the tensor. */
  readonly birth: Birth;
  /** A later one that reaches it too. */
  readonly rival?: Birth;
  /** A task on the way removed some NaNs, and the dump does not show whose are left. */
  readonly thinnedBy?: Operation;
  /** The way rests on a link by statistics, of a tensor that has nothing but NaNs to be told by. */
  readonly isGuessed?: boolean;
}

export const holdsNaN = (tensor: DumpTensor): boolean => !tensor.finite && tensor.stats.nan > 0;
export const opOf = ({ begin }: Operation): string => opName(begin.details.op, begin.name);

/** Whether an output has more bad elements than broadcasting those of its operands would give it. */
export function hasMore(
  output: DumpTensor,
  operands: readonly DumpTensor[],
  countOf: (stats: Stats) => number,
): boolean {
  const brought = operands.reduce((sum, { stats, size }) => sum + (countOf(stats) * output.size) / size, 0);
  return countOf(output.stats) > brought;
}

/** For one stream. */
export class Births {
  #known = new Map<number, Descent>();
  #older = new Map<number, Descent>();

  constructor(private readonly graph: Dataflow) {}

  /** With no recursion, as a chain may be a million tasks long. */
  of(tensor: DumpTensor): Descent {
    const stack = [tensor];
    for (let top = stack.at(-1); top; top = stack.at(-1)) {
      const parents = this.#get(top) ? undefined : this.graph.parentsOf(top).filter(holdsNaN);
      const untraced = parents?.find((parent) => !this.#get(parent));
      if (untraced) stack.push(untraced);
      else if (stack.pop() && parents) this.#set(top, this.#descend(top, parents));
    }
    return this.#get(tensor) as Descent;
  }

  #get({ sequence }: DumpTensor): Descent | undefined {
    return this.#known.get(sequence) ?? this.#older.get(sequence);
  }

  #set({ sequence }: DumpTensor, descent: Descent): void {
    if (this.#known.size === MOST_REMEMBERED) [this.#older, this.#known] = [this.#known, new Map()];
    this.#known.set(sequence, descent);
  }

  #descend(tensor: DumpTensor, parents: readonly DumpTensor[]): Descent {
    if (parents.length === 0) return { birth: { tensor } };
    const earliest = this.#earliest(parents);
    const source = this.graph.sourceOf(tensor);
    if (source) return source.inferred && tensor.stats.min === null ? { ...earliest, isGuessed: true } : earliest;
    const operation = this.graph.operationOf(tensor) as Operation;
    const op = opOf(operation);
    if (operation.begin.nanUse !== 'discards') {
      const addsMore = !earliest.rival && kindOf(op)?.elementwise && hasMore(tensor, parents, ({ nan }) => nan);
      return addsMore ? { ...earliest, rival: { tensor } } : earliest;
    }
    const thinned = earliest.rival ? { ...earliest, thinnedBy: operation } : earliest;
    if (!isGuard(op)) return parents.length > 1 || tensor.stats.nan < parents[0].stats.nan ? thinned : earliest;
    const share = ({ stats, size }: DumpTensor) => stats.nan / size;
    return parents.length === 1 && share(parents[0]) === share(tensor) ? earliest : this.#byElement(tensor, operation);
  }

  #earliest(tensors: readonly DumpTensor[]): Descent {
    const [first, ...others] = tensors
      .map((tensor) => this.of(tensor))
      .sort((a, b) => a.birth.tensor.sequence - b.birth.tensor.sequence);
    const rival = others.find(({ birth }) => birth.tensor.sequence !== first.birth.tensor.sequence)?.birth;
    return rival && !first.rival ? { ...first, rival } : first;
  }

  /** The NaN that a guard lets through may be another than the one that it is there for. */
  #byElement(output: DumpTensor, guard: Operation): Descent {
    let [tensor, index] = [output, output.stats.firstNaN as number];
    for (;;) {
      const parents = this.graph.parentsOf(tensor).filter(holdsNaN);
      if (parents.length === 0) return this.of(tensor);
      const operation = this.graph.sourceOf(tensor) ? null : this.graph.operationOf(tensor);
      const isElementwise = !operation || isGuard(opOf(operation)) || kindOf(opOf(operation))?.elementwise;
      const elements = parents.map((parent) => (isElementwise ? elementBehind(parent, tensor, index) : null));
      const at = elements.findIndex((element) => Number.isNaN(element?.value));
      if (at >= 0) [tensor, index] = [parents[at], elements[at]?.index as number];
      else if (elements.every(Boolean)) return { birth: { tensor, index } };
      else break;
    }
    const descent = tensor === output ? this.#earliest(this.graph.parentsOf(output).filter(holdsNaN)) : this.of(tensor);
    return descent.rival ? { ...descent, thinnedBy: guard } : descent;
  }
}
