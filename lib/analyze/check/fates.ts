// Follows the NaNs of one stream forward, to tell those that matter from those that a guard discards.
import { MOST_EDGES } from '../../layout.js';
import { programName } from '../../names.js';
import { isGuard, isOpaque, isSplit, PROGRAM_READ } from '../../native/nan-use.js';
import type { DumpTensor, StreamInfo, TaskBegin, TaskEnd } from '../../read/dump.js';
import type { GraphEvent } from '../dataflow/blocks.js';
import type { Dataflow, Operation } from '../dataflow.js';
import { holdsNaN } from '../describe.js';
import { Births, type Lineage, opNameOf } from './births.js';
import { kindOf } from './causes.js';
import { type Discarded, Discards } from './discards.js';
import type { Scanned } from './explain.js';
import type { NaNStep } from './nan-steps.js';

/** A NaN that matters is still followed for this many tensors, to see what becomes of it. */
const HORIZON = 2 ** 14;
/** While a NaN waits for a guard, every later tensor with a NaN is held. After this many, the dump cannot tell. */
const MOST_HELD = 2 ** 16;

/** What became of a NaN that matters. */
export interface Fate extends Lineage {
  /** The first task that computed with it and put out none. */
  swallowedBy?: Operation;
  /** It could not be followed to its end, so a guard may have discarded it. */
  isLost?: boolean;
  /** It is in a tensor that no task read. */
  isUnread?: boolean;
  /** It is in values that the program got. */
  isResult?: boolean;
  /** It is in the replay's value of an output, and not in the program's. */
  isOnlyReplayed?: boolean;
}

export interface Fates {
  /** The first that matters. One that only a replay has gives way to any of the program's. */
  readonly main: Fate | null;
  readonly discarded: Discarded;
}

/** A tensor with a NaN. Its copies share this with it. */
interface Holder {
  readonly tensor: DumpTensor;
  /** The id of the newest task that has used it. */
  reader: number;
  /** How many tensors with a NaN came before it. */
  readonly turn: number;
  /** Whether some task has used it for certain, and not just an input that looks like it. */
  isSurelyUsed?: boolean;
}

const sequenceOf = ({ birth }: Lineage): number => birth.tensor.sequence;

export const isEvidenceOnly = ({ isOnlyReplayed, isResult }: Fate): boolean => isOnlyReplayed === true && !isResult;

class FateTracker {
  readonly #births: Births;
  readonly #label: string | undefined;
  readonly #discards = new Discards();
  /** By sequence number. */
  readonly #holders = new Map<number, Holder>();
  readonly #unread = new Set<Holder>();
  /** Those whose way to a guard was guessed. The guard may have been given another NaN that only looks like theirs. */
  readonly #doubted = new Set<Holder>();
  /** The open tasks that may have been given a NaN. The others need not be looked at. */
  readonly #given = new Set<number>();
  /** By the sequence number of the birth. */
  readonly #fates = new Map<number, Fate>();
  /** The replay's values of outputs, until the program's own come. */
  readonly #replayedOutputs = new Map<string, Fate>();
  /** No later NaN can come before the one that was found. */
  isSettled = false;

  private readonly graph: Dataflow;
  /** The sequence number of the latest tensor. */
  latest: number;

  constructor({ scan, graph }: Scanned, first: number, births = new Births(graph)) {
    this.graph = graph;
    this.latest = first;
    this.#births = births;
    this.#label = scan.label;
  }

  /** The sequence number of the oldest tensor with a NaN that no task has read. */
  get oldestUnread(): number {
    const [oldest] = this.#unread;
    return oldest?.tensor.sequence ?? Infinity;
  }

