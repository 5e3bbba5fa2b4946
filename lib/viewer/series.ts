// The tensors of one name, task, model and process are a series. A long run has few, so each is described only once.
import type { Dataflow } from '../analyze/dataflow.js';
import { isBookkeeping, moduleOf, opOf } from '../analyze/diff/ops.js';
import type { DumpTensor } from '../read/dump.js';
import type { Series } from './order.js';
import type { TensorIndex } from './tensor-index.js';

/** The tasks of later series are not read. A run with so many names does not repeat them, and has no tree to show. */
const MOST_SERIES = 2 ** 16;
/** So many tell whether a dump has modules at all. */
const SAMPLED_SERIES = 2 ** 10;

const EVICTED: Series = { name: '', task: null, model: null, rank: 0, op: null, module: null };

/** The scope in a name such as `dense_1/MatMul`. Outside a task, dots part the name too, as in `layers.0.mlp.weight`. */
function scopeOf({ name, task }: DumpTensor): string | null {
  const parts = name.split(task === null ? /[./]/ : '/').slice(0, -1);
  return parts.filter(Boolean).join('.') || null;
}

export class SeriesIndex {
  /** Series are numbered as they first appear. This has that number for each tensor. */
  readonly #numbers: Uint32Array;
  /** The first tensor of each. */
  readonly #firsts: number[] = [];
  readonly #described: Series[] = [];
  readonly #isBookkeeping: boolean[] = [];

  constructor(
    private readonly tensors: TensorIndex,
    private readonly graph: Dataflow,
  ) {
    const { series } = tensors.columns;
    const keys: number[] = [];
    const numbers = new Map<number, number>();
    this.#numbers = new Uint32Array(tensors.count);
    for (let row = 0, number = -1; row < tensors.count; row++) {
      // Each step repeats the order of the one before, which spares most lookups.
      number = keys[number + 1] === series[row] ? number + 1 : (numbers.get(series[row]) ?? keys.length);
      if (number === keys.length) {
        numbers.set(series[row], number);
        keys.push(series[row]);
        this.#firsts.push(tensors.first + row);
      }
      this.#numbers[row] = number;
    }
  }

  get hasModules(): boolean {
    return this.#firsts.slice(0, SAMPLED_SERIES).some((at) => this.of(at).module !== null);
  }

  /** The same object for all tensors of a series. */
  of(at: number): Series {
    const number = this.#numbers[at - this.tensors.first];
    this.#described[number] ??= this.#describe(this.tensors.get(at), number);
    return this.#described[number];
  }

  /** As the first tensor of its series is. */
  isBookkeeping(at: number): boolean {
    const number = this.#numbers[at - this.tensors.first];
    if (number >= MOST_SERIES) return false;
    if (this.#isBookkeeping[number] === undefined) {
      const tensor = this.tensors.get(this.#firsts[number]);
      this.#isBookkeeping[number] = !!tensor?.replayed && isBookkeeping(tensor, this.of(this.#firsts[number]).op);
    }
    return this.#isBookkeeping[number];
  }

  #describe(tensor: DumpTensor | undefined, number: number): Series {
    if (!tensor) return EVICTED;
    const { name, task, model, rank } = tensor;
    if (number >= MOST_SERIES) return { name, task, model, rank, op: null, module: null };
    const operation = this.graph.operationOf(tensor);
    // The inputs and outputs of a whole graph are named as in `present.0.key`, and are of no module.
    const module = moduleOf(operation) ?? (task !== null && task === model ? null : scopeOf(tensor));
    return { name, task, model, rank, op: opOf(operation), module };
  }
}
