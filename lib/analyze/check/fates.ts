// Follows the NaNs of one stream forward, to tell those that matter from those that a guard discards.
import { isGuard } from '../../native/nan-use.js';
import type { DumpTensor, StreamInfo } from '../../read/dump.js';
import { programName } from '../../replayed.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { type Birth, Births, type Descent, holdsNaN, opOf } from './births.js';

/** A NaN that nothing has read after this many tensors is taken to have gone to the program. */
const HORIZON = 2 ** 14;
/** Births that are kept, each of another tensor name. The others are only counted. */
const MOST_LISTED = 20;

/** What became of a NaN that matters. */
export interface Fate extends Descent {
  /** The task that read it and put out none, unless it also reached a result. */
  swallowedBy?: Operation;
  /** It is in an output that the program got. */
  isResult?: boolean;
  /** It is in the replay's value of an output, and not in the program's. */
  isOnlyReplayed?: boolean;
}

export interface Discard {
  readonly birth: Birth;
  guard?: Operation;
}

export interface Fates {
  /** The first that matters. One that only a replay has gives way to any of the program's. */
  readonly main: Fate | null;
  /** Those that were born before it. */
  readonly discarded: { readonly count: number; readonly first: readonly Discard[] };
}

const sequenceOf = ({ birth }: Descent): number => birth.tensor.sequence;

class Follower {
  readonly #births: Births;
  /** In the order recorded, and by their sequence numbers. */
  readonly #unread = new Map<number, DumpTensor>();
  readonly #fates = new Map<number, Fate>();
  readonly #born: number[] = [];
  readonly #listed = new Map<number, Discard>();
  readonly #listedSeries = new Set<number>();
  /** Births that a guard let through, perhaps along with a later one. */
  readonly #passed = new Set<number>();
  /** The replay's values of outputs, until the program's own come. */
  readonly #replayedOutputs = new Map<string, Fate>();
  /** No later NaN can come before this one. */
  isSettled = false;

  constructor(private readonly graph: Dataflow) {
    this.#births = new Births(graph);
  }

  addTensor(tensor: DumpTensor): void {
    const replayed =
      tensor.replayed || this.#replayedOutputs.size === 0 ? undefined : this.#replayedOutputs.get(tensor.name);
    if (replayed && tensor.role === 'output') {
      this.#replayedOutputs.delete(tensor.name);
      replayed[holdsNaN(tensor) ? 'isResult' : 'isOnlyReplayed'] = true;
    }
    if (!holdsNaN(tensor)) return;
    const { birth } = this.#births.of(tensor);
    if (birth.tensor.sequence === tensor.sequence) this.#addBirth(birth);
    const { begin } = this.graph.operationOf(tensor) ?? {};
    const source = this.graph.sourceOf(tensor)?.tensor;
    // A copy stands for its source from here on, unless its task only looks at it.
    if (source && tensor.role === 'input' && begin?.nanUse === 'ignores') return;
    if (source) this.#unread.delete(source.sequence);
    this.#unread.set(tensor.sequence, tensor);
    if (tensor.role !== 'output' || !begin?.replayed) return;
    if (!tensor.replayed) this.#matters(tensor).isResult = true;
    else if (programName(tensor.name) !== tensor.name)
      this.#replayedOutputs.set(programName(tensor.name), this.#matters(tensor));
    this.isSettled = this.#fates.get(this.#born[0])?.isResult === true;
  }

  addOperation(operation: Operation): void {
    const { begin, operands, outputs, encloses } = operation;
    const given = operands.flatMap(({ tensor }) => (tensor && holdsNaN(tensor) ? tensor : []));
    const passesOn = given.length > 0 && outputs.some(holdsNaN);
    for (const tensor of given) {
      // A table with a NaN is at fault, whichever rows were looked up this time.
      const isLookup = begin.nanUse === 'discards' && tensor.role === 'value' && !isGuard(opOf(operation));
      if (!passesOn && (begin.nanUse === 'ignores' || isLookup)) continue;
      const wasUnread = this.#unread.delete(tensor.sequence);
      const source = begin.nanUse === 'ignores' && this.graph.sourceOf(tensor);
      if (source) this.#unread.delete(source.tensor.sequence);
      const discard = this.#listed.get(sequenceOf(this.#births.of(tensor)));
      if (passesOn && begin.nanUse === 'discards') this.#passed.add(sequenceOf(this.#births.of(tensor)));
      // The tasks inside another one answer for the inputs that they have read.
      if (passesOn || (encloses && !wasUnread)) continue;
      if (begin.nanUse !== 'discards') this.#matters(tensor).swallowedBy ??= outputs.length > 0 ? operation : undefined;
      else if (discard) discard.guard ??= operation;
    }
  }

  /** Takes the NaNs before a sequence number that are still unread to matter. */
  settle(before: number): void {
    for (const [sequence, tensor] of this.#unread) {
      if (sequence >= before) break;
      this.#matters(tensor).swallowedBy = undefined;
      this.#unread.delete(sequence);
    }
    const { main } = this.result();
    this.isSettled = main !== null && !isEvidenceOnly(main) && sequenceOf(main) < before;
  }

  result(): Fates {
    const fates = [...this.#fates.values()].sort((a, b) => sequenceOf(a) - sequenceOf(b));
    const main = fates.find((fate) => !isEvidenceOnly(fate)) ?? fates[0] ?? null;
    const end = fates.length > 0 ? sequenceOf(fates[0]) : Infinity;
    // What passed a guard beside the main NaN may have gone on with it.
    const isDiscarded = (sequence: number) => sequence < end && !(main && this.#passed.has(sequence));
    const first = [...this.#listed].flatMap(([sequence, discard]) => (isDiscarded(sequence) ? discard : []));
    return { main, discarded: { count: this.#born.filter(isDiscarded).length, first } };
  }

  #addBirth(birth: Birth): void {
    const { sequence, series } = birth.tensor;
    this.#born.push(sequence);
    if (this.#listed.size === MOST_LISTED || this.#listedSeries.has(series)) return;
    this.#listedSeries.add(series);
    this.#listed.set(sequence, { birth });
  }

  #matters(tensor: DumpTensor): Fate {
    const descent = this.#births.of(tensor);
    const fate = this.#fates.get(sequenceOf(descent)) ?? { ...descent };
    // One way round every guard is enough to show that this birth matters.
    this.#fates.set(sequenceOf(descent), Object.assign(fate, { thinnedBy: descent.thinnedBy && fate.thinnedBy }));
    return fate;
  }
}

export const isEvidenceOnly = ({ isOnlyReplayed, isResult }: Fate): boolean => isOnlyReplayed === true && !isResult;

/** `first` is the sequence number of the stream's first tensor with a NaN. */
export function followNaNs(graph: Dataflow, stream: StreamInfo, first: number): Fates {
  const follower = new Follower(graph);
  let [latest, settledAt] = [first, first];
  for (const event of graph.eventsFrom(stream, first, 1, Infinity)) {
    if (event.kind === 'tensor') {
      latest = event.sequence;
      follower.addTensor(event);
    } else if (event.kind === 'end') {
      const operation = graph.operation(stream, event.id, latest + 1);
      if (operation) follower.addOperation(operation);
    }
    if (latest - settledAt > HORIZON / 4) {
      follower.settle(latest - HORIZON);
      settledAt = latest;
    }
    if (follower.isSettled) return follower.result();
  }
  follower.settle(Infinity);
  return follower.result();
}
