// Pairs a model with its quantized, halved or fused form, whose graph has other nodes between the same values.
import { groupBy } from '../../group.js';
import { isCast, isFused, isQuantized } from '../ops.js';
import { bothSides, otherSide, SIDES, type Sides } from '../sides.js';
import type { Catalog } from './catalog.js';
import { type GraphNode, StepGraph } from './step-graph.js';
import { type DiffRow, type Entry, isPaired, isSelected, isUnpaired, link } from './table.js';

/** Steps repeat their names, so a graph is read only of one that has a new name. This bounds how many. */
const MOST_GRAPHS = 32;

/**
 * Static quantization drops a Relu or Clip that the quantizer's range makes needless, and gives its output's name to
 * the node before it. That node's output is then the activation's `input`, and the activation's output is `dequantized`.
 */
interface DroppedActivation {
  readonly input: string;
  readonly dequantized: string;
}

const isActivation = (node: GraphNode | undefined): boolean => node?.op === 'Relu' || node?.op === 'Clip';

function droppedAfter(entry: Entry, own: StepGraph, other: StepGraph): DroppedActivation | undefined {
  const [maker, activation] = [own.makerOf(entry), entry.partner ? other.makerOf(entry.partner) : undefined];
  if (!isActivation(activation) || isActivation(maker) || maker?.op?.startsWith('Fused')) return undefined;
  const outputBy = (op: string, input?: Entry) => input && own.readersOf(input).find((it) => it.op === op)?.outputs[0];
  const dequantized = outputBy('DequantizeLinear', outputBy('QuantizeLinear', entry));
  const input = activation?.inputs[0];
  return dequantized && input && { input: input.name, dequantized: dequantized.name };
}

/** The nodes that give a value, and the replayed values between them that have no partner. */
function nodesBehind(entry: Entry, graph: StepGraph): { nodes: GraphNode[]; hidden: Entry[] } {
  const found = new Set([entry]);
  for (const next of found) for (const input of graph.makerOf(next)?.inputs ?? []) if (isLone(input)) found.add(input);
  return { nodes: [...found].flatMap((value) => graph.makerOf(value) ?? []), hidden: [...found].slice(1) };
}

/** Whether a converter explains why this side has these nodes where the other has `counterpart`. */
function isConverted(
  nodes: readonly GraphNode[],
  counterpart: GraphNode | undefined,
  otherTasks: ReadonlySet<string>,
): boolean {
  const isNew = counterpart && !nodes.some(({ op }) => op === counterpart.op);
  return (
    nodes.some(({ op, task }) => isQuantized(op) && !otherTasks.has(task)) ||
    (isNew && (isQuantized(counterpart.op) || isFused(counterpart.op))) ||
    nodes.filter(({ op }) => !isCast(op) && op !== 'Constant').length <= 1
  );
}

const isLone = (row: DiffRow): boolean => row.replayed && isUnpaired(row);

/** The values that follow from weights and shapes alone, which an optimizer computes once and stores. */
function foldable({ nodes }: StepGraph): Set<Entry> {
  const found = new Set<Entry>();
  for (const { op, inputs, outputs, lacksInputs } of nodes)
    if (op === 'Shape' || (!lacksInputs && inputs.every((input) => found.has(input))))
      for (const output of outputs) found.add(output);
  return found;
}

/** The graphs of the steps in which `own` first has a lone value of some name, each with that of the other side's step. */
function* graphsOf(own: Catalog, other: Catalog): Generator<[StepGraph, StepGraph]> {
  const seen = new Set<string>();
  // A filter can hide the lone values, and leave a pair with two meanings.
  const isFiltered = (own.filter.name ?? own.filter.task) !== undefined;
  let count = 0;
  for (const row of own.table.where((it) => isLone(it) || (isFiltered && it.replayed && isSelected(it)))) {
    if (seen.has(nameInModel(row))) continue;
    if (count++ === MOST_GRAPHS) return;
    const graph = new StepGraph(own, row);
    for (const value of graph.entries) seen.add(nameInModel(value));
    const partner = graph.entries.find(({ partner }) => partner)?.partner;
    if (partner) yield [graph, new StepGraph(other, partner)];
  }
}

const nameInModel = ({ scope, name }: DiffRow): string => `${scope.model}\0${name}`;

const keyOf = ({ scope, step }: DiffRow, name: string): string => `${scope.id} ${step} ${name}`;

/** ONNX Runtime's float16 converter adds this to the name of each output of a node that it keeps in float32. */
const KEPT = '_cast_to_fp16';

function pairKeptNodes({ table: own }: Catalog, { table: other }: Catalog): void {
  const kept = [...own.where((row) => row.name.endsWith(KEPT) && isLone(row))];
  if (kept.length === 0) return;
  const lone = groupBy(other.where(isLone), (row) => keyOf(row, row.name));
  // The pairs of a step tell which step of the other side it goes with.
  const steps = new Map<string, DiffRow | null>();
  for (const row of own.where(isPaired)) steps.set(keyOf(row, ''), row.partner);
  for (const row of kept) {
    const there = steps.get(keyOf(row, ''));
    const partner = there && lone.get(keyOf(there, row.name.slice(0, -KEPT.length)))?.shift();
    if (partner) link(row, partner);
  }
}

function pairAroundActivations(dropped: Map<string, DroppedActivation>, own: Catalog, other: Catalog): void {
  const [inOwn, inOther] = [own, other].map(
    ({ table }) => new Map(Array.from(table.where(isLone), (row) => [keyOf(row, row.name), row])),
  );
  for (const row of own.table.where(isPaired)) {
    const [names, activated] = [dropped.get(nameInModel(row)), row.partner];
    if (!names || !activated) continue;
    const dequantized = inOwn.get(keyOf(row, names.dequantized));
    const input = inOther.get(keyOf(activated, names.input));
    // A filter may have left either out. Then the two with one name are still not alike.
    for (const unlike of [row, activated]) unlike.settle('converted');
    if (input) link(row, input);
    if (dequantized) link(dequantized, activated);
  }
}

/** What the graphs say of the names of one side, each with its model. */
function conversionsIn(own: Catalog, other: Catalog) {
  const dropped = new Map<string, DroppedActivation>();
  const converted = new Set<string>();
  for (const [graph, otherGraph] of graphsOf(own, other)) {
    const otherTasks = new Set(otherGraph.nodes.map(({ task }) => task));
    for (const value of foldable(graph)) converted.add(nameInModel(value));
    for (const entry of graph.entries) {
      const partner = entry.partnerInGraph;
      if (!partner) continue;
      const found = droppedAfter(entry, graph, otherGraph);
      if (found) dropped.set(nameInModel(entry), found);
      const { nodes, hidden } = nodesBehind(entry, graph);
      if (hidden.length > 0 && isConverted(nodes, otherGraph.makerOf(partner), otherTasks))
        for (const value of hidden) converted.add(nameInModel(value));
    }
  }
  return { dropped, converted };
}

/** Corrects the pairs that have one name and two meanings, and excuses the values that a converter added or took away. */
export function pairAcrossConversions(catalogs: Sides<Catalog>): void {
  for (const side of SIDES) pairKeptNodes(catalogs[side], catalogs[otherSide(side)]);
  const found = bothSides((side) => conversionsIn(catalogs[side], catalogs[otherSide(side)]));
  for (const side of SIDES)
    if (found[side].dropped.size > 0)
      pairAroundActivations(found[side].dropped, catalogs[side], catalogs[otherSide(side)]);
  for (const side of SIDES)
    for (const row of catalogs[side].table.where(isLone))
      if (found[side].converted.has(nameInModel(row))) row.settle('converted');
}
