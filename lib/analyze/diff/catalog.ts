import { TensorDumpError } from '../../errors.js';
import { globMatcher } from '../../glob.js';
import type { Dump, DumpEvent, DumpSummary, DumpTensor, StreamInfo, TensorFilter } from '../../read/dump.js';
import { tensorTest } from '../../read/filter.js';
import { storedBytes } from '../describe.js';
import { type Vocabulary, withRoom } from './vocabulary.js';

/** The tensors of one model in one stream. */
export interface Scope {
  readonly rank: number;
  readonly model: string | null;
  /** Orders streams alike in every run, whichever of them was the faster. */
  readonly order: number;
}

const FIELDS = 3;
const UNSELECTED = -1;
/** A dump with no more events than this is read only once. */
const MOST_KEPT = 4096;

/** What pairing needs to know of one side, in three numbers for each tensor, by its position in the dump. */
export class Catalog {
  readonly scopes: Scope[] = [];
  readonly summary: DumpSummary;
  /** How many tensors the dump has, and how many pass the filter. */
  count = 0;
  selected = 0;
  hasSteps = true;
  hasTasks = false;
  damaged = 0;
  /** The bytes of the selected tensors' values. */
  bytes = 0;
  #rows = new Int32Array(1024 * FIELDS);
  #kept: DumpEvent[] | undefined = [];
  readonly #scopeIds = new Map<StreamInfo | number, Map<string | null, number>>();
  readonly #streams: readonly StreamInfo[];

  /** `aliases` gives the names that the filter is to see instead of the dump's own. */
  constructor(
    readonly dump: Dump,
    readonly filter: TensorFilter,
    readonly vocabulary: Vocabulary,
    aliases?: ReadonlyMap<string, string>,
  ) {
    const passes = tensorTest({ ...filter, name: undefined });
    const named = filter.name === undefined ? undefined : globMatcher(filter.name);
    this.#streams = [...dump.streams].sort((x, y) => x.rank - y.rank || x.thread - y.thread);
    for (const event of dump.events()) {
      if (this.#kept && this.#kept.push(event) > MOST_KEPT) this.#kept = undefined;
      if (event.kind === 'hole' && event.cause === 'damaged') this.damaged++;
      if (event.kind === 'begin') this.hasTasks = true;
      if (event.kind !== 'tensor') continue;
      this.#add(
        event,
        (event.step === null || passes(event)) && (named?.(aliases?.get(event.name) ?? event.name) ?? true),
      );
    }
    this.summary = dump.summary();
  }

  /** Another pass over the dump. */
  events(): IterableIterator<DumpEvent> {
    return this.#kept?.values() ?? this.dump.events();
  }

  nameAt(position: number): number {
    return this.#rows[position * FIELDS];
  }

  scopeAt(position: number): number {
    return this.#rows[position * FIELDS + 1];
  }

  stepAt(position: number): number {
    return this.#rows[position * FIELDS + 2];
  }

  /** The positions of the selected tensors. */
  positions(): Int32Array {
    const positions = new Int32Array(this.selected);
    for (let at = 0, found = 0; at < this.count; at++) if (this.nameAt(at) !== UNSELECTED) positions[found++] = at;
    return positions;
  }

  /** Throws unless a later pass has met the same tensor here. Names take time, and are read only if the dump is running. */
  confirm(position: number, tensor: DumpTensor | undefined): DumpTensor {
    const same =
      tensor &&
      (this.summary.status !== 'running' || this.vocabulary.is(this.nameAt(position), tensor.name)) &&
      tensor.rank === this.scopes[this.scopeAt(position)].rank &&
      stepOf(tensor) === this.stepAt(position);
    if (same) return tensor;
    const problem = 'it changed while it was being compared. Try again once its program has ended.';
    throw new TensorDumpError('DAMAGED', `${this.dump.path}: ${problem}`);
  }

  #add(tensor: DumpTensor, selected: boolean): void {
    const at = this.count++ * FIELDS;
    this.#rows = withRoom(this.#rows, at + FIELDS);
    this.#rows[at] = selected ? this.vocabulary.idOf(tensor.name) : UNSELECTED;
    if (!selected) return;
    this.#rows[at + 1] = this.#scopeOf(tensor);
    this.#rows[at + 2] = stepOf(tensor);
    this.selected++;
    this.bytes += storedBytes(tensor);
    if (tensor.step === null) this.hasSteps = false;
  }

  #scopeOf({ stream, rank, model }: DumpTensor): number {
    let models = this.#scopeIds.get(stream ?? rank);
    if (!models) {
      models = new Map();
      this.#scopeIds.set(stream ?? rank, models);
    }
    let id = models.get(model);
    if (id === undefined) {
      id = this.scopes.push({ rank, model, order: stream ? this.#streams.indexOf(stream) : rank }) - 1;
      models.set(model, id);
    }
    return id;
  }
}

const stepOf = ({ step }: DumpTensor): number => (step ?? -1) | 0;
