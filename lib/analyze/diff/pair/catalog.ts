import { addBackend, type BackendInfo } from '../../../backend.js';
import { TensorDumpError } from '../../../errors.js';
import { globMatcher, programName, replayedName } from '../../../names.js';
import type {
  DisagreementEvent,
  Dump,
  DumpSummary,
  DumpTensor,
  Hole,
  StreamInfo,
  TensorFilter,
} from '../../../read/dump.js';
import { isEvidence } from '../../../read/evidence.js';
import { streamPasses, tensorTest } from '../../../read/filter.js';
import type { Dtype } from '../../../tensor/dtypes.js';
import { Dataflow } from '../../dataflow.js';
import { storedBytes } from '../../describe.js';
import { opOf } from '../ops.js';
import { type DiffRow, type Entry, Table, type Vocabulary } from './table.js';
import { type ModelScope, Track } from './track.js';

/** All holes with one cause and reason. */
export type HoleTotal = Pick<Hole, 'cause' | 'reason' | 'stream'> & { count: number };

/** Where a replay did not give what the program got. */
export type Disagreed = Omit<DisagreementEvent, 'kind' | 'stream'> & Pick<DumpTensor, 'rank' | 'stream'>;

const MOST_REMARKS = 64;

/** One side of a comparison: a row for each of its tensors, and what else one pass over the dump shows. */
export class Catalog {
  readonly table: Table;
  /** How many tensors pass the filter, with their scopes and the bytes of their values. */
  selected = 0;
  readonly scopes = new Set<ModelScope>();
  bytes = 0;
  /** How many tensors are a replay's second value of a name. They explain a result, and are never selected. */
  evidence = 0;
  /** The dtypes of the tensors that a replay computed, and the models that were replayed. */
  readonly replayedDtypes = new Set<Dtype>();
  readonly replayedModels = new Set<string | null>();
  /** The first for each model and cause. */
  readonly disagreements: Disagreed[] = [];
  readonly backends: BackendInfo[] = [];
  readonly gaps: HoleTotal[] = [];
  damaged = 0;
  hasSteps = true;
  hasTasks = false;
  readonly summary: DumpSummary;
  readonly graph: Dataflow;
  readonly #tracks = new Map<StreamInfo | number, Track>();
  readonly #streams: readonly StreamInfo[];
  /** The replay's values whose outputs are still to come. */
  readonly #awaited = new Map<string, Entry>();
  readonly #ops = new Map<string, string | null>();
  #ofFile: DumpTensor[] | undefined;

  /** `aliases` gives the names that the filter is to see instead of the dump's own. */
  constructor(
    readonly dump: Dump,
    readonly filter: TensorFilter,
    vocabulary: Vocabulary,
    aliases?: ReadonlyMap<string, string>,
  ) {
    this.table = new Table(vocabulary);
    const passes = tensorTest({ ...filter, name: undefined });
    const named = filter.name === undefined ? undefined : globMatcher(filter.name);
    this.#streams = dump.streams.toSorted((x, y) => x.rank - y.rank || x.thread - y.thread || x.pid - y.pid);
    for (const event of dump.events()) {
      if (event.kind === 'tensor') {
        const isNamed = named?.(aliases?.get(event.name) ?? event.name) ?? true;
        this.#add(event, isNamed && (event.step === null || passes(event)));
      } else if (event.kind === 'begin') {
        this.hasTasks = true;
        if (event.replayed) this.replayedModels.add(event.model);
      } else if (event.kind === 'hole') {
        this.#addHole(event);
      } else if (event.kind === 'backend' && streamPasses(event.stream, filter)) {
        addBackend(this.backends, event);
      } else if (event.kind === 'disagreement' && streamPasses(event.stream, filter)) {
        const { kind: _, ...found } = event;
        this.#addDisagreement({ ...found, rank: event.stream.rank });
      }
    }
    this.summary = dump.summary();
    this.graph = new Dataflow(dump.reader());
  }

