// Runs a graph as it is written beside its optimized form, and compares each pair of values as soon as it has both.
import type { DenseTensor } from '../../../native/comparison.js';
import { isNumeric, toTensor, type Value } from '../../../onnx/elements.js';
import type { Graph, Node, Nodes } from '../../../onnx/graph.js';
import { redefined } from '../../../onnx/rewrite.js';
import { type Agreement, agreementOf } from '../agreement.js';
import { Frame } from '../frame.js';
import { Plan } from '../plan.js';
import type { Stage } from '../stage.js';
import { type LayoutGuess, layoutGuesses } from './layouts.js';
import type { Pairing } from './pairing.js';

export interface Match extends Agreement {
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

interface LockstepOptions {
  readonly inFloat16: boolean;
  /** Each written node reads the optimized graph's values, so that an error shows only where it is made. */
  readonly isolating: boolean;
  /** The one value whose match keeps its tensor. */
  readonly keep?: string;
}

/** The prefix of a value that is compared, but that no node reads. */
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

/** A graph can be compared several times, each time from its inputs. */
const restarted = ({ model, graph, inputs, outer }: Frame): Frame => new Frame(model, graph, inputs, outer);

/** Runs a graph no further than the values that are asked for, and holds each until it is deleted from `held`. */
class LazyRun {
  readonly frame: Frame;
  readonly held = new Map<string, Value | undefined>();
  readonly #stages: AsyncIterator<Stage, void>;

  constructor(
    frame: Frame,
    private readonly pending: Set<string>,
  ) {
    const { graph, missing } = frame;
    const results = [...graph.outputs, ...neededInside(graph)];
    this.frame = restarted(frame);
    this.#stages = new Plan(graph, pending, results, missing).stages(this.frame);
  }

  /** Without names it runs to the end. */
  async runTo(names?: readonly string[]): Promise<void> {
    while (names?.some((name) => this.pending.has(name)) ?? true) {
      const { value: stage } = await this.#stages.next();
      if (!stage) return;
      await stage.run(this.frame);
      for (const name of outputsOf(stage.nodes)) {
        if (this.pending.delete(name)) this.held.set(name, this.frame.values.get(name));
      }
    }
  }
}

const outputsOf = (nodes: readonly Node[]): string[] => nodes.flatMap((node) => node.outputs);

/** Of two that are equally good the later wins: a fused node gives the last value of those that it replaces. */
const isBetter = (match: Agreement, best: Agreement | undefined): boolean =>
  !best || (match.agrees === best.agrees ? match.snr >= best.snr : match.agrees);

export async function compareInLockstep(
  written: Frame,
  optimized: Frame,
  { shared, renamed }: Pairing,
  { inFloat16, isolating, keep }: LockstepOptions,
): Promise<Comparisons> {
  const partners = new Map([...shared].map((name) => [name, [name]]));
  for (const [name, candidates] of renamed) {
    for (const candidate of candidates) partners.set(candidate, [...(partners.get(candidate) ?? []), name]);
  }
  const partnersOf = (name: string) => partners.get(name.replace(OWN, '')) ?? [];
  const optimizedRun = new LazyRun(optimized, new Set([...shared, ...renamed.keys()]));
  const frame = restarted(written);
  const nodes = isolating ? cutAt(frame.graph, shared) : frame.graph;
  const compared = outputsOf(nodes.nodes).filter((name) => partnersOf(name).length > 0);
  const plan = new Plan(nodes, new Set(compared), neededInside(frame.graph), frame.missing);
  const lastComparedWith = new Map(compared.flatMap((name) => partnersOf(name).map((partner) => [partner, name])));

  /** For each value of the optimized graph, the written one that is nearest to it. */
  const nearest = new Map<string, readonly [string, Match]>();
  let knownBlock: number | undefined;
  const compare = (name: string, own: Value | undefined, partner: string) => {
    const other = optimizedRun.held.get(partner);
    if (!isNumeric(own) || !isNumeric(other)) return;
    const [expected, found] = [toTensor(own), toTensor(other)];
    if (partner !== name && expected.dtype !== found.dtype) return;
    const guesses: Iterable<LayoutGuess> =
      partner === name ? [{ tensor: found }] : layoutGuesses(found, expected.shape, knownBlock);
    const blocks: (number | undefined)[] = [];
    for (const { tensor, block } of guesses) {
      const match = { ...agreementOf(tensor, expected, inFloat16), partner, ...(name === keep && { tensor }) };
      if (match.agrees) blocks.push(block);
      if (isBetter(match, nearest.get(partner)?.[1])) nearest.set(partner, [name, match]);
    }
    if (blocks.length === 1) knownBlock ??= blocks[0];
  };

  for await (const stage of plan.stages(frame)) {
    const outputs = outputsOf(stage.nodes);
    await optimizedRun.runTo(outputs.flatMap(partnersOf));
    for (const name of outputs.filter((output) => output.startsWith(OWN)).map((output) => output.slice(OWN.length))) {
      const value = optimizedRun.held.get(name);
      if (value) frame.values.set(name, value);
    }
    await stage.run(frame);
    for (const output of outputs) {
      for (const partner of partnersOf(output)) {
        compare(output.replace(OWN, ''), frame.values.get(output), partner);
        if (lastComparedWith.get(partner) === output) optimizedRun.held.delete(partner);
      }
    }
  }
  await optimizedRun.runTo();

  const matches = new Map<string, Match>();
  for (const [name, match] of nearest.values()) {
    if (shared.has(name) ? match.partner === name : isBetter(match, matches.get(name))) matches.set(name, match);
  }
  return { matches, written: frame, optimized: optimizedRun.frame };
}
