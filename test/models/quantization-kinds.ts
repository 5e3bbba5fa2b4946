// The ways in which one layer of a quantized model loses far more than the others. The float32 model stays as it is.
import type { ModelProto, NodeProto, TensorProto } from 'onnx-buf';
import { mainGraph, makeNode, makeTensor, readTensor, storedBytes } from './onnx/graph.js';
import { TYPES } from './onnx/numbers.js';
import type { Random } from './random.js';

const INT4 = 22;
/** A changed weight is stored in the graph's file. */
const LARGEST_WEIGHT = 3_000_000;

const sizeOf = (dims: readonly bigint[]) => Number(dims.reduce((a, b) => a * b, 1n));

/** Finds and changes the parts of a quantized graph. */
export class QuantizedGraph {
  readonly nodes: NodeProto[];
  private readonly weights: Map<string, TensorProto>;

  /** Changes `model` in place. */
  constructor(
    private readonly model: ModelProto,
    private readonly folder: string,
    readonly random: Random,
  ) {
    this.nodes = mainGraph(model).node;
    this.weights = new Map(mainGraph(model).initializer.map((weight) => [weight.name, weight]));
  }

  makerOf(value: string): NodeProto | undefined {
    return this.nodes.find(({ output }) => output.includes(value));
  }

  readersOf(value: string): NodeProto[] {
    return this.nodes.filter(({ input }) => input.includes(value));
  }

  /** The whole numbers that a layer reads as its weight, directly or through a DequantizeLinear. */
  weightOf({ input }: NodeProto): TensorProto | undefined {
    return this.weights.get(input[1]) ?? this.weights.get(this.makerOf(input[1])?.input[0] ?? '');
  }

  layer(...ops: string[]): NodeProto {
    const fits = (node: NodeProto) => {
      const weight = this.weightOf(node);
      return weight && weight.dataType !== TYPES.float32.code && sizeOf(weight.dims) <= LARGEST_WEIGHT;
    };
    return this.random.pick(this.nodes.filter((node) => ops.includes(node.opType) && fits(node)));
  }

  /** `change` gets each value of a layer's weight, less its zero point, with its index. */
  changeWeight(layer: NodeProto, change: (value: number, index: number) => number): void {
    const weight = this.weightOf(layer) as TensorProto;
    const isPacked = layer.opType === 'MatMulNBits' || weight.dataType === INT4;
    const limit = isPacked ? 8 : 128;
    const changed = (value: number, index: number) => Math.max(-limit, Math.min(limit - 1, change(value, index)));
    // MatMulNBits adds 8 to each value, and int4 is in two's complement.
    const flip = weight.dataType === INT4 ? 8 : 0;
    const nibble = (bits: number, index: number) => (changed((bits ^ flip) - 8, index) + 8) ^ flip;
    const rawData = Uint8Array.from(storedBytes(weight, this.folder), (byte, i) =>
      isPacked ? nibble(byte & 15, 2 * i) | (nibble(byte >> 4, 2 * i + 1) << 4) : changed((byte << 24) >> 24, i),
    );
    Object.assign(weight, { rawData, externalData: [], dataLocation: 0 });
  }

  constant(name: string, dims: number[], data: Float32Array): string {
    mainGraph(this.model).initializer.push(makeTensor(name, { type: 'float32', dims, data }));
    return name;
  }

  /** Multiplies the step of a random static quantizer, which it returns. */
  rescale(factor: number): NodeProto {
    const quantizer = this.random.pick(this.nodes.filter(({ opType }) => opType === 'QuantizeLinear'));
    const { data } = readTensor(this.weights.get(quantizer.input[1]) as TensorProto, this.folder);
    const scale = this.constant('planted_scale', [], Float32Array.of(data[0] * factor));
    for (const node of [quantizer, ...this.readersOf(quantizer.output[0])]) node.input[1] = scale;
    return quantizer;
  }
}

export interface QuantizationKind {
  name: string;
  /** The op that a graph must have. */
  needs: string[];
  /** Returns the node at fault. */
  plant(graph: QuantizedGraph): NodeProto;
}

export const QUANTIZATION_KINDS: QuantizationKind[] = [
  {
    // An outlier widens the step of the weights that share its scale, so they are rounded to multiples of the old one.
    name: 'weight-outliers',
    needs: ['MatMulInteger', 'MatMulNBits', 'QuantizeLinear'],
    plant(graph) {
      const layer = graph.layer('MatMulInteger', 'MatMulNBits', 'Conv');
      const { dims, dataType } = graph.weightOf(layer) as TensorProto;
      const isFourBits = layer.opType === 'MatMulNBits' || dataType === INT4;
      const width = graph.random.pick(isFourBits ? [3, 4, 6, 10] : [16, 32, 64, 100]);
      const every = graph.random.pick([1, 2, 3, 5]);
      const scaleOf = {
        MatMulInteger: (index: number) => index % Number(dims[1]),
        MatMulNBits: (index: number) => Math.floor(index / (2 * Number(dims[2]))),
        Conv: (index: number) => Math.floor(index / sizeOf(dims.slice(1))),
      }[layer.opType] as (index: number) => number;
      const rounded = (value: number) => Math.sign(value) * Math.round(Math.abs(value) / width) * width;
      graph.changeWeight(layer, (value, index) => (scaleOf(index) % every === 0 ? rounded(value) : value));
      return layer;
    },
  },
  {
    // One channel of a layer's input grows, and its weights shrink as much. In floats that changes nothing.
    name: 'activation-outlier',
    needs: ['MatMulInteger'],
    plant(graph) {
      const layer = graph.layer('MatMulInteger');
      const [rows, columns] = (graph.weightOf(layer) as TensorProto).dims.map(Number);
      const [channel, factor] = [graph.random.below(rows), graph.random.pick([100, 300, 1000])];
      graph.changeWeight(layer, (value, i) =>
        Math.floor(i / columns) === channel ? Math.round(value / factor) : value,
      );
      const shared = graph.makerOf(layer.input[0]) as NodeProto;
      const factors = graph.constant('planted_factors', [rows], new Float32Array(rows).fill(1).with(channel, factor));
      const own = makeNode('DynamicQuantizeLinear', ['planted_outlier'], 'planted_quantized');
      own.output.push('planted_scale', 'planted_zero_point');
      const [scaling] = graph.nodes.filter(({ name }) => name === `${layer.name}_scales_mul`);
      for (const node of [layer, scaling])
        node.input = node.input.map((name) => own.output[shared.output.indexOf(name)] ?? name);
      const grow = makeNode('Mul', [shared.input[0], factors], 'planted_outlier');
      graph.nodes.splice(graph.nodes.indexOf(shared), graph.readersOf(shared.output[0]).length > 0 ? 0 : 1, grow, own);
      return layer;
    },
  },
  {
    // The calibration saw an outlier, or saw too little.
    name: 'wrong-range',
    needs: ['QuantizeLinear'],
    plant: (graph) => graph.rescale(graph.random.pick([1 / 20, 1 / 8, 1 / 4, 16, 40, 100])),
  },
];
