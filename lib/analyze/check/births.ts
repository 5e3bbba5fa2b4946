// Traces a NaN back along the graph, to the tensor in which it first shows.
import { isGuard } from '../../native/nan-use.js';
import type { DumpTensor } from '../../read/dump.js';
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
  /** A guard on the way removed some NaNs, and the dump does not show that those which are left are of this birth. */
  readonly thinnedBy?: Operation;
}

export const holdsNaN = (tensor: DumpTensor): boolean => !tensor.finite && tensor.stats.nan > 0;
export const opOf = ({ begin }: Operation): string => begin.details.op ?? begin.name;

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
    const guard = tensor.role === 'output' ? this.graph.operationOf(tensor) : null;
    if (guard?.begin.nanUse !== 'discards' || !isGuard(opOf(guard))) return earliest;
    const share = ({ stats, size }: DumpTensor) => stats.nan / size;
    if (parents.length === 1 && share(parents[0]) === share(tensor)) return earliest;
    return this.#byElement(tensor, guard);
  }

  #earliest(tensors: readonly DumpTensor[]): Descent {
    const descents = tensors.map((tensor) => this.of(tensor));
    return descents.reduce((a, b) => (b.birth.tensor.sequence < a.birth.tensor.sequence ? b : a));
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
      else return { ...this.#earliest(parents), thinnedBy: guard };
    }
  }
}