  get tracks(): Track[] {
    return [...this.#tracks.values()];
  }

  /** The entry of a tensor that the graph has led to. */
  entryOf({ stream, sequence }: DumpTensor): Entry | undefined {
    return stream ? this.#tracks.get(stream)?.find('sequence', sequence)?.entry : undefined;
  }

  /** The tensor of a run's row, for following the graph from it. */
  tensorInGraph({ scope: { track }, sequence }: DiffRow): DumpTensor | undefined {
    return track.stream ? this.graph.tensorAt(track.stream, sequence) : undefined;
  }

  /** For a few tensors in any order. `reader` is the way to go through many. */
  tensorOf(row: DiffRow): DumpTensor {
    if (this.dump.kind === 'run') return this.tensorInGraph(row) ?? this.reader()(row);
    this.#ofFile ??= [...this.dump.tensors()];
    return this.#ofFile[row.position];
  }

  /** The op of a tensor's task. A model's tasks of one name have one op, so the graph is asked once. */
  opOf(tensor: DumpTensor): string | null {
    const key = `${tensor.model}\0${tensor.task}`;
    if (!this.#ops.has(key)) this.#ops.set(key, opOf(this.graph.operationOf(tensor)));
    return this.#ops.get(key) ?? null;
  }

  /**
   * Reads the dump again, and returns a function that gives the tensors of rows, each once and in any order. Those
   * that it passes on the way are held if they are `wanted`.
   */
  reader(isWanted: (row: DiffRow) => boolean = () => false): (row: DiffRow) => DumpTensor {
    const events = this.dump.events();
    const held = new Map<number, DumpTensor>();
    let next = 0;
    return (row) => {
      const { position } = row;
      let tensor = position < next ? held.get(position) : undefined;
      if (tensor) held.delete(position);
      while (next <= position) {
        const { done, value: event } = events.next();
        if (done) break;
        if (event.kind !== 'tensor') continue;
        if (next === position) tensor = event;
        else if (isWanted(this.table.row(next))) held.set(next, event);
        next++;
      }
      // A name takes time to decode, and only a running dump can have gained or lost one.
      const isNamed = this.summary.status !== 'running' || tensor?.name === row.name;
      if (isNamed && tensor?.rank === row.scope.rank && (tensor.step ?? -1) === row.step) return tensor;
      const problem = 'it changed while it was being compared. Try again once its program has ended.';
      throw new TensorDumpError('DAMAGED', `${this.dump.path}: ${problem}`);
    };
  }

  #add(tensor: DumpTensor, passes: boolean): void {
    const row = this.#trackOf(tensor.stream, tensor.rank, tensor.origin).add(tensor);
    if (tensor.replayed) this.replayedDtypes.add(tensor.dtype);
    if (isEvidence(tensor)) this.#addEvidence(row.entry);
    else if (this.#awaited.size > 0 && tensor.role === 'output') this.#linkReplay(row);
    if (!passes || isEvidence(tensor)) {
      row.settle('unselected');
      return;
    }
    this.selected++;
    this.scopes.add(row.scope);
    this.bytes += storedBytes(tensor);
    if (tensor.step === null) this.hasSteps = false;
  }

  #addEvidence(entry: Entry): void {
    this.evidence++;
    const name = programName(entry.name);
    if (entry.name !== replayedName(name)) return;
    this.#awaited.set(outputKey(entry), entry);
    const { model, rank, track } = entry.scope;
    // A file has no events, so the value is its only sign of the disagreement.
    const found = { outputs: [name], count: 1, cause: 'unknown', step: Math.max(0, entry.step), model, rank } as const;
    if (!track.stream) this.#addDisagreement({ ...found, stream: null });
  }

  #linkReplay(output: DiffRow): void {
    const replay = this.#awaited.get(outputKey(output));
    if (!replay) return;
    this.#awaited.delete(outputKey(output));
    this.table.replays.set(output.position, replay);
    this.table.outputs.set(replay.position, output.entry);
  }

  #addHole(hole: Hole): void {
    const { cause, reason, stream, count } = hole;
    if (cause === 'damaged') this.damaged++;
    if (!streamPasses(stream, this.filter)) return;
    this.#trackOf(stream, stream.rank).addHole(hole);
    const isOfCause = (gap: HoleTotal) => gap.cause === cause;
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

  #trackOf(stream: StreamInfo | null, rank: number, origin = 0): Track {
    const key = stream ?? rank * 2 ** 20 + origin;
    let track = this.#tracks.get(key);
    if (!track) {
      const listed = typeof key === 'number' ? key : this.#streams.indexOf(key);
      // A running dump may have gained a stream since they were listed.
      track = new Track(this.table, stream, listed < 0 ? this.#streams.length + this.#tracks.size : listed);
      this.#tracks.set(key, track);
    }
    return track;
  }
}

/** The replay's value of an output comes before the program's, in the same step. */
const outputKey = ({ scope, step, name }: DiffRow): string => `${scope.id} ${step} ${programName(name)}`;
