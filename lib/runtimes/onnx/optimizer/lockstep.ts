// Runs a graph as it is written beside its optimized form, and compares each pair of values as soon as it has both.
import type { DenseTensor } from '../../../native/comparison.js';
import { isNumeric, toTensor, toValue, type Value } from '../../../onnx/elements.js';
import type { Graph, Node } from '../../../onnx/graph.js';
import { producersIn } from '../../../onnx/lineage.js';
import { type Agreement, agreementOf, type Closeness } from '../agreement.js';
import type { Frame } from '../frame.js';
import { Plan } from '../plan.js';
import type { Stage } from '../stage.js';
import { conversionBetween, dequantizerOf } from './conversions.js';
import { cutAt, restarted, uncutName } from './cut.js';
import { AS_WRITTEN, layoutGuesses, type StoredLayout } from './layouts.js';
import type { ValuePairs } from './pairing.js';

/** Where the optimized graph has a value of the written one. */
export interface Partner {
  readonly partner: string;
  readonly layout: StoredLayout;
}

export interface Match extends Closeness, Partner {
  /** The written graph's value, and then the optimized graph's in the same layout. */
  readonly tensors?: readonly DenseTensor[];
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
  /** The values that written nodes read from the optimized graph, so that an error shows only where it is made. */
  readonly given: ReadonlyMap<string, Partner>;
  /** The one value whose match keeps its tensors. */
  readonly keep?: string;
}

const outputsOf = (nodes: readonly Node[]): string[] => nodes.flatMap((node) => node.outputs);

const neededInside = ({ nodes }: Graph): string[] =>
  nodes.flatMap((node) => (node.subgraphs.size > 0 ? node.needs : []));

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

  /** A held value, as a written node takes it. */
  asWritten({ partner, layout }: Partner): Value | undefined {
    const value = this.held.get(partner);
    if (!value || layout === AS_WRITTEN) return value;
    const { dtype, shape, data } = layout.read(toTensor(value));
    return toValue(dtype, shape, data);
  }
}

/** Of two that are equally good the later wins: a fused node gives the last value of those that it replaces. */
const isBetter = (match: Agreement, best: Agreement | undefined): boolean =>
  !best || (match.agrees === best.agrees ? match.snr >= best.snr : match.agrees);

export async function compareInLockstep(
  written: Frame,
  optimized: Frame,
  { shared, renamed }: ValuePairs,
  { inFloat16, given, keep }: LockstepOptions,
): Promise<Comparisons> {
  const partners = new Map([...shared].map((name) => [name, [name]]));
  for (const [name, candidates] of renamed) {
    for (const candidate of candidates) partners.set(candidate, [...(partners.get(candidate) ?? []), name]);
  }
  const partnersOf = (output: string) => partners.get(uncutName(output)) ?? [];
  const optimizedRun = new LazyRun(optimized, new Set([...shared, ...renamed.keys()]));
  const frame = restarted(written);
  const nodes = cutAt(frame.graph, (name) => given.has(name));
  const compared = outputsOf(nodes.nodes).filter((name) => partnersOf(name).length > 0);
  const plan = new Plan(nodes, new Set(compared), neededInside(frame.graph), frame.missing);
  const lastComparedWith = new Map(compared.flatMap((name) => partnersOf(name).map((partner) => [partner, name])));

  /** For each value of the optimized graph, the written one that is nearest to it. */
  const nearest = new Map<string, readonly [string, Match]>();
  let knownBlock: number | undefined;
  const producers = producersIn(frame.graph);
  const layoutsOf = (name: string, expected: DenseTensor, partner: string, stored: DenseTensor): StoredLayout[] => {
    if (partner === name) return [AS_WRITTEN];
    const layouts = [...layoutGuesses(stored.shape, expected.shape, knownBlock)];
    if (expected.dtype === stored.dtype) return layouts;
    const mayBeMoved = expected.dtype === 'float32' && renamed.get(partner)?.[0] === name;
    const convert = mayBeMoved
      ? dequantizerOf(name, stored.dtype, frame.graph, producers)
      : conversionBetween(stored.dtype, expected.dtype);
    return convert ? layouts.map(({ read }) => ({ read: (tensor) => convert(read(tensor)) })) : [];
  };
  const compare = (name: string, own: Value | undefined, partner: string) => {
    const other = optimizedRun.held.get(partner);
    if (!isNumeric(own) || !isNumeric(other)) return;
    const [expected, stored] = [toTensor(own), toTensor(other)];
    const blocks: (number | undefined)[] = [];
    for (const layout of layoutsOf(name, expected, partner, stored)) {
      const found = layout.read(stored);
      const tensors = name === keep ? [expected, found] : undefined;
      const match = { ...agreementOf(found, expected, inFloat16), partner, layout, tensors };
      if (match.agrees) blocks.push(layout.block);
      if (isBetter(match, nearest.get(partner)?.[1])) nearest.set(partner, [name, match]);
    }
    if (blocks.length === 1) knownBlock ??= blocks[0];
  };

  for await (const stage of plan.stages(frame)) {
    const outputs = outputsOf(stage.nodes);
    await optimizedRun.runTo(outputs.flatMap(partnersOf));
    for (const name of outputs.map(uncutName)) {
      const source = given.get(name);
      const value = source && optimizedRun.asWritten(source);
      if (value) frame.values.set(name, value);
    }
    await stage.run(frame);
    for (const output of outputs) {
      for (const partner of partnersOf(output)) {
        compare(uncutName(output), frame.values.get(output), partner);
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
