// What `diff` knows of each tensor. A run may have many millions, so that is held in columns, and not in objects.
import { getHeapStatistics } from 'node:v8';
import { TensorDumpError } from '../../../errors.js';
import { ROLES } from '../../../layout.js';
import type { DumpTensor, Role } from '../../../read/dump.js';
import { type PairError, PRECISIONS } from '../error.js';
import { NumberColumn } from './column.js';
import type { ModelScope } from './track.js';

/**
 * Why a tensor needs no partner: the filters leave it out; its partner was evicted; a hole hides which occurrence of its
 * name it is; another process was chosen on the other side; or only a converter's changes to the graph made it.
 * Under `align`, it may also have no known part in the other run.
 */
const EXCUSES = [null, 'unselected', 'evicted', 'uncertain', 'notChosen', 'converted', 'unaligned'] as const;
export type Excuse = (typeof EXCUSES)[number];

/** Distinct names, entries and lists of rows do take heap. It is looked at whenever so many more rows were asked for. */
const ROWS_PER_LOOK = 2 ** 16;
const MOST_OF_HEAP = 0.75;
/** A `Map` holds no more than 2^24. */
const MOST_KEYS = 16_000_000;

const columnsFor = <Key extends string>(...keys: Key[]) =>
  Object.fromEntries(keys.map((key) => [key, new NumberColumn()])) as Record<Key, NumberColumn>;

/** The distinct names of both sides, each with a number. */
export class Vocabulary {
  readonly names: string[] = [];
  readonly ids = new Map<string, number>();

  add(name: string): number {
    const id = this.ids.get(name) ?? this.names.length;
    if (id === this.names.length) this.ids.set(name, this.names.push(name) - 1);
    return id;
  }
}

/** The tensors of one side, by their position in the dump. */
export class Table {
  length = 0;
  readonly facts = columnsFor('name', 'scope', 'role', 'replayed', 'step', 'taskId', 'sequence');
  /** Its track fills these. */
  readonly missing = columnsFor('dropped', 'holes', 'holesInStep');
  /** `partner` is a position in the `other` table, plus 1. */
  readonly pairing = columnsFor('partner', 'excuse');
  readonly errors = columnsFor('isKnown', 'peak', 'rms', 'maxAbs', 'agrees', 'byStatistics', 'precision', 'replayed');
  /** For a tensor with random numbers in it, the position of the one in which they first show, plus 1. */
  readonly drawnFrom = new NumberColumn();
  hasDraws = false;
  readonly scopes: ModelScope[] = [];
  /** For an output that the replay did not reproduce, the replay's value. And the other way round. */
  readonly replays = new Map<number, Entry>();
  readonly outputs = new Map<number, Entry>();
  /** A reference may hold one value under several names. These are a tensor's partners after its first. */
  readonly morePartners = new Map<number, Entry[]>();
  other: Table = this;
  /** The latest tensor of each name, and for each tensor the one of its name before it. Both are positions plus 1. */
  readonly #latest = new NumberColumn();
  readonly #previous = new NumberColumn();
  readonly #entries = new Map<number, Entry>();
  #rowsAsked = 0;

  constructor(readonly vocabulary: Vocabulary) {}

  add(tensor: DumpTensor, scope: ModelScope): DiffRow {
    const [position, name] = [this.length++, this.vocabulary.add(tensor.name)];
    const { facts } = this;
    facts.name.set(position, name);
    facts.scope.set(position, scope.id);
    facts.role.set(position, ROLES.indexOf(tensor.role));
    facts.replayed.set(position, Number(tensor.replayed));
    facts.step.set(position, tensor.step ?? -1);
    facts.taskId.set(position, tensor.taskId);
    facts.sequence.set(position, tensor.sequence);
    this.#previous.set(position, this.#latest.get(name));
    this.#latest.set(name, position + 1);
    return this.row(position);
  }

