import type { DumpTensor } from '../../../read/dump.js';
import { storedBytes } from '../../describe.js';
import type { Alignment } from '../align/align.js';
import { DEFAULT_MAX_PAIRS, type DiffOptions } from '../options.js';
import type { Catalog } from '../pair/catalog.js';
import { type DiffRow, isPaired } from '../pair/table.js';
import { otherSide, type Side, type Sides } from '../sides.js';
import { isAlteredOnOneSide } from './altered.js';
import { compareBatch, MOST_PAIRS } from './batch.js';
import { DrawTracker } from './draws.js';
import { inheritedPrecision, type PrecisionOf } from './inherited.js';
import { type ComparedPair, describePair, isCompared, type Pair, pairErrorOf } from './pair.js';
import { PairTally } from './tally.js';

/** A batch ends at this size, so that progress is reported now and then. */
const BATCH_BYTES = 32 * 2 ** 20;
/** A record takes about as long as this many bytes of values do. */
const BYTES_PER_RECORD = 16 * 1024;

/** Whether it is an output of its model's whole run, and of no node in it. */
const isOfWholeRun = ({ role, task, model }: DumpTensor): boolean =>
  role === 'output' && task !== null && task === model;

/** Compares partners. If the leading side has a graph, the rows get the errors of what each operation computed. */
export class Comparer {
  /** The side that gives the order of execution and the graph: A, unless only B is a run. */
  readonly leading: Side;
  readonly leader: Catalog;
  readonly other: Catalog;
  readonly draws: DrawTracker;
  readonly #precisionOf: PrecisionOf | undefined;

  constructor(
    readonly catalogs: Sides<Catalog>,
    private readonly options: DiffOptions,
    readonly alignment: Alignment | null,
  ) {
    this.leading =
      alignment?.leading ?? (catalogs.a.dump.kind === 'run' || catalogs.b.dump.kind === 'file' ? 'a' : 'b');
    const [leader, other] = [catalogs[this.leading], catalogs[otherSide(this.leading)]];
    [this.leader, this.other] = [leader, other];
    this.draws = new DrawTracker(leader, other);
    const isDefault = (options.atol ?? options.rtol ?? options.precision) === undefined;
    this.#precisionOf = isDefault ? inheritedPrecision(leader, other) : undefined;
  }

