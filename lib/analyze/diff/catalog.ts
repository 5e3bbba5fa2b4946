import { TensorDumpError } from '../../errors.js';
import { globMatcher } from '../../glob.js';
import type {
  DisagreementEvent,
  Dump,
  DumpEvent,
  DumpSummary,
  DumpTensor,
  Hole,
  StreamInfo,
  TensorFilter,
} from '../../read/dump.js';
import { isEvidence } from '../../read/evidence.js';
import { streamPasses, tensorTest } from '../../read/filter.js';
import { programName, replayedName } from '../../replayed.js';
import type { Dtype } from '../../tensor/dtypes.js';
import { Dataflow } from '../dataflow.js';
import { storedBytes } from '../describe.js';
import { Track } from './track.js';
import { type Vocabulary, withRoom } from './vocabulary.js';

/** The tensors of one model in one stream. */
export interface Scope {
  readonly rank: number;
  readonly model: string | null;
  readonly track: Track;
}

/** All holes with one cause and reason. */
export type Gap = Pick<Hole, 'cause' | 'reason' | 'stream'> & { count: number };

/** Where a replay did not give what the program got. */
export type Disagreed = Omit<DisagreementEvent, 'kind' | 'stream'> & Pick<DumpTensor, 'rank' | 'stream'>;

const FIELDS = 3;
const UNSELECTED = -1;
/** The low bits of a scope's field hold the `SHIFT` bits of the tensor's step, and then those of its whole stream. */
const SHIFT_BITS = 2;
/** A dump with no more events than this is read only once. */
const MOST_KEPT = 4096;
const MOST_REMARKS = 64;

/** What pairing needs to know of one side, in a few numbers for each tensor, by its position in the dump. */
export class Catalog {
  readonly scopes: Scope[] = [];
  readonly summary: DumpSummary;
  readonly gaps: Gap[] = [];
  /** The first for each model and cause. */
  readonly disagreements: Disagreed[] = [];
  /** For an output that the replay did not reproduce, the position of the replay's value. */
  readonly replays = new Map<number, number>();
  /** How many tensors the dump has, how many of them are only evidence, and how many others pass the filter. */
  count = 0;
  evidence = 0;
  selected = 0;
  hasSteps = true;
  hasTasks = false;
  /** The dtypes of the tensors that a replay computed. */
  readonly replayedDtypes = new Set<Dtype>();
  damaged = 0;
  /** The bytes of the selected tensors' values. */
  bytes = 0;
  #rows = new Int32Array(1024 * FIELDS);
  #kept: DumpEvent[] | undefined = [];
  readonly #tracks = new Map<StreamInfo | number, { track: Track; scopeIds: Map<string | null, number> }>();
  readonly #awaited = new Map<string, number>();
  #graph: Dataflow | undefined;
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
    this.#streams = [...dump.streams].sort((x, y) => x.rank - y.rank || x.thread - y.thread || x.pid - y.pid);
    for (const event of dump.events()) {
      if (this.#kept && this.#kept.push(event) > MOST_KEPT) this.#kept = undefined;
      if (event.kind === 'tensor') {
        const isWanted =
          (event.step === null || passes(event)) && (named?.(aliases?.get(event.name) ?? event.name) ?? true);
        this.#add(event, isWanted);
      } else if (event.kind === 'begin') this.hasTasks = true;
      else if (event.kind === 'hole') this.#addHole(event);
      else if (event.kind === 'disagreement') {
        const { kind: _, ...found } = event;
        if (streamPasses(event.stream, filter)) this.#addDisagreement({ ...found, rank: event.stream.rank });
      }
    }
    this.summary = dump.summary();
  }