  row(position: number): DiffRow {
    if (++this.#rowsAsked % ROWS_PER_LOOK === 0) this.#checkHeap();
    return new DiffRow(this, position);
  }

  entry(position: number): Entry {
    if (!this.#entries.has(position)) this.#entries.set(position, new Entry(this, position));
    return this.#entries.get(position) as Entry;
  }

  /** The rows that pass a test, in order. */
  *where(test: (row: DiffRow) => unknown): Generator<DiffRow> {
    for (let row = this.find(test); row; row = this.find(test, row.position + 1)) yield row;
  }

  find(test: (row: DiffRow) => unknown, from = 0): DiffRow | undefined {
    for (let position = from; position < this.length; position++) {
      const row = this.row(position);
      if (test(row)) return row;
    }
    return undefined;
  }

  count(test: (row: DiffRow) => unknown): number {
    let count = 0;
    for (let position = 0; position < this.length; position++) if (test(this.row(position))) count++;
    return count;
  }

  /** The entries of the first `most` rows that pass a test. */
  entries(test: (row: DiffRow) => unknown, most = Infinity): Entry[] {
    const entries: Entry[] = [];
    for (const { entry } of this.where(test)) if (entries.push(entry) === most) break;
    return entries;
  }

  /** The rows of a name, in order. */
  named(name: string): DiffRow[] {
    const rows: DiffRow[] = [];
    const id = this.vocabulary.ids.get(name);
    for (let next = id === undefined ? 0 : this.#latest.get(id); next > 0; next = this.#previous.get(next - 1))
      rows.push(this.row(next - 1));
    return rows.reverse();
  }

  /** Node would end the process once the heap is full, with no word of the cause. */
  #checkHeap(): void {
    const { used_heap_size: used, heap_size_limit: limit } = getHeapStatistics();
    const hasTooManyKeys = Math.max(this.vocabulary.ids.size, this.#entries.size) > MOST_KEYS;
    if (used < MOST_OF_HEAP * limit && !hasTooManyKeys) return;
    const advice = hasTooManyKeys ? 'Record' : 'Raise --max-old-space-size in NODE_OPTIONS, or record';
    throw new TensorDumpError('LIMIT', `there are too many tensors to compare in memory. ${advice} fewer steps.`);
  }
}

/** A view on one tensor's columns. Each loop makes its own, so two rows of one tensor are not the same object. */
export class DiffRow {
  constructor(
    readonly table: Table,
    /** Its place among all tensors of the dump. */
    readonly position: number,
  ) {}

  get entry(): Entry {
    return this.table.entry(this.position);
  }

  get name(): string {
    return this.table.vocabulary.names[this.table.facts.name.get(this.position)];
  }

  get scope(): ModelScope {
    return this.table.scopes[this.table.facts.scope.get(this.position)];
  }

  get role(): Role {
    return ROLES[this.table.facts.role.get(this.position)];
  }

  get replayed(): boolean {
    return this.table.facts.replayed.get(this.position) === 1;
  }

  /** -1 in a file without steps. */
  get step(): number {
    return this.table.facts.step.get(this.position);
  }

  get taskId(): number {
    return this.table.facts.taskId.get(this.position);
  }

  get sequence(): number {
    return this.table.facts.sequence.get(this.position);
  }

  /** How many tensors its stream was offered before it, dropped ones included. */
  get ordinal(): number {
    return this.sequence + this.table.missing.dropped.get(this.position);
  }

  /** The `HOLE` bits of all holes before it, or of those that may lie in its own step. */
  holes(inStep: boolean): number {
    return this.table.missing[inStep ? 'holesInStep' : 'holes'].get(this.position);
  }

  /** The replay's value, if this is an output that the replay did not reproduce. */
  get replay(): Entry | undefined {
    return this.table.replays.get(this.position);
  }

  /** The program's output, if this is the replay's value of one. */
  get output(): Entry | undefined {
    return this.table.outputs.get(this.position);
  }

  get excuse(): Excuse {
    return EXCUSES[this.table.pairing.excuse.get(this.position)];
  }

  get partner(): DiffRow | null {
    const found = this.table.pairing.partner.get(this.position);
    return found === 0 ? null : this.table.other.row(found - 1);
  }

  get partners(): DiffRow[] {
    const { partner } = this;
    return partner ? [partner, ...(this.table.morePartners.get(this.position) ?? [])] : [];
  }

  /** What it is set against in the graph, which knows an output by the replay's value if there are two. */
  get partnerInGraph(): Entry | null {
    const { partner } = this.output ?? this;
    return partner && (partner.replay ?? partner.entry);
  }

  /** Gives it a partner, or else the reason why it has none. */
  settle(outcome: DiffRow | Excuse): void {
    const isPaired = outcome instanceof DiffRow;
    this.table.pairing.partner.set(this.position, isPaired ? outcome.position + 1 : 0);
    this.table.pairing.excuse.set(this.position, isPaired ? 0 : EXCUSES.indexOf(outcome));
  }

  /** The tensor in which its random numbers first show. Only the side whose graph is followed can name it. */
  get drawnFrom(): DiffRow | null {
    const found = this.table.drawnFrom.get(this.position);
    return found === 0 ? null : this.table.row(found - 1);
  }

  set drawnFrom(origin: DiffRow) {
    this.table.drawnFrom.set(this.position, (origin.table === this.table ? origin : this).position + 1);
    this.table.hasDraws = true;
  }

  /** Whether it has random numbers in it, and is not known to agree all the same. */
  get isDrawn(): boolean {
    return this.drawnFrom !== null && this.error === null;
  }

  /** Set once it is compared, if there is a graph to follow. */
  get error(): PairError | null {
    const [{ errors }, at] = [this.table, this.position];
    if (!errors.isKnown.get(at)) return null;
    return {
      peak: errors.peak.get(at),
      rms: errors.rms.get(at),
      maxAbs: errors.maxAbs.get(at),
      agrees: errors.agrees.get(at) === 1,
      byStatistics: errors.byStatistics.get(at) === 1,
      precision: PRECISIONS[errors.precision.get(at)] ?? null,
      replayed: errors.replayed.get(at),
    };
  }

  set error(error: PairError) {
    const [{ errors }, at] = [this.table, this.position];
    errors.isKnown.set(at, 1);
    for (const key of MEASURES) errors[key].set(at, Number(error[key]));
    errors.precision.set(at, error.precision ? PRECISIONS.indexOf(error.precision) : -1);
  }
}

const MEASURES = ['peak', 'rms', 'maxAbs', 'agrees', 'byStatistics', 'replayed'] as const;

/** The one row of a tensor that its table keeps, so that it can be a key. Only those that a graph leads to get one. */
export class Entry extends DiffRow {
  override get partner(): Entry | null {
    return super.partner?.entry ?? null;
  }

  /** Takes another partner beside those that it has. */
  addPartner(partner: Entry): void {
    const { morePartners } = this.table;
    if (this.partner) morePartners.set(this.position, [...(morePartners.get(this.position) ?? []), partner]);
    else this.settle(partner);
    partner.settle(this);
  }
}

export const isSelected = ({ excuse }: DiffRow): boolean => excuse !== 'unselected';

/** Whether it should have a partner, and has none. */
export const isUnpaired = (row: DiffRow): boolean => !row.excuse && !row.partner;

export const isPaired = (row: DiffRow): boolean => row.partner !== null;

export const isInStep = (row: DiffRow, { scope, step }: DiffRow): boolean => row.step === step && row.scope === scope;

export function link(one: DiffRow, other: DiffRow): void {
  one.settle(other);
  other.settle(one);
}
