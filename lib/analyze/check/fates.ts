// Follows the NaNs of one stream forward, to tell those that matter from those that a guard discards.
import { MOST_EDGES } from '../../native/format.js';
import { isGuard } from '../../native/nan-use.js';
import type { DumpTensor, StreamInfo, TaskBegin, TaskEnd } from '../../read/dump.js';
import { programName } from '../../replayed.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { type Birth, Births, type Descent, holdsNaN, opOf } from './births.js';

/** A NaN that nothing has read after this many tensors is taken to have gone to the program. */
const HORIZON = 2 ** 14;
/** Births that are kept, each of another tensor name. The others are only counted. */
const MOST_LISTED = 20;

/** What became of a NaN that matters. */
export interface Fate extends Descent {
  /** The first task that read it and put out none. */
  swallowedBy?: Operation;
  /** It is in a tensor that no task read. */
  isUnread?: boolean;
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
  /** Births that a guard has discarded at least once. */
  readonly #guarded = new Set<number>();
  readonly #holders = new Set<number>();
  /** The open tasks that may have been given a NaN. The others need not be looked at. */
  readonly #given = new Set<number>();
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
    this.#holders.add(tensor.sequence);
    if (tensor.role === 'input') this.#given.add(tensor.taskId);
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

  addBegin({ id, edges, stream }: TaskBegin): void {
    const lacksEdges = stream.format === 1 || edges.length === MOST_EDGES;
    if (lacksEdges || edges.some(({ source }) => source !== null && this.#holders.has(source))) this.#given.add(id);
  }

  /** `next` is the sequence number of the tensor that follows. */
  addEnd({ stream, id }: TaskEnd, next: number): void {
    const operation = this.#given.delete(id) && this.graph.operation(stream, id, next);
    if (!operation) return;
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
      const birth = sequenceOf(this.#births.of(tensor));
      const discard = this.#listed.get(birth);
      if (begin.nanUse === 'discards') (passesOn ? this.#passed : this.#guarded).add(birth);
      // The tasks inside another one answer for the inputs that they have read.
      if (passesOn || (encloses && !wasUnread)) continue;
      if (begin.nanUse !== 'discards') this.#matters(tensor).swallowedBy ??= outputs.length > 0 ? operation : undefined;
      else if (discard) discard.guard ??= operation;
    }
  }

  /** Takes the NaNs from before a sequence number that are still unread, or still unguarded, to matter. */
  settle(before: number): void {
    for (const [sequence, tensor] of this.#unread) {
      const birth = sequenceOf(this.#births.of(tensor));
      if (sequence >= before && (birth >= before || this.#guarded.has(birth))) continue;
      this.#matters(tensor).isUnread = true;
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
    } else if (event.kind === 'begin') follower.addBegin(event);
    else follower.addEnd(event, latest + 1);
    if (latest - settledAt > HORIZON / 4) {
      follower.settle(latest - HORIZON);
      settledAt = latest;
    }
    if (follower.isSettled) return follower.result();
  }
  follower.settle(Infinity);
  return follower.result();
}
