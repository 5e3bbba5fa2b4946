import type { DumpTensor, TaskBegin } from '../../read/dump.js';
import { type Excerpt, isReadAs } from './excerpt.js';

const holdsNaN = (tensor: DumpTensor): boolean => tensor.stats.nan > 0;
const holdsInf = ({ stats }: DumpTensor): boolean => stats.posInf + stats.negInf > 0;

/** A task records its own copy of each input, under its own key, so only the statistics link it to an earlier output. */
export function fingerprint({ dtype, size, stats }: DumpTensor): string {
  return [dtype, size, stats.nan, stats.posInf, stats.negInf, stats.firstInf, stats.min, stats.max].join();
}

function append<Key>(lists: Map<Key, DumpTensor[]>, key: Key, tensor: DumpTensor): void {
  const list = lists.get(key);
  if (list) list.push(tensor);
  else lists.set(key, [tensor]);
}

/** How the non-finite tensors of an excerpt descend from one another. */
export class Lineage {
  readonly #places = new Map<Excerpt[number], number>();
  readonly #begins = new Map<number, TaskBegin>();
  readonly #tensors: DumpTensor[] = [];
  readonly #byName = new Map<string, DumpTensor[]>();
  readonly #byFingerprint = new Map<string, DumpTensor[]>();
  readonly #inputsByTask = new Map<number, DumpTensor[]>();
  readonly #tasksWithInputs = new Set<number>();

  constructor(excerpt: Excerpt) {
    for (const event of excerpt) {
      if (event.kind === 'tensor' && event.role === 'input') this.#tasksWithInputs.add(event.taskId);
      if (event.kind === 'tensor' && event.finite) continue;
      this.#places.set(event, this.#places.size);
      if (event.kind === 'begin') this.#begins.set(event.id, event);
      else {
        this.#tensors.push(event);
        append(this.#byName, event.name, event);
        if (holdsInf(event)) append(this.#byFingerprint, fingerprint(event), event);
        if (event.role === 'input') append(this.#inputsByTask, event.taskId, event);
      }
    }
  }

  /** The tensors through which an Inf came to this one, from the first that held it on. */
  traceInf(tensor: DumpTensor): DumpTensor[] {
    const path: DumpTensor[] = [];
    for (let at: DumpTensor | undefined = tensor; at; at = this.#sourceOfInf(at)) path.push(at);
    return path.reverse();
  }

  /** The first output with a NaN whose task has inputs, none of them with a NaN. */
  firstBorn(): DumpTensor | undefined {
    return this.#tensors.find((tensor) => {
      const begin = tensor.role === 'output' && !tensor.partial && holdsNaN(tensor) && this.#begins.get(tensor.taskId);
      if (!begin || this.#badInputs(begin).some(holdsNaN)) return false;
      return this.#tasksWithInputs.has(begin.id) || (begin.details.reads?.length ?? 0) > 0;
    });
  }

  /** Always an earlier tensor, so a trace ends. */
  #sourceOfInf(tensor: DumpTensor): DumpTensor | undefined {
    const copies = this.#byFingerprint.get(fingerprint(tensor)) ?? [];
    const made = copies.findLast((copy) => copy.role === 'output' && this.#precedes(copy, tensor));
    if (tensor.role !== 'output') return made ?? copies.find((copy) => this.#precedes(copy, tensor));
    const begin = this.#begins.get(tensor.taskId);
    if (!begin) return undefined;
    // A task that returns the output of a task inside it did not make the Inf itself.
    if (made && made.taskId !== tensor.taskId && this.#precedes(begin, made)) return made;
    // Where a mask meets an overflow, the overflow is the one to follow.
    const inputs = this.#badInputs(begin).filter((input) => holdsInf(input) && this.#precedes(input, tensor));
    return inputs.find((input) => input.stats.posInf > 0) ?? inputs[0];
  }

  #badInputs(begin: TaskBegin): DumpTensor[] {
    const read = (name: string) =>
      this.#byName.get(name)?.findLast((tensor) => this.#precedes(tensor, begin) && isReadAs(name, begin, tensor)) ??
      [];
    return [...(begin.details.reads ?? []).flatMap(read), ...(this.#inputsByTask.get(begin.id) ?? [])];
  }

  #precedes(a: Excerpt[number], b: Excerpt[number]): boolean {
    return (this.#places.get(a) ?? 0) < (this.#places.get(b) ?? 0);
  }
}
