// A float16 device, simulated. Each node is computed in float32 from rounded inputs and weights, and its outputs are
// rounded. A float32 run goes beside it. Where float16 fails, the nodes at fault are kept in float32 and the run goes on.

import { isDeepStrictEqual } from 'node:util';
import type { Value } from '../../onnx/elements.js';
import type { Node } from '../../onnx/graph.js';
import { readsOnlyShape } from '../../onnx/lineage.js';
import type { Weight } from '../../onnx/weight.js';
import type { Float16Advice } from '../../replayed.js';
import type { Frame } from '../../runtimes/onnx/frame.js';
import type { NamedValues, NodeCall, NodeRunner } from '../node-runner.js';
import type { Arithmetic } from '../stepper.js';
import { convertWeights, type Float16Gap, gapOf, roundToHalf, SMALLEST_NORMAL, shrinkMasks } from './half.js';
import { KeepList } from './keep-list.js';
import { type Computation, RecentComputations } from './repair.js';

/** What is known of a value besides what the device holds. */
interface Shadow {
  /** The same value in the float32 run. */
  readonly reference: Value;
  readonly gap: Float16Gap;
  /** If its node is kept, what other kept nodes read. */
  unrounded?: Value;
}

/** A node is at fault if its error is over this share of its largest value, and `JUMP` times that of its inputs. */
const GROSS = 0.05;
const JUMP = 4;
/** Rounding alone changes a weight by at most 2^-11. */
const WEIGHT_ERROR = 2 ** -10;

const NO_GAP: Float16Gap = { largest: 0, error: 0, overflows: false, hasMask: false };

const isFloat = (value: Value | undefined): value is Value =>
  value?.type === 'float32' && [undefined, 'float16'].includes(value.carries);
const floatsOf = ({ data }: Value): Float32Array => data as Float32Array;
const float32 = (dims: readonly number[], data: Float32Array): Value => ({
  type: 'float32',
  dims,
  data,
  location: 'cpu',
});

function mapValues<To>(values: NamedValues, change: (value: Value, name: string) => To): Map<string, To> {
  return new Map([...values].map(([name, value]) => [name, change(value, name)]));
}

/** Converters leave the scales of a Resize in float32. */
function floatWeightsOf({ graph, node, needs }: NodeCall, inputs: NamedValues): [string, Weight][] {
  if (node.op === 'Resize' || node.op === 'Upsample') return [];
  const weights = needs.flatMap((name) => (inputs.has(name) ? [] : [[name, graph.weight(name)] as const]));
  return weights.filter((pair): pair is [string, Weight] => pair[1]?.contents.type === 'float32');
}

function outputGap(
  { graph }: NodeCall,
  name: string,
  computed: Value,
  reference: Value | undefined,
  { isKept, fromMask }: { isKept: boolean; fromMask: boolean },
): Float16Gap {
  if (!isFloat(computed) || !reference) return NO_GAP;
  const gap = gapOf(floatsOf(computed), floatsOf(reference), fromMask);
  if (gap.largest >= SMALLEST_NORMAL || gap.error === Infinity) return gap;
  // That a value vanishes is no fault yet, as it may be added to a larger one. But the program reads an output.
  if (graph.parent || !graph.outputs.includes(name)) return { ...gap, error: 0 };
  return isKept ? gap : gapOf(roundToHalf(floatsOf(computed)), floatsOf(reference), fromMask);
}

export class Float16Device implements Arithmetic {
  readonly #shadows = new WeakMap<Value, Shadow>();
  readonly #history = new RecentComputations();
  readonly #kept = new KeepList();
  /** Whether the two runs have come to other indices or conditions, after which their shapes may not fit. */
  #hasParted = false;
  /** Those that the current node has read, each of which it needs at least twice. */
  readonly #weights = new Map<Weight, Value>();

  constructor(private readonly runner: NodeRunner) {}

  /** An input of the model as the device gets it. A Cast turns its masks into infinities. */
  feed(value: Value): Value {
    if (!isFloat(value)) return value;
    const cast = float32(value.dims, shrinkMasks(floatsOf(value), Infinity));
    return this.#store(cast, value, gapOf(floatsOf(cast), floatsOf(value)), true);
  }

  async run(call: NodeCall, inputs: NamedValues): Promise<NamedValues> {
    const { node } = call;
    const { nodes: kept } = this.#kept;
    const gaps = [...inputs.values()].map((value) => this.#shadows.get(value)?.gap ?? NO_GAP);
    if (gaps.some(({ overflows }) => overflows) && !readsOnlyShape(node.op)) kept.add(node);
    let computed = await this.#compute(call, inputs, { kept: kept.has(node) });
    const references = await this.#references(call, inputs, computed);
    const fromMask = gaps.some(({ hasMask }) => hasMask);
    const gapsOf = (outputs: NamedValues, isKept: boolean) =>
      mapValues(outputs, (value, name) => outputGap(call, name, value, references.get(name), { isKept, fromMask }));
    let own = gapsOf(computed, kept.has(node));

    // A wholly masked row of scores always comes out otherwise in float16. That matters only if it is not finite.
    const errorIn = (found: Iterable<Float16Gap>) => Math.max(0, ...Array.from(found, ({ error }) => error));
    const error = errorIn(own.values());
    const limit = fromMask ? Number.MAX_VALUE : Math.max(GROSS, JUMP * errorIn(gaps));
    if (error > limit && errorIn(gaps) < Infinity) {
      const goal = error === Infinity ? limit : error / JUMP;
      const mended = await this.#repair(
        { call, inputs, outputs: computed },
        (outputs) => errorIn(gapsOf(outputs, true).values()) <= goal,
      );
      if (mended) {
        this.#kept.blame(
          node,
          error === Infinity ? { kind: 'not finite', size: null } : { kind: 'error', size: error },
        );
        [computed, own] = [mended, gapsOf(mended, true)];
      }
    }