  get tracks(): Track[] {
    return Array.from(this.#tracks.values(), ({ track }) => track).sort((x, y) => x.order - y.order);
  }

  get graph(): Dataflow {
    this.#graph ??= new Dataflow(this.dump);
    return this.#graph;
  }

  /** The replay's value of an output that it did not reproduce. */
  replayOf(position: number, { stream }: DumpTensor): DumpTensor | undefined {
    const at = this.replays.get(position);
    return stream && at !== undefined
      ? this.graph.tensorAt(stream, this.trackAt(at).numberOf('sequence', at))
      : undefined;
  }

  /** Another pass over the dump. */
  events(): IterableIterator<DumpEvent> {
    return this.#kept?.values() ?? this.dump.events();
  }

  isSelected(position: number): boolean {
    return this.nameAt(position) !== UNSELECTED;
  }

  nameAt(position: number): number {
    return this.#rows[position * FIELDS];
  }

  scopeAt(position: number): number {
    return this.#rows[position * FIELDS + 1] >> (2 * SHIFT_BITS);
  }

  trackAt(position: number): Track {
    return this.scopes[this.scopeAt(position)].track;
  }

  stepAt(position: number): number {
    return this.#rows[position * FIELDS + 2];
  }

  /** The `SHIFT` bits of the holes before a tensor: those in its own step, or else all. */
  shiftsAt(position: number, inStep: boolean): number {
    return (this.#rows[position * FIELDS + 1] >> (inStep ? 0 : SHIFT_BITS)) & (2 ** SHIFT_BITS - 1);
  }

  positionOf({ stream, sequence }: DumpTensor): number | undefined {
    return this.#tracks.get(stream ?? -1)?.track.find('sequence', sequence);
  }

  /** The positions of the selected tensors. */
  positions(): Int32Array {
    const positions = new Int32Array(this.selected);
    for (let at = 0, found = 0; at < this.count; at++) if (this.isSelected(at)) positions[found++] = at;
    return positions;
  }

  /** Throws unless a later pass has met the same tensor here. Names take time, and are read only if the dump is running. */
  confirm(position: number, tensor: DumpTensor | undefined): DumpTensor {
    const isNamed = this.summary.status === 'running' && this.isSelected(position);
    const same =
      tensor &&
      (!isNamed || this.vocabulary.is(this.nameAt(position), tensor.name)) &&
      tensor.rank === this.scopes[this.scopeAt(position)].rank &&
      stepOf(tensor) === this.stepAt(position);
    if (same) return tensor;
    const problem = 'it changed while it was being compared. Try again once its program has ended.';
    throw new TensorDumpError('DAMAGED', `${this.dump.path}: ${problem}`);
  }

  #add(tensor: DumpTensor, isWanted: boolean): void {
    const position = this.count++;
    const at = position * FIELDS;
    const { track, scopeIds } = this.#trackOf(tensor.stream, tensor.rank, tensor.origin);
    const shifts = track.add(position, tensor) | (track.shifts << SHIFT_BITS);
    if (tensor.replayed) this.replayedDtypes.add(tensor.dtype);
    const isAside = isEvidence(tensor);
    if (isAside || this.#awaited.size > 0) this.#linkReplay(tensor, position, track, isAside);
    const selected = isWanted && !isAside;
    this.#rows = withRoom(this.#rows, at + FIELDS);
    this.#rows[at] = selected ? this.vocabulary.idOf(tensor.name) : UNSELECTED;
    if (!isWanted && !isAside) return;
    const { rank, model } = tensor;
    let scope = scopeIds.get(model);
    if (scope === undefined) {
      scope = this.scopes.push({ rank, model, track }) - 1;
      scopeIds.set(model, scope);
    }
    this.#rows[at + 1] = (scope << (2 * SHIFT_BITS)) | shifts;
    this.#rows[at + 2] = stepOf(tensor);
    if (!selected) return;
    this.selected++;
    this.bytes += storedBytes(tensor);
    if (tensor.step === null) this.hasSteps = false;
  }

  /** The replay's value of an output comes before the program's, in the same step. */
  #linkReplay(
    { name, step, model, role, rank, stream }: DumpTensor,
    position: number,
    track: Track,
    isAside: boolean,
  ): void {
    const key = JSON.stringify([track.order, model, step, programName(name)]);
    if (isAside) {
      this.evidence++;
      if (name !== replayedName(programName(name))) return;
      this.#awaited.set(key, position);
      // A file has no events, so the value is its only sign of the disagreement.
      if (!stream)
        this.#addDisagreement({
          outputs: [programName(name)],
          count: 1,
          cause: 'unknown',
          step: step ?? 0,
          model,
          rank,
          stream,
        });
      return;
    }
    const replay = role === 'output' ? this.#awaited.get(key) : undefined;
    if (replay !== undefined && this.#awaited.delete(key)) this.replays.set(position, replay);
  }

  #addHole(hole: Hole): void {
    const { cause, reason, stream, count } = hole;
    if (cause === 'damaged') this.damaged++;
    if (!streamPasses(stream, this.filter)) return;
    this.#trackOf(stream, stream.rank).track.addHole(hole);
    const isOfCause = (gap: Gap) => gap.cause === cause;
    const known =
      this.gaps.find((gap) => isOfCause(gap) && gap.reason === reason && gap.stream === stream) ??
      (this.gaps.length < MOST_REMARKS ? undefined : this.gaps.findLast(isOfCause));
    if (known) known.count += count ?? 0;
    else this.gaps.push({ cause, reason, stream, count: count ?? 0 });
  }

  #addDisagreement(event: Disagreed): void {
    const { step = event.step, model = event.model, rank = event.rank } = this.filter;
    if (step !== event.step || model !== event.model || rank !== event.rank) return;
    const isKnown = this.disagreements.some(
      ({ model, cause, fusion }) =>
        model === event.model && cause === event.cause && fusion?.name === event.fusion?.name,
    );
    if (!isKnown && this.disagreements.length < MOST_REMARKS) this.disagreements.push(event);
  }

  #trackOf(stream: StreamInfo | null, rank: number, origin = 0) {
    const key = stream ?? rank * 2 ** 20 + origin;
    let entry = this.#tracks.get(key);
    if (!entry) {
      const listed = stream ? this.#streams.indexOf(stream) : (key as number);
      // A running dump may have gained a stream since they were listed.
      const order = listed < 0 ? this.#streams.length + this.#tracks.size : listed;
      entry = { track: new Track(stream, order), scopeIds: new Map() };
      this.#tracks.set(key, entry);
    }
    return entry;
  }
}

const stepOf = ({ step }: DumpTensor): number => (step ?? -1) | 0;
