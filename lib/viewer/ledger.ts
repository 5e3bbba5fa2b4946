import { TensorDumpError } from '../errors.js';
import { formatCount } from '../format.js';
import type { Dump, DumpTensor, TaskBegin, TaskEnd } from '../read/dump.js';
import type { Ref } from './protocol.js';

/** A tensor's inputs and consumers are looked for at least this many tensors before and after it. */
const REACH = 2 ** 14;

export type TaskOrTensor = DumpTensor | TaskBegin | TaskEnd;

/** A part of a dump, held in memory. */
export interface Stretch {
  /** The place of its first tensor. */
  readonly from: number;
  readonly tensors: readonly DumpTensor[];
  readonly events: readonly TaskOrTensor[];
}

export interface Placed {
  readonly tensor: DumpTensor;
  readonly at: number;
}

/** A dump's tensors by their places. It holds one stretch of them, and reaches the rest by passes over the index. */
export class Ledger {
  #held: (Stretch & { to: number }) | undefined;

  /** A running dump is seen only as far as its first `count` tensors. */
  constructor(
    private readonly dump: Dump,
    readonly count = Infinity,
  ) {}

  each(visit: (tensor: DumpTensor, at: number) => void, from = 0, to = this.count): void {
    const end = Math.min(to, this.count);
    const held = this.#holding(from, end);
    if (held) {
      const last = Math.min(end, held.from + held.tensors.length);
      for (let at = from; at < last; at++) visit(held.tensors[at - held.from], at);
      return;
    }
    let at = 0;
    for (const event of this.dump.events()) {
      if (at >= end) break;
      if (event.kind === 'tensor' && at++ >= from) visit(event, at - 1);
    }
  }

  /** In the order given, less those that are gone. */
  pick(places: readonly number[]): Placed[] {
    if (places.length === 0) return [];
    const [first, last] = [Math.min(...places), Math.max(...places)];
    // The next question is likely to be about a tensor of this page.
    if (last - first < REACH) this.around(first);
    const sorted = places.toSorted((a, b) => a - b);
    const found = new Map<number, DumpTensor>();
    this.each((tensor, at) => at === sorted[found.size] && found.set(at, tensor), first, last + 1);
    return places.flatMap((at) => (found.has(at) ? { at, tensor: found.get(at) as DumpTensor } : []));
  }

  around(at: number): Stretch {
    const held = this.#holding(Math.max(0, at - REACH), Math.min(at + REACH, this.count));
    if (held) return held;
    const [from, to] = [Math.max(0, at - 1.25 * REACH), Math.min(at + 1.25 * REACH, this.count)];
    const tensors: DumpTensor[] = [];
    const events: TaskOrTensor[] = [];
    let place = 0;
    for (const event of this.dump.events()) {
      if (event.kind === 'hole' || event.kind === 'note') continue;
      if (event.kind === 'tensor' && place++ >= to) break;
      if (place <= from && from > 0) continue;
      if (event.kind === 'tensor') tensors.push(event);
      events.push(event);
    }
    this.#held = { from, to, tensors, events };
    return this.#held;
  }

  find({ at, name, step }: Ref): Placed {
    const fits = (tensor: DumpTensor) =>
      (step === undefined || tensor.step === step) && (name === undefined || tensor.name === name);
    const { from, tensors } = this.around(at);
    const there: DumpTensor | undefined = tensors[at - from];
    if (there && fits(there)) return { tensor: there, at };

    let nearest: Placed | undefined;
    if (name !== undefined) {
      this.each((tensor, place) => {
        if (fits(tensor) && Math.abs(place - at) < Math.abs((nearest?.at ?? Infinity) - at))
          nearest = { tensor, at: place };
      });
    }
    if (nearest) return nearest;
    const wanted = name === undefined ? `number ${formatCount(at)}` : JSON.stringify(name);
    const when = typeof step === 'number' ? ` at step ${step}` : '';
    throw new TensorDumpError('NOT_FOUND', `the dump has no tensor ${wanted}${when}`);
  }

  #holding(from: number, to: number): Stretch | undefined {
    return this.#held && this.#held.from <= from && to <= this.#held.to ? this.#held : undefined;
  }
}