  /** In execution order, and in batches so that the pairs can share the cores. */
  compareAll(): PairTally {
    const { leader, other, options } = this;
    const tally = new PairTally(options.maxPairs ?? DEFAULT_MAX_PAIRS);
    const readOwn = leader.reader();
    // An aligned tensor may be the partner of several.
    const readAny = (row: DiffRow) => other.tensorOf(row);
    const readPartner = this.alignment ? readAny : other.reader(isPaired);
    const readStandIn = this.alignment ? readAny : other.reader((row) => this.#standInOf(row) !== null);
    const total = leader.bytes + leader.table.length * BYTES_PER_RECORD;
    let batch: Pair[] = [];
    let [order, bytes, bytesDone, position] = [0, 0, 0, 0];
    const flush = () => {
      this.#compare(batch, (pair) => this.#take(pair, tally));
      [batch, bytesDone] = [[], bytes];
      options.onProgress?.(bytes + position * BYTES_PER_RECORD, total);
    };
    const add = (pair: Pair) => batch.push(pair) === MOST_PAIRS && flush();
    for (; position < leader.table.length; position++) {
      const row = leader.table.row(position);
      const [standIn, { partners }] = [this.#standInOf(row), row];
      if (partners.length === 0 && !standIn) continue;
      const tensor = readOwn(row);
      if (standIn) add({ ...this.#pairOf(row, tensor, standIn, readStandIn(standIn), order), isStandIn: true });
      for (const partner of partners) add(this.#pairOf(row, tensor, partner, readPartner(partner), order++));
      if (partners.length > 0) bytes += storedBytes(tensor);
      if (bytes - bytesDone >= BATCH_BYTES) flush();
    }
    flush();
    return tally;
  }

  /** Compares one of the leader's tensors with what `paired` was compared with. */
  compareOne(own: DiffRow, paired = own): ComparedPair | undefined {
    const partner = this.#standInOf(paired) ?? paired.partner;
    if (!partner) return undefined;
    let order = 0;
    for (let at = 0; at < paired.position; at++) order += paired.table.row(at).partners.length;
    const pair = this.#pairOf(own, this.leader.reader()(own), partner, this.other.reader()(partner), order);
    this.#compare([pair], () => {});
    return isCompared(pair) ? pair : undefined;
  }

  /** Whether a side has this output from the model's whole run, as its replay gave another. A snapshot lacks that other. */
  hasReplay(pair: Pair): boolean {
    if (this.#isAltered(pair)) return true;
    const { a, b } = pair.rows;
    const isOfRun = isOfWholeRun(pair[otherSide(this.leading)]) && !isOfWholeRun(pair.lead);
    return (isOfRun && this.other.replayedDtypes.size > 0) || (a.replay ?? b.replay) !== undefined;
  }

  /**
   * Where a replay did not reproduce an output, the operation that gives it is judged by the replay's value. That makes
   * a second pair, which stands in for the output's in the graph. This is a row's partner in such a pair.
   */
  #standInOf(row: DiffRow): DiffRow | null {
    const isInGraph = this.leader.hasTasks && !row.replay && (row.output ?? row.partner?.replay);
    return isInGraph ? row.partnerInGraph : null;
  }

  #pairOf(row: DiffRow, lead: DumpTensor, partner: DiffRow, other: DumpTensor, order: number): Pair {
    const { leading } = this;
    const tensors = leading === 'a' ? { a: lead, b: other } : { a: other, b: lead };
    const rows = leading === 'a' ? { a: row, b: partner } : { a: partner, b: row };
    const { a, b } = this.alignment?.narrow(rows, tensors) ?? tensors;
    // Where one side has an output from its model's whole run, the node that gives it on the other is not at fault.
    const task = isOfWholeRun(other) && !lead.replayed ? (lead.model ?? lead.task) : lead.task;
    return { a, b, rows, leading, lead, order, task, op: lead.role === 'output' ? this.leader.opOf(lead) : null };
  }

  /** A tolerance that is given holds for every pair, and a snapshot does not say how its run was optimized. */
  #isAltered(pair: Pair): boolean {
    return this.#precisionOf !== undefined && !this.options.snapshot && isAlteredOnOneSide(pair, this.catalogs);
  }

  /** A pair's precision may follow from those before it, so each is handed on before the next is settled. */
  #compare(pairs: readonly Pair[], take: (pair: Pair) => void): void {
    compareBatch(pairs, this.options);
    for (const pair of pairs) {
      const precision = isCompared(pair) && this.#precisionOf?.(pair);
      if (precision) compareBatch([pair], { precision });
      if (pair.result?.equal && this.#isAltered(pair)) compareBatch([pair], { atol: 0 });
      // A snapshot of another dtype would change the tolerance too.
      if (pair.result && this.options.snapshot && pair.a.dtype !== pair.b.dtype) pair.result.equal = false;
      take(pair);
    }
  }

  #take(pair: Pair, tally: PairTally): void {
    const [row, { isStandIn }] = [pair.rows[this.leading], pair];
    if (!isCompared(pair)) {
      if (!isStandIn) for (const side of pair.damaged ?? []) tally.damaged[side]++;
      return;
    }
    if (tally.feeds.isLeftOut(pair)) {
      if (!isStandIn) tally.feeds.leftOut++;
      return;
    }
    if (this.draws.isLeftOut(pair)) return;
    const hasReplay = !isStandIn && this.hasReplay(pair);
    if (this.leader.hasTasks && !hasReplay) {
      const error = pairErrorOf(pair);
      pair.rows[otherSide(this.leading)].error = error;
      if (row.error?.agrees !== false) row.error = error;
    }
    if (isStandIn) return;
    if (hasReplay && !pair.result.equal) pair.task = this.#taskBehind(pair);
    tally.add(pair);
    this.options.onPair?.(describePair(pair));
  }

  /** An output that differs is a node's doing only if the replay's value differs too. An If only hands that value on. */
  #taskBehind({ rows, a, b }: Pair): string | null {
    const replay = rows[this.leading].replay ?? rows[this.leading];
    return replay.error?.agrees === false ? (this.leader.tensorInGraph(replay)?.task ?? null) : (a.model ?? b.model);
  }
}