  /** In the order of their births. */
  get fates(): Fate[] {
    return [...this.#fates.values()].sort((a, b) => sequenceOf(a) - sequenceOf(b));
  }

  add(event: GraphEvent): void {
    if (event.kind === 'tensor') this.latest = event.sequence;
    if (event.kind === 'end') this.#addEnd(event, this.latest + 1);
    else if (this.#label !== undefined && event.label !== this.#label) return;
    else if (event.kind === 'begin') this.#addBegin(event);
    else this.#addTensor(event);
  }

  #addBegin({ id, edges, stream }: TaskBegin): void {
    const lacksEdges = stream.format === 1 || edges.length === MOST_EDGES;
    if (lacksEdges || edges.some(({ source }) => source !== null && this.#holders.has(source))) this.#given.add(id);
  }

  #addTensor(tensor: DumpTensor): void {
    if (this.#replayedOutputs.size > 0 && tensor.role === 'output' && !tensor.replayed) this.#addProgramOutput(tensor);
    if (!holdsNaN(tensor)) return;
    const { graph } = this;
    const { birth } = this.#births.of(tensor);
    if (tensor.role === 'input') this.#given.add(tensor.taskId);
    const shared = this.#holders.get(graph.sourceOf(tensor)?.tensor.sequence ?? -1);
    const isCopy = shared !== undefined && tensor.role === 'input';
    const holder = isCopy ? shared : { tensor, reader: 0, turn: this.#holders.size };
    this.#holders.set(tensor.sequence, holder);
    if (isCopy) return;
    // An outer task has handed it on.
    if (shared) this.#unread.delete(shared);

    const operation = graph.operationOf(tensor);
    // Eviction has cut this copy off from its task or its source, and has kept the NaNs that no guard discarded.
    if (tensor.role === 'input' && (!operation || graph.hasLostSource(tensor))) return;
    if (birth.tensor.sequence === tensor.sequence) this.#discards.addBirth(birth);
    if (tensor.role === 'output' && operation?.begin.replayed) this.#addReplayedOutput(holder, operation);
    else this.#unread.add(holder);
  }

  /** `next` is the sequence number of the tensor that follows. */
  #addEnd({ stream, id }: TaskEnd, next: number): void {
    const operation = this.#given.delete(id) && this.graph.operation(stream, id, next);
    if (!operation) return;
    for (const { tensor } of operation.operands) {
      const holder = tensor && this.#holders.get(tensor.sequence);
      if (holder) this.#addUse(holder, operation, tensor);
    }
  }

  /** A NaN from before this sequence number matters if no task has read it, and no guard is still to come. */
  settle(before: number, isGuardAhead: boolean): void {
    for (const holder of this.#doubted) {
      if (sequenceOf(this.#births.of(holder.tensor)) >= before) continue;
      if (!holder.isSurelyUsed) this.#fateOf(holder).isLost = true;
      this.#doubted.delete(holder);
    }
    let firstWaiting = before;
    for (const holder of this.#unread) {
      const birth = sequenceOf(this.#births.of(holder.tensor));
      if (holder.tensor.sequence >= before && (birth >= before || this.#discards.isGuarded(birth))) continue;
      const waits = isGuardAhead && !this.#fates.has(birth);
      if (waits && this.#holders.size - (this.#holders.get(birth) ?? holder).turn <= MOST_HELD) {
        firstWaiting = Math.min(firstWaiting, birth);
        continue;
      }
      Object.assign(this.#fateOf(holder), { isUnread: true }, waits && { isLost: true });
      this.#unread.delete(holder);
    }
    this.isSettled = [...this.#fates].some(([birth, fate]) => birth < firstWaiting && !isEvidenceOnly(fate));
  }

  result(): Fates {
    const { fates } = this;
    const main = fates.find((fate) => !isEvidenceOnly(fate)) ?? fates[0] ?? null;
    return { main, discarded: this.#discards.before(main ? sequenceOf(fates[0]) : Infinity) };
  }

  #addReplayedOutput(holder: Holder, operation: Operation): void {
    const { name, replayed } = holder.tensor;
    if (!replayed) this.#fateOf(holder).isResult = true;
    else if (programName(name) !== name) this.#replayedOutputs.set(programName(name), this.#fateOf(holder));
    // A part that no node goes on to read has been left behind.
    else if (!isSplit(opNameOf(operation))) this.#unread.add(holder);
    this.isSettled = this.#fates.get(this.#discards.born[0])?.isResult === true;
  }

  #addProgramOutput(tensor: DumpTensor): void {
    const fate = this.#replayedOutputs.get(tensor.name);
    if (fate) fate[holdsNaN(tensor) ? 'isResult' : 'isOnlyReplayed'] = true;
    this.#replayedOutputs.delete(tensor.name);
  }

  /** `operand` is the task's own, which may be a copy. */
  #addUse(holder: Holder, operation: Operation, operand: DumpTensor): void {
    const { begin, end, outputs } = operation;
    const op = opNameOf(operation);
    const passesOn = outputs.some(holdsNaN);
    // A table with a NaN is at fault, whichever rows were looked up this time.
    const isLookup = begin.nanUse === 'discards' && holder.tensor.role === 'value' && !isGuard(op);
    if (!passesOn && (begin.nanUse === 'ignores' || isLookup)) return;

    // A task inside this one answers for what it has used.
    const isHandedOver = holder.reader > begin.id;
    holder.reader = Math.max(holder.reader, begin.id);
    holder.isSurelyUsed ||= this.#births.of(operand).guessedInput !== operand.sequence;
    this.#unread.delete(holder);
    const isShown = outputs.length > 0 && !end?.lacksOutputs;
    const isGone = isShown && !(isGuard(op) && this.#isFaultyAttention(holder.tensor));
    if (begin.nanUse === 'discards' && (passesOn || isGone)) {
      this.#discards.addGuard(sequenceOf(this.#births.of(holder.tensor)), operation, passesOn);
      // Format 1 has nothing better to go by than guesses.
      if (!passesOn && begin.stream.format > 1) this.#doubtGuesses(operand);
    } else if (!passesOn && !isHandedOver) {
      const fate = this.#fateOf(holder);
      if (op === PROGRAM_READ) fate.isResult = true;
      else if (isShown && !isOpaque(op)) fate.swallowedBy ??= operation;
      else if (end?.error === null) fate.isLost = true;
    }
  }

  /** Doubts each output on a NaN's way to this tensor that an input was only guessed to be a copy of. */
  #doubtGuesses(tensor: DumpTensor): void {
    for (let lineage = this.#births.of(tensor); lineage.birth.tensor.role === 'output'; ) {
      const original = this.#holders.get(lineage.guessedInput ?? -1);
      if (!original || this.#doubted.has(original)) return;
      this.#doubted.add(original);
      lineage = this.#births.of(original.tensor);
    }
  }

  /** The guard after a softmax is there for rows that are wholly masked. Any other NaN it turns into wrong zeros. */
  #isFaultyAttention(tensor: DumpTensor): boolean {
    const operation = tensor.role === 'output' ? this.graph.operationOf(tensor) : null;
    if (!operation || kindOf(opNameOf(operation)) !== kindOf('softmax')) return false;
    return this.graph.parentsOf(tensor).some(({ stats }) => stats.nan + stats.posInf > 0);
  }

  /** Marks the NaN in this tensor as one that matters, and gives what is known of it so far. */
  #fateOf({ tensor }: Holder): Fate {
    const lineage = this.#births.of(tensor);
    const fate = this.#fates.get(sequenceOf(lineage)) ?? { ...lineage };
    // One way round every guard is enough to show that this birth matters.
    this.#fates.set(sequenceOf(lineage), Object.assign(fate, { thinnedBy: lineage.thinnedBy && fate.thinnedBy }));
    return fate;
  }
}

/** `first` is the sequence number of the stream's first tensor with a NaN. */
export function followNaNs(scanned: Scanned, stream: StreamInfo, first: number): Fates {
  const guardsEnd = scanned.scan.of(stream).guardsEnd();
  const tracker = new FateTracker(scanned, first);
  let settledAt = first;
  for (const event of scanned.graph.eventsFrom(stream, first, 1, Infinity)) {
    tracker.add(event);
    const { latest } = tracker;
    if (latest - settledAt > HORIZON / 4) {
      tracker.settle(latest - HORIZON, latest < guardsEnd);
      settledAt = latest;
    }
    if (tracker.isSettled) return tracker.result();
  }
  tracker.settle(Infinity, false);
  return tracker.result();
}

export const isInStep = (parent: DumpTensor, child: DumpTensor, { first }: NaNStep): boolean =>
  parent.sequence >= first && parent.label === child.label;

/** The NaNs that matter in one step, each traced back only to where it came into the step. `end` is the last tensor read. */
export function followStep(scanned: Scanned, stream: StreamInfo, step: NaNStep): { fates: Fate[]; end: number } {
  const { first, last } = step;
  const guardsEnd = scanned.scan.of(stream).guardsEnd(last);
  const births = new Births(scanned.graph, (parent, child) => isInStep(parent, child, step));
  const tracker = new FateTracker(scanned, first, births);
  let isGuardAhead = false;
  for (const event of scanned.graph.eventsFrom(stream, first, 1, Infinity)) {
    if (event.kind === 'tensor') {
      const awaitsGuard = event.sequence <= guardsEnd && tracker.oldestUnread <= last;
      const isCutShort = event.sequence - first > HORIZON;
      isGuardAhead = isCutShort && awaitsGuard;
      if (isCutShort || (event.sequence > last && !awaitsGuard)) break;
    }
    tracker.add(event);
  }
  tracker.settle(Infinity, isGuardAhead);
  return { fates: tracker.fates.filter((fate) => sequenceOf(fate) <= last), end: tracker.latest };
}
