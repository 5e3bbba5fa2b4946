// Looks for the operation that parted two runs, once all pairs are compared.
import type { Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import type { Operation } from '../../dataflow.js';
import type { Comparer } from '../compare/comparer.js';
import { type ComparedPair, describePair, pairErrorOf } from '../compare/pair.js';
import { commonModule } from '../modules.js';
import { moduleOf, opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import type { DiffRow } from '../pair/table.js';
import type { ErrorJump, ErrorRegion } from '../report.js';
import { otherSide } from '../sides.js';
import { endsBesideReplay, jumpOn, mayBeRounding } from './jump.js';
import { type TrailLink, trailTo } from './trail.js';

/** So many of the pairs that differ are traced back, and later ones only if they are far worse than all before. */
const MOST_TRACED = 64;
const FAR_WORSE = 10;

/** A jump that may also be the doing of other nodes than its task. */
export interface Suspicion extends ErrorJump, ErrorRegion {
  readonly isOfOneNode: boolean;
  readonly byStatistics: boolean;
}

/** Whether this pair differs in what the programs got, with no sign that their replays do. */
export function isBesideReplay(pair: ComparedPair, comparer: Comparer): boolean {
  const { leader } = comparer;
  if (!leader.hasTasks) return mayBeRounding(leader, pair);
  const row = pair.rows[pair.leading];
  if (comparer.hasReplay(pair)) return (row.replay ?? row).error?.agrees ?? true;
  return row.role === 'output' && !row.replayed && endsBesideReplay(trailTo(pair.lead, leader));
}

const isWrongOutput = (row: DiffRow): boolean => row.role === 'output' && row.error?.agrees === false;

function* tensorsToTrace(first: ComparedPair, leader: Catalog): Generator<DumpTensor> {
  yield first.lead;
  let [count, worst] = [0, 0];
  for (const row of leader.table.where(isWrongOutput)) {
    const peak = row.error?.peak ?? 0;
    const tensor = (count++ < MOST_TRACED || peak > FAR_WORSE * worst) && leader.tensorInGraph(row);
    if (tensor) yield tensor;
    worst = Math.max(worst, peak);
  }
}

export function findJump(first: ComparedPair, comparer: Comparer, tolerance: Tolerance): Suspicion | null {
  const { leader } = comparer;
  if (!leader.table.find(isWrongOutput)) return null;
  for (const end of tensorsToTrace(first, leader)) {
    let link = jumpOn(trailTo(end, leader), tolerance);
    let output = link && comparer.compareOne(link.entry);
    const renamed = link && output && compareRenamed(link, output, comparer);
    if (renamed) {
      link = jumpOn(trailTo(end, leader), tolerance);
      output = link && (link.entry === renamed.rows[renamed.leading].entry ? renamed : comparer.compareOne(link.entry));
    }
    if (link?.operation && output) return suspicionOf(link, link.operation, output);
  }
  return null;
}

function suspicionOf({ inputs, between, feeds }: TrailLink, last: Operation, output: ComparedPair): Suspicion {
  const operations = [...new Map(between.map(({ operation }) => [operation.begin.id, operation])).values(), last];
  const nodes = operations.sort((x, y) => x.begin.id - y.begin.id);
  // The nodes that ran before its last input only prepare what it needs, such as a mask for every layer.
  const latest = Math.max(-1, ...inputs.map(({ tensor }) => tensor.sequence));
  return {
    task: last.begin.name,
    op: opOf(last),
    module: commonModule(nodes.filter(({ beginsAt }) => beginsAt > latest).map(moduleOf)),
    nodes: nodes.map((node) => ({ task: node.begin.name, op: opOf(node), module: moduleOf(node) })),
    inputs: inputs.map(({ tensor, error }) => ({ name: tensor.name, error: error.peak })),
    uncomparedInputs: feeds.map(({ name }) => name),
    output: describePair(output),
    isOfOneNode: nodes.length === 1 && feeds.length === 0,
    byStatistics: inputs.some(({ error }) => error.byStatistics),
  };
}

/**
 * An operation that is put in after another takes over the name of its output. The earlier one's output then has no
 * partner by name, but the other side's tensor is still from that operation, and the two can be compared.
 */
function compareRenamed(
  { between, entry }: TrailLink,
  output: ComparedPair,
  comparer: Comparer,
): ComparedPair | undefined {
  const { task, dtype } = output[otherSide(output.leading)];
  const [tensor, ...rivals] = between
    .map(({ tensor }) => tensor)
    .filter((hidden) => hidden.task === task && DTYPES[hidden.dtype].kind === DTYPES[dtype].kind);
  const earlier = task !== output.lead.task && tensor && rivals.length === 0 && comparer.leader.entryOf(tensor);
  const pair = earlier ? comparer.compareOne(earlier, entry) : undefined;
  if (earlier && pair) earlier.error = pairErrorOf(pair);
  return pair;
}