    for (const { overflows, largest } of own.values()) {
      if (overflows && !kept.has(node)) this.#kept.blame(node, { kind: 'overflow', size: largest });
      if (overflows) kept.add(node);
    }
    const outputs = mapValues(computed, (value, name) =>
      this.#store(value, references.get(name) as Value, own.get(name) as Float16Gap, kept.has(node)),
    );
    this.#weights.clear();
    this.#history.add({ call, inputs, outputs });
    return outputs;
  }

  /** A converter gives a subgraph's inputs and outputs the type float16, unless its node is kept. */
  onHandedOn(node: Node, values: readonly Value[]): void {
    if (values.some((value) => this.#shadows.get(value)?.gap.overflows)) this.#kept.nodes.add(node);
  }

  advice({ graph, values }: Frame): Float16Advice {
    const errors = graph.outputs.map((name) => this.#shadows.get(values.get(name) as Value)?.gap.error ?? 0);
    const error = Math.max(0, ...errors);
    return { ...this.#kept.result(graph), error: error < Infinity ? error : null };
  }

  #read(weight: Weight): Value {
    const value = this.#weights.get(weight) ?? float32(weight.contents.shape, weight.read()?.data as Float32Array);
    this.#weights.set(weight, value);
    return value;
  }

  /** What the device holds of a computed value, and the dump too: float16, unless that overflows. */
  #store(computed: Value, reference: Value, gap: Float16Gap, isKept: boolean): Value {
    const stays = !isFloat(computed) || gap.overflows;
    const held: Value = stays
      ? computed
      : { ...float32(computed.dims, roundToHalf(floatsOf(computed))), carries: 'float16' };
    this.#shadows.set(held, { reference, gap, unrounded: isKept ? computed : undefined });
    return held;
  }

  /** With `exact`, the node also has its weights as they are, and those of `exact` for the inputs that it has. */
  async #compute(
    call: NodeCall,
    inputs: NamedValues,
    how: { kept: boolean; exact?: ReadonlyMap<Value, Value> },
  ): Promise<NamedValues> {
    const fed = mapValues(inputs, (value) => {
      const unrounded = how.exact?.get(value) ?? (how.kept ? this.#shadows.get(value)?.unrounded : undefined);
      return unrounded ?? (isFloat(value) ? float32(value.dims, floatsOf(value)) : value);
    });
    for (const [name, weight] of floatWeightsOf(call, inputs)) {
      const convert = how.exact || (how.kept && this.#kept.weights.has(weight)) ? shrinkMasks : convertWeights;
      fed.set(name, float32(weight.contents.shape, convert(floatsOf(this.#read(weight)))));
    }
    const outputs = await this.runner.run(call, fed);
    if (call.node.op !== 'ConstantOfShape') return outputs;
    // Its value is a weight, in an attribute.
    const convert = how.exact || how.kept ? shrinkMasks : convertWeights;
    return mapValues(outputs, (value) => (isFloat(value) ? float32(value.dims, convert(floatsOf(value))) : value));
  }

  /** The node's outputs in the float32 run. Where that has come to other shapes, it goes on from the device's values. */
  async #references(call: NodeCall, inputs: NamedValues, computed: NamedValues): Promise<NamedValues> {
    const fed = mapValues(
      inputs,
      (value) => this.#shadows.get(value)?.reference ?? (isFloat(value) ? float32(value.dims, floatsOf(value)) : value),
    );
    for (const [name, weight] of floatWeightsOf(call, inputs)) fed.set(name, this.#read(weight));
    // Most nodes of an exported graph only compute shapes, which are the same in both runs.
    const isPlain = [...fed.values(), ...computed.values()].every((value) => !isFloat(value));
    if (isPlain && !this.#hasParted) return computed;
    const outputs = await this.runner.run(call, fed).catch((error) => {
      if (this.#hasParted) return computed;
      throw error;
    });
    this.#hasParted ||= [...computed].some(
      ([name, value]) => !isFloat(value) && !isDeepStrictEqual(value, outputs.get(name)),
    );
    return mapValues(computed, (value, name) =>
      outputs.get(name)?.dims.join() === value.dims.join() ? (outputs.get(name) as Value) : value,
    );
  }

  /** Keeps the fewest nodes with which `isMended` holds of the last one's outputs, and gives those outputs. */
  async #repair(last: Computation, isMended: (outputs: NamedValues) => boolean): Promise<NamedValues | undefined> {
    const runKept = async (nodes: readonly Computation[]) => {
      const exact = new Map<Value, Value>();
      for (const { call, inputs, outputs } of nodes) {
        const results = await this.#compute(call, inputs, { kept: true, exact });
        for (const [name, value] of outputs) if (isFloat(value)) exact.set(value, results.get(name) as Value);
      }
      return { exact, outputs: mapValues(last.outputs, (value) => exact.get(value) ?? value) };
    };
    const repair = await this.#history.smallestRepair(last, async (nodes) => isMended((await runKept(nodes)).outputs));
    if (!repair) return undefined;
    const { exact, outputs } = await runKept(repair);
    for (const [value, unrounded] of exact) Object.assign(this.#shadows.get(value) ?? {}, { unrounded });
    for (const { call, inputs } of repair) {
      this.#kept.nodes.add(call.node);
      for (const [, weight] of floatWeightsOf(call, inputs)) {
        const values = shrinkMasks(floatsOf(this.#read(weight)));
        if (gapOf(convertWeights(values), values).error > WEIGHT_ERROR) this.#kept.weights.add(weight);
      }
    }
    return outputs;
  }
}
