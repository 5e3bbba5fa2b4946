// Two healthy runs draw other random numbers, so what is computed from those differs and shows no fault.
import { readsOnlyShape } from '../../../onnx/lineage.js';
import { isRandomOp, TRAINING_MODE } from '../../../onnx/random.js';
import type { DumpTensor } from '../../../read/dump.js';
import type { Operand, Operation } from '../../dataflow.js';
import { jumpOn } from '../explain/jump.js';
import { moduleOf, opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import type { DiffRow, Entry } from '../pair/table.js';
import type { Track } from '../pair/track.js';
import type { RandomDraws } from '../report.js';
import { otherSide } from '../sides.js';
import { type ComparedPair, describePair, pairErrorOf } from './pair.js';

/** A pair that was left out, and the tensor in which its random numbers first show. */
interface DrawnPair {
  readonly pair: ComparedPair;
  readonly origin: DiffRow;
}

const isAllZero = (tensor: DumpTensor): boolean => tensor.finite && tensor.maxAbs === 0;

function isZero({ name, tensor }: Operand, { begin }: Operation): boolean {
  return tensor ? isAllZero(tensor) : begin.details.scalars?.[name] === 0;
}

function draws(operation: Operation | null): boolean {
  if (!operation) return false;
  const mode = operation.operands.at(TRAINING_MODE);
  const isTraining = () => mode !== undefined && !isZero(mode, operation);
  return isRandomOp(opOf(operation) ?? '', isTraining) || operation.begin.details.scalars?.callsRandom === true;
}

/** Whether a replay has shown that this row's model draws random numbers, and if it is given, that they reach `output`. */
function isKnownRandom({ disagreements }: Catalog, { scope }: DiffRow, output?: string): boolean {
  return disagreements.some(
    ({ cause, model, outputs, count }) =>
      cause === 'random' && model === scope.model && (!output || outputs.includes(output) || count > outputs.length),
  );
}

/** Is shown every pair in order, and tells those that may differ only because of random numbers. */
export class DrawTracker {
  #leftOut = 0;
  #first: DrawnPair | null = null;
  /** The first that a program got, and did not only compute in a replay. */
  #firstResult: DrawnPair | null = null;
  /** The first that has a NaN on only one side. */
  #firstNaN: ComparedPair | null = null;
  /** Whether a pair has differed for another reason. */
  #hasDiffered = false;
  /** The rows before this one have been settled. */
  #position = 0;
  /** A program may compute its later inputs from a result that it got. */
  readonly #resultIn = new Map<Track, DiffRow>();
  /** The graph is asked only once about a name whose operation has no chance in it. */
  readonly #plainNames = new Map<Catalog, Set<string>>();

  constructor(
    private readonly leader: Catalog,
    private readonly other: Catalog,
  ) {}

  isLeftOut(pair: ComparedPair): boolean {
    const { equal } = pair.result;
    // Runs that agree throughout cost nothing.
    if (!this.leader.hasTasks || (equal && !this.#first && !this.#hasDiffered)) return false;
    const row = pair.rows[pair.leading];
    while (this.#position < row.position) this.#settle(this.leader.table.row(this.#position++));
    const origin = equal ? null : this.#originOfDifference(pair);
    this.#hasDiffered ||= !equal && !origin;
    if (!origin) return false;

    row.drawnFrom = origin;
    pair.rows[otherSide(pair.leading)].drawnFrom = origin;
    if (pair.isStandIn) return true;
    this.#leftOut++;
    this.#first ??= { pair, origin };
    if (!this.#firstNaN && pair.a.stats.nan > 0 !== pair.b.stats.nan > 0) this.#firstNaN = pair;
    if (!pair.a.replayed && !pair.b.replayed) {
      this.#firstResult ??= { pair, origin };
      if (!this.#resultIn.has(row.scope.track)) this.#resultIn.set(row.scope.track, origin);
    }
    return true;
  }

  /** Null if no pair was left out. */
  report(): RandomDraws | null {
    const shown = this.#firstResult ?? this.#first;
    if (!shown) return null;
    const { origin } = shown;
    const { partner } = origin;
    const operations = [this.#operationOf(origin, this.leader), partner && this.#operationOf(partner, this.other)];
    const operation = operations.find(draws);
    return {
      node: operation ? { task: operation.begin.name, op: opOf(operation), module: moduleOf(operation) } : null,
      first: describePair((this.#first as DrawnPair).pair),
      reaches: this.#firstResult && describePair(this.#firstResult.pair),
      nan: this.#firstNaN && describePair(this.#firstNaN),
      leftOut: this.#leftOut,
    };
  }

  /** A tensor hands random numbers on if it was not compared, or if it agrees but not exactly. */
  #settle(row: DiffRow): void {
    const { error } = row;
    if (row.drawnFrom || (error && (!error.agrees || error.peak === 0))) return;
    const origin = this.#draws(row, this.leader) ? row : this.#inherited(row);
    if (origin && (error || !this.#dropsDraws(row))) row.drawnFrom = origin;
  }

  #originOfDifference(pair: ComparedPair): DiffRow | null {
    const { leader, other } = this;
    const [row, partner] = [pair.rows[pair.leading], pair.rows[otherSide(pair.leading)]];
    if (row.drawnFrom) return row.drawnFrom;
    if (this.#draws(row, leader) || this.#draws(partner, other)) return row;
    const inherited = this.#inherited(row);
    if (inherited) return this.#hasOtherCause(pair) ? null : inherited;

    // The replays may agree with each other, from a seed or by chance, where the programs do not.
    const isOfDraws = (it: DiffRow, side: Catalog) => it.replay !== undefined && isKnownRandom(side, it, it.name);
    if (isOfDraws(row, leader) || isOfDraws(partner, other)) return row;
    // A filter may have left out the node that draws.
    const lacksOperands = () => leader.graph.operationOf(pair.lead)?.operands.some(({ missing }) => missing);
    if (isKnownRandom(leader, row) && row.role === 'output' && lacksOperands()) return row;
    const result = this.#resultIn.get(row.scope.track);
    return result && !row.replayed && this.#parentsOf(row).length === 0 ? result : null;
  }

  #draws(row: DiffRow, side: Catalog): boolean {
    if (row.role !== 'output' || !side.hasTasks) return false;
    const plain = this.#plainNames.get(side) ?? new Set<string>();
    this.#plainNames.set(side, plain);
    const key = `${row.scope.id} ${row.name}`;
    if (plain.has(key)) return false;
    const operation = this.#operationOf(row, side);
    if (draws(operation)) return true;
    // A Dropout may be fed another mode in a later step.
    if (opOf(operation) !== 'Dropout') plain.add(key);
    return false;
  }

  #operationOf(row: DiffRow, side: Catalog): Operation | null {
    const tensor = side.tensorInGraph(row);
    return tensor ? side.graph.operationOf(tensor) : null;
  }

  /** An output that a replay did not reproduce comes from what the replay's value does. */
  #parentsOf(row: DiffRow): Entry[] {
    if (row.replay) return [row.replay];
    const tensor = this.leader.tensorInGraph(row);
    return (tensor ? this.leader.graph.parentsOf(tensor) : []).flatMap((parent) => this.leader.entryOf(parent) ?? []);
  }

  /** The earliest origin of the random numbers in its operands. */
  #inherited(row: DiffRow): DiffRow | null {
    if (!this.leader.table.hasDraws) return null;
    const origins = this.#parentsOf(row).flatMap(({ drawnFrom }) => drawnFrom ?? []);
    return origins.sort((x, y) => x.position - y.position)[0] ?? null;
  }

  /** Whether no random value goes into it, as it is a shape, or a product with a zero that is not itself drawn. */
  #dropsDraws(row: DiffRow): boolean {
    const operation = this.#operationOf(row, this.leader);
    const op = opOf(operation);
    if (!operation || op !== 'Mul') return readsOnlyShape(op);
    const isDrawn = ({ tensor }: Operand) => tensor && this.leader.entryOf(tensor)?.drawnFrom;
    return operation.operands.some((operand) => isZero(operand, operation) && !isDrawn(operand));
  }

  /** For a pair that has random numbers in its operands: whether they cannot account for its difference. */
  #hasOtherCause(pair: ComparedPair): boolean {
    const row = pair.rows[pair.leading];
    // Noise that is turned off still has the shape that an earlier fault gave it.
    if (this.#hasDiffered && isAllZero(pair.a) && isAllZero(pair.b) && this.#dropsDraws(row)) return true;
    const parents = this.#parentsOf(row);
    if (parents.some(({ isDrawn }) => isDrawn)) return false;
    const inputs = parents.flatMap((entry) =>
      entry.error ? { entry, error: entry.error, tensor: this.leader.tensorOf(entry) } : [],
    );
    if (inputs.some(({ error }) => !error.agrees)) return true;
    // The noise is within the tolerance so far, so it explains no more than rounding of its size would.
    const own = { tensor: pair.lead, entry: row.entry, error: pairErrorOf(pair) };
    const operation = this.leader.graph.operationOf(pair.lead);
    return jumpOn([{ ...own, operation, inputs, between: [], feeds: [], isOpen: false, coarseness: -1 }], {}) !== null;
  }
}
