// Runs a graph as it is written beside its optimized form, and compares each pair of values as soon as it has both.
import type { DenseTensor } from '../../../native/comparison.js';
import { isNumeric, toTensor, type Value } from '../../../onnx/elements.js';
import type { Graph, Node, Nodes } from '../../../onnx/graph.js';
import { redefined } from '../../../onnx/rewrite.js';
import { type Gap, gapBetween } from '../agreement.js';
import { Frame } from '../frame.js';
import { Plan } from '../plan.js';
import { runStage, type Side } from '../side.js';
import { type Reading, readingsOf } from './layouts.js';
import type { Pairing } from './pairing.js';

export interface Match extends Gap {
  /** The value's name in the optimized graph. */
  readonly partner: string;
  /** That value, in the written graph's layout. */
  readonly tensor?: DenseTensor;
}

export interface Comparisons {
  /** By the names in the written graph. */
  readonly matches: ReadonlyMap<string, Match>;
  /** The outputs, and what the nodes with subgraphs were given. */
  readonly written: Frame;
  readonly optimized: Frame;
}

export interface LockstepOptions {
  readonly inFloat16: boolean;
  /** Each written node reads the optimized graph's values, so that an error shows only where it is made. */
  readonly isolating: boolean;
  /** The one value whose match keeps its tensor. */
  readonly keep?: string;
}

/** Before the name of a value that is compared, but that no node reads. */
const OWN = 'tensordump.own.';

/** The same nodes, cut apart at these values: each is an input now, and is computed under another name. */
function cutAt(graph: Graph, cuts: ReadonlySet<string>): Nodes {
  const nodes = graph.nodes.map((node) => {
    const outputs = node.outputs.map((name) => (cuts.has(name) ? OWN + name : name));
    return { ...node, outputs, definition: redefined(node, outputs) };
  });
  return { nodes, type: (name) => graph.type(name.replace(OWN, '')), weight: (name) => graph.weight(name) };
}

const neededInside = ({ nodes }: Graph): string[] =>
  nodes.flatMap((node) => (node.subgraphs.size > 0 ? node.needs : []));

/** Runs a graph no further than the values that are asked for, and holds each until it is dropped. */
class Supply {
  readonly frame: Frame;
  readonly held = new Map<string, Value | undefined>();
  readonly #plan: Plan;
  readonly #stages: Iterator<[number, number], void>;
  readonly #coming: Set<string>;

  constructor(
    private readonly side: Side,
    wanted: Iterable<string>,
  ) {
    const { graph, inputs, outer } = side;
    this.frame = new Frame(graph, inputs, outer);
    this.#coming = new Set(wanted);
    this.#plan = new Plan(graph, this.#coming, [...graph.outputs, ...neededInside(graph)], this.frame.missing);
    this.#stages = this.frame.stages(this.#plan);
  }

  async reach(names: readonly string[]): Promise<void> {
    while (names.some((name) => this.#coming.has(name)) && (await this.#advance()));
  }

  async finish(): Promise<void> {
    while (await this.#advance());
  }

  async #advance(): Promise<boolean> {
    const { value: bounds } = this.#stages.next();
    if (!bounds) return false;
    await runStage(this.side, this.frame, this.#plan, ...bounds);
    for (const name of outputsOf(this.#plan.nodes.slice(...bounds))) {
      if (this.#coming.delete(name)) this.held.set(name, this.frame.values.get(name));
    }
    return true;
  }
}

const outputsOf = (nodes: readonly Node[]): string[] => nodes.flatMap((node) => node.outputs);

/** Of two that are as good, the later: a fused node gives the last value of those that it replaces. */
const isBetter = (gap: Gap, best: Gap | undefined): boolean =>
  !best || (gap.agrees === best.agrees ? gap.snr >= best.snr : gap.agrees);

export async function compareInLockstep(
  written: Side,
  optimized: Side,
  { shared, renamed }: Pairing,
  { inFloat16, isolating, keep }: LockstepOptions,
): Promise<Comparisons> {
  const partners = new Map([...shared].map((name) => [name, [name]]));
  for (const [name, candidates] of renamed) {
    for (const candidate of candidates) partners.set(candidate, [...(partners.get(candidate) ?? []), name]);
  }
  const partnersOf = (name: string) => partners.get(name.replace(OWN, '')) ?? [];
  const supply = new Supply(optimized, [...shared, ...renamed.keys()]);
  const frame = new Frame(written.graph, written.inputs, written.outer);
  const nodes = isolating ? cutAt(written.graph, shared) : written.graph;
  const compared = outputsOf(nodes.nodes).filter((name) => partnersOf(name).length > 0);
  const plan = new Plan(nodes, new Set(compared), neededInside(written.graph), frame.missing);
  const lastComparedWith = new Map(compared.flatMap((name) => partnersOf(name).map((partner) => [partner, name])));

  /** For each value of the optimized graph, the written one that is nearest to it. */
  const nearest = new Map<string, readonly [string, Match]>();
  let knownBlock: number | undefined;
  const compare = (name: string, own: Value | undefined, partner: string) => {
    const other = supply.held.get(partner);
    if (!isNumeric(own) || !isNumeric(other)) return;
    const [expected, found] = [toTensor(own), toTensor(other)];
    if (partner !== name && expected.dtype !== found.dtype) return;
    const readings: Iterable<Reading> =
      partner === name ? [{ tensor: found }] : readingsOf(found, expected.shape, knownBlock);
    const blocks: (number | undefined)[] = [];
    for (const { tensor, block } of readings) {
      const match = { ...gapBetween(tensor, expected, inFloat16), partner, ...(name === keep && { tensor }) };
      if (match.agrees) blocks.push(block);
      if (isBetter(match, nearest.get(partner)?.[1])) nearest.set(partner, [name, match]);
    }
    if (blocks.length === 1) knownBlock ??= blocks[0];
  };

  for (const [start, end] of frame.stages(plan)) {
    const outputs = outputsOf(plan.nodes.slice(start, end));
    await supply.reach(outputs.flatMap(partnersOf));
    for (const name of outputs.filter((output) => output.startsWith(OWN)).map((output) => output.slice(OWN.length))) {
      const value = supply.held.get(name);
      if (value) frame.values.set(name, value);
    }
    await runStage(written, frame, plan, start, end);
    for (const output of outputs) {
      for (const partner of partnersOf(output)) {
        compare(output.replace(OWN, ''), frame.values.get(output), partner);
        if (lastComparedWith.get(partner) === output) supply.held.delete(partner);
      }
    }
  }
  await supply.finish();

  const matches = new Map<string, Match>();
  for (const [name, match] of nearest.values()) {
    if (shared.has(name) ? match.partner === name : isBetter(match, matches.get(name))) matches.set(name, match);
  }
  return { matches, written: frame, optimized: supply.frame };
}
