// The tools with which a kind of fault chooses a node and changes it.
import type { GraphProto, ModelProto, NodeProto, TensorProto } from 'onnx-buf';
import type { Evaluation } from './onnx/evaluate.js';
import {
  type Attributes,
  type Call,
  executedGraph,
  mainGraph,
  makeNode,
  makeTensor,
  readTensor,
  typeOf,
} from './onnx/graph.js';
import { isFloat, type Summary, summarize, type Values } from './onnx/numbers.js';
import type { Random } from './random.js';

/** The node that is at fault, and the weight that was changed, if any. */
export interface Culprit {
  node: NodeProto;
  weight?: string;
  /** For a fault of the optimizer: changes the model into one that computes, as it is written, what the optimizer makes. */
  writeOut?(): void;
}

/** A node, with its first output in the healthy model. */
export interface Site extends Values, Summary {
  node: NodeProto;
}

export interface WeightSite {
  site: Site;
  /** Which of the node's inputs it is. */
  index: number;
  type: string;
  dims: number[];
}

/** A changed weight is stored in the graph's file, which is written several times. */
const LARGEST_WEIGHT = 3_000_000;
/** Larger values are masks. */
const LARGEST_ACTIVATION = 9000;

const summaries = new WeakMap<Values, Summary>();

export class Planter {
  readonly graph: GraphProto;
  /** The nodes that compute on data, rather than on shapes or masks. */
  readonly sites: Site[];
  private readonly weights = new Map<string, TensorProto>();
  private added: NodeProto[] = [];
  private names = 0;

  /** Changes `model` in place. */
  constructor(
    private readonly model: ModelProto,
    private readonly folder: string,
    call: Call,
    healthy: Evaluation,
    readonly random: Random,
  ) {
    this.graph = executedGraph(model, call);
    for (const weight of mainGraph(model).initializer) this.weights.set(weight.name, weight);
    for (const { opType, output, attribute } of this.graph.node) {
      if (opType === 'Constant' && attribute[0].t) this.weights.set(output[0], attribute[0].t);
    }
    this.sites = this.graph.node.flatMap((node) => {
      const values = healthy.get(node.output[0]);
      if (!values || values.dims.length < 2 || values.data.length < 16) return [];
      const summary = summaries.get(values) ?? summarize(values);
      summaries.set(values, summary);
      const mask = isFloat(values) && summary.maxAbs > LARGEST_ACTIVATION;
      return summary.nan || summary.inf || mask || summary.maxAbs === 0 ? [] : [{ node, ...values, ...summary }];
    });
  }

  /** A node whose output is of floats. */
  activation(accept: (site: Site) => boolean = () => true): Site {
    return this.random.pick(this.sites.filter((site) => isFloat(site) && accept(site)));
  }

  /** The weights and constants that a node reads. */
  weightsOf(site: Site): WeightSite[] {
    return site.node.input.flatMap((name, index) => {
      const tensor = this.weights.get(name);
      const type = tensor && typeOf(tensor);
      if (!type) return [];
      const dims = tensor.dims.map(Number);
      return dims.reduce((a, b) => a * b, 1) > LARGEST_WEIGHT ? [] : [{ site, index, type, dims }];
    });
  }

  weight(accept: (weight: WeightSite) => boolean): WeightSite {
    return this.random.pick(this.sites.flatMap((site) => this.weightsOf(site)).filter(accept));
  }

  /** Other nodes that read the weight keep the healthy one. */
  changeWeight({ site: { node }, index }: WeightSite, change: (data: Float32Array) => Float32Array): Culprit {
    const name = node.input[index];
    const tensor = this.weights.get(name) as TensorProto;
    const values = readTensor(tensor, this.folder);
    const changed = { ...values, data: change(values.data) };
    const { initializer } = mainGraph(this.model);
    const readers = this.graph.node.filter(({ input }) => input.includes(name));
    if (readers.length === 1 && this.graph === mainGraph(this.model) && initializer.includes(tensor)) {
      initializer[initializer.indexOf(tensor)] = makeTensor(name, changed);
    } else node.input[index] = this.constant(changed);
    return { node, weight: node.input[index] };
  }

  constant(values: Values): string {
    const name = `constant_${this.names++}`;
    mainGraph(this.model).initializer.push(makeTensor(name, values));
    return name;
  }

  scalar({ type }: Site, value: number): string {
    return this.constant({ type, dims: [], data: Float32Array.of(value) });
  }

  /** The axis of a site's features. Unlike the others, it has the same length in every call. */
  channelAxis({ dims }: Site): number {
    const images = this.graph.node.some(({ opType }) => opType === 'MaxPool');
    return images ? 1 : dims.length - 1;
  }

  /** A constant that broadcasts over a site's output, with a value for each channel. */
  perChannel(site: Site, value: (channel: number) => number): string {
    const axis = this.channelAxis(site);
    const data = Float32Array.from({ length: site.dims[axis] }, (_, channel) => value(channel));
    return this.constant({ type: site.type, dims: site.dims.slice(axis).fill(1, 1), data });
  }

  /** A constant that is `usual` but for one random channel. */
  oneChannel(site: Site, usual: number, special: number): string {
    const chosen = this.random.below(site.dims[this.channelAxis(site)]);
    return this.perChannel(site, (channel) => (channel === chosen ? special : usual));
  }

  /** Adds a node, within `after`. */
  op(opType: string, inputs: (string | NodeProto)[], attributes?: Attributes): NodeProto {
    const names = inputs.map((input) => (typeof input === 'string' ? input : input.output[0]));
    const node = makeNode(opType, names, `${opType}_${this.names++}_added`, attributes);
    this.added.push(node);
    return node;
  }

  /** Puts the nodes that `build` adds between a site and its readers. The last of them takes over the output's name. */
  after<Result>({ node }: Site, build: (input: string) => Result): Result {
    const [output] = node.output;
    node.output[0] = `${output}_before`;
    this.added = [];
    const result = build(node.output[0]);
    this.added[this.added.length - 1].output[0] = output;
    this.graph.node.splice(this.graph.node.indexOf(node) + 1, 0, ...this.added);
    return result;
  }
}
