// The kinds of fault. A new kind is a row of KINDS; a new symptom is a row of SYMPTOMS in symptoms.ts.
import type { NodeProto } from 'onnx-buf';
import { isFloat, TYPES, type TypeName } from './onnx/numbers.js';
import type { Culprit, Planter, Site, WeightSite } from './planter.js';
import type { SymptomName } from './symptoms.js';
import { runsUnoptimized, type Variant } from './variants.js';

export interface Kind {
  name: string;
  symptom: SymptomName;
  /** The variants that have a place for it. All by default. */
  fits?: (variant: Variant) => boolean;
  plant(planter: Planter): Culprit;
}

const quantized = ({ dtype }: Variant) => dtype === 'q8' || dtype === 'q4';
const transformer = ({ model }: Variant) => model.task !== 'classify';
const hasLayerNorm = (variant: Variant) => transformer(variant) && !['minilm', 'smollm2'].includes(variant.model.name);
/** Static quantization leaves no float weights but scales. */
const hasFloatWeights = (variant: Variant) => transformer(variant) || !quantized(variant);

const signed = (site: Site) => site.min < 0;
/** The last axis of attention scores grows from call to call, so no constant fits it. Features are never so few. */
const wide = (p: Planter) => (site: Site) => site.dims[p.channelAxis(site)] >= 64;
const isOp = (site: Site, ...ops: string[]) => ops.includes(site.node.opType);
const isMatrix = ({ site, dims }: WeightSite) => dims.length >= 2 && !isOp(site, 'Gather');
const isLearned = (weight: WeightSite) => isFloat(weight) && weight.dims.length > 0 && !isOp(weight.site, 'Gather');
const isFactor = (weight: WeightSite) =>
  isFloat(weight) &&
  (isOp(weight.site, 'Mul', 'Div', 'Gather', 'MatMulNBits') ||
    (weight.index === 1 && isOp(weight.site, 'MatMul', 'Gemm', 'Conv', 'LayerNormalization', 'DequantizeLinear')));

const times = (factor: number) => (data: Float32Array) => data.map((value) => value * factor);
const rotated = (by: number) => (data: Float32Array) => data.map((_, i) => data[(i + by) % data.length]);

function spoilWeight(p: Planter, value: number): Culprit {
  return p.changeWeight(p.weight(isLearned), (data) => data.with(p.random.below(data.length), value));
}

/** Takes the root or logarithm of values that are partly negative. `then` may pass the NaN on to further nodes. */
function invalidOp(p: Planter, site: Site, then?: (nan: NodeProto, input: string) => void): Culprit {
  return p.after(site, (x) => {
    const node = p.op(site.data.includes(0) ? 'Sqrt' : p.random.pick(['Sqrt', 'Log']), [x]);
    then?.(node, x);
    return { node };
  });
}

function swallowed(p: Planter, swallow: (nan: NodeProto, site: Site) => NodeProto): Culprit {
  const site = p.activation(signed);
  return invalidOp(p, site, (nan, x) => p.op('Add', [x, swallow(nan, site)]));
}

const castLike = (p: Planter, node: NodeProto, site: Site) =>
  p.op('Cast', [node], { to: TYPES[site.type as TypeName].code });

/** A NaN is born at one node, and something harmless stands at an earlier one. */
function behind(p: Planter, harmless: (input: string, site: Site) => void): Culprit {
  const sites = p.sites.filter((site) => isFloat(site) && signed(site) && wide(p)(site));
  const later = p.random.pick(sites.slice(1));
  const earlier = p.random.pick(sites.slice(0, sites.indexOf(later)));
  p.after(earlier, (x) => harmless(x, earlier));
  return invalidOp(p, later);
}

/** One channel overflows in the second of two products, and the first stays finite. */
function overflow(p: Planter, then?: (inf: NodeProto, site: Site) => void): Culprit {
  const site = p.activation(wide(p));
  const chosen = p.random.below(site.dims[p.channelAxis(site)]);
  const huge = site.type === 'float16' ? 6e4 : 1e30;
  const factor = (value: number) => p.perChannel(site, (channel) => (channel === chosen ? value : 1));
  return p.after(site, (x) => {
    const node = p.op('Mul', [p.op('Mul', [x, factor(huge / 8 / Math.max(1, site.maxAbs))]), factor(huge)]);
    then?.(node, site);
    return { node };
  });
}

const scaled = (p: Planter, site: Site, factor: string): Culprit =>
  p.after(site, (x) => ({ node: p.op('Mul', [x, factor]) }));

function setAttribute(p: Planter, op: string, name: string, value: { f: number } | { i: bigint }): Culprit {
  const { node } = p.activation((site) => isOp(site, op) && site.node.attribute.some((given) => given.name === name));
  Object.assign(node.attribute.find((given) => given.name === name) as object, value);
  return { node };
}

// biome-ignore format: a table
const SWAPS: Record<string, string> = {
  Add: 'Sub', Sub: 'Add', Div: 'Mul', Mul: 'Add', Erf: 'Tanh', Tanh: 'Sigmoid', Sigmoid: 'Tanh', Gelu: 'Relu',
  Relu: 'LeakyRelu', Softmax: 'LogSoftmax',
};

export const KINDS: Kind[] = [
  { name: 'invalid-op', symptom: 'nan', plant: (p) => invalidOp(p, p.activation(signed)) },
  {
    name: 'zero-by-zero',
    symptom: 'nan',
    plant(p) {
      const site = p.activation(wide(p));
      const divisor = p.oneChannel(site, 1, 0);
      return p.after(site, (x) => ({ node: p.op('Div', [p.op('Mul', [x, divisor]), divisor]) }));
    },
  },
  {
    name: 'invalid-activation',
    symptom: 'nan',
    fits: hasFloatWeights,
    plant(p) {
      const { node } = p.activation((site) => isOp(site, 'Erf', 'Gelu', 'Relu', 'Sigmoid', 'Tanh'));
      return { node: Object.assign(node, { opType: 'Sqrt', attribute: [] }) };
    },
  },
  { name: 'nan-weight', symptom: 'nan', plant: (p) => spoilWeight(p, NaN) },
  {
    name: 'nan-behind-guard',
    symptom: 'nan',
    plant: (p) =>
      behind(p, (x) => {
        const root = p.op('Sqrt', [x]);
        p.op('Where', [p.op('IsNaN', [root]), x, p.op('Mul', [root, root])]);
      }),
  },
  {
    name: 'nan-behind-mask',
    symptom: 'nan',
    plant: (p) =>
      behind(p, (x, site) => {
        const weights = p.op('Softmax', [p.op('Add', [x, p.oneChannel(site, 0, -Infinity)])], {
          axis: p.channelAxis(site),
        });
        p.op('Add', [x, p.op('Mul', [weights, p.scalar(site, 0.001)])]);
      }),
  },
  {
    name: 'nan-into-argmax',
    symptom: 'swallowed-nan',
    plant: (p) =>
      swallowed(p, (nan, site) => {
        const place = castLike(p, p.op('ArgMax', [nan], { axis: p.channelAxis(site) }), site);
        return p.op('Mul', [place, p.scalar(site, 0.001)]);
      }),
  },
  {
    name: 'nan-into-cast',
    symptom: 'swallowed-nan',
    plant: (p) => swallowed(p, (nan, site) => castLike(p, p.op('Cast', [nan], { to: TYPES.uint8.code }), site)),
  },
  {
    name: 'nan-into-relu',
    symptom: 'swallowed-nan',
    // The CPU's plain Relu passes a NaN on.
    plant: (p) => swallowed(p, (nan) => p.op('ThresholdedRelu', [nan])),
  },
  { name: 'overflow-then-nan', symptom: 'inf-then-nan', plant: (p) => overflow(p) },
  { name: 'inf-weight', symptom: 'inf-then-nan', fits: hasFloatWeights, plant: (p) => spoilWeight(p, Infinity) },
  {
    name: 'overflow-alone',
    symptom: 'inf',
    plant: (p) =>
      overflow(p, (inf, site) => p.op('Clip', [inf, p.scalar(site, -site.maxAbs), p.scalar(site, site.maxAbs)])),
  },
  {
    name: 'wrong-scale',
    symptom: 'wrong-values',
    plant: (p) => p.changeWeight(p.weight(isFactor), times(p.random.pick([0.5, Math.SQRT2, 2]))),
  },
  {
    name: 'steady-error',
    symptom: 'wrong-values',
    plant: (p) => p.changeWeight(p.weight(isFactor), times(p.random.pick([0.96, 0.97, 1.03, 1.04]))),
  },
  {
    name: 'shifted-bias',
    symptom: 'wrong-values',
    fits: hasFloatWeights,
    plant(p) {
      const bias = p.weight(
        (weight) =>
          isLearned(weight) &&
          (isOp(weight.site, 'Add') || (weight.index === 2 && isOp(weight.site, 'Conv', 'Gemm', 'LayerNormalization'))),
      );
      return p.changeWeight(bias, (data) => data.map((value) => value + 0.1 * bias.site.rms));
    },
  },
  {
    name: 'zeroed-channel',
    symptom: 'wrong-values',
    plant(p) {
      const factors = p.weight((weight) => isFactor(weight) && weight.dims.length === 1);
      return p.changeWeight(factors, (data) => data.with(p.random.below(data.length), 0));
    },
    fits: (variant) => transformer(variant) || quantized(variant),
  },
  {
    name: 'transposed-weight',
    symptom: 'wrong-values',
    plant(p) {
      const weight = p.weight((weight) => isMatrix(weight) && weight.dims.slice(-2).every((length) => length > 1));
      const [rows, columns] = weight.dims.slice(-2);
      const source = (i: number) => (i % rows) * columns + (Math.floor(i / rows) % columns);
      return p.changeWeight(weight, (data) => data.map((_, i) => data[i - (i % (rows * columns)) + source(i)]));
    },
    fits: (variant) => transformer(variant) || variant.dtype !== 'q4',
  },
  {
    name: 'permuted-weight',
    symptom: 'wrong-values',
    plant(p) {
      const weight = p.weight(({ dims, site }) => dims[0] > 1 && !isOp(site, 'Gather'));
      return p.changeWeight(weight, rotated(weight.dims.slice(1).reduce((a, b) => a * b, 1)));
    },
  },
  {
    name: 'swapped-op',
    symptom: 'wrong-values',
    plant(p) {
      const { node } = p.activation((site) => site.node.opType in SWAPS);
      node.opType = SWAPS[node.opType];
      if (node.opType === 'Relu') node.attribute = [];
      return { node };
    },
  },
  {
    name: 'wrong-axis',
    symptom: 'wrong-values',
    fits: transformer,
    plant: (p) => setAttribute(p, 'Softmax', 'axis', { i: p.random.pick([-2n, -3n]) }),
  },
  {
    name: 'wrong-epsilon',
    symptom: 'wrong-values',
    fits: hasLayerNorm,
    plant: (p) => setAttribute(p, 'LayerNormalization', 'epsilon', { f: p.random.pick([0.01, 0.1]) }),
  },
  {
    name: 'beside-outlier',
    symptom: 'wrong-values',
    plant(p) {
      const peaked = p.sites.filter((site) => isFloat(site) && wide(p)(site));
      const site = p.random.pick(peaked.sort((a, b) => b.maxAbs / b.rms - a.maxAbs / a.rms).slice(0, 12));
      const axis = p.channelAxis(site);
      const stride = site.dims.slice(axis + 1).reduce((a, b) => a * b, 1);
      const large = new Set<number>();
      for (const [i, value] of site.data.entries()) {
        if (Math.abs(value) > site.maxAbs / 3) large.add(Math.floor(i / stride) % site.dims[axis]);
      }
      return scaled(
        p,
        site,
        p.perChannel(site, (channel) => (large.has(channel) ? 1 : 1.1)),
      );
    },
  },
  {
    name: 'last-node',
    symptom: 'wrong-values',
    plant(p) {
      const site = p.activation(({ node }) => node.output[0] === p.graph.output[0].name);
      const factor = p.weightsOf(site).find(isLearned);
      return factor ? p.changeWeight(factor, rotated(1)) : scaled(p, site, p.scalar(site, 1.05));
    },
  },
  {
    name: 'quantization-scale',
    symptom: 'wrong-values',
    fits: quantized,
    plant(p) {
      const scale = p.weight(
        (weight) => isFloat(weight) && isOp(weight.site, 'MatMulNBits', 'QuantizeLinear', 'DequantizeLinear'),
      );
      return p.changeWeight(scale, times(p.random.pick([127 / 120, 0.5])));
    },
  },
  {
    name: 'zero-point',
    symptom: 'wrong-values',
    fits: (variant) => variant.dtype === 'q8',
    plant(p) {
      const zero = p.weight(
        ({ site, index }) => index >= 2 && isOp(site, 'MatMulInteger', 'QuantizeLinear', 'DequantizeLinear'),
      );
      return p.changeWeight(zero, (data) => data.map((value) => value + (value > 100 ? -2 : 2)));
    },
  },
  {
    name: 'optimizer',
    symptom: 'wrong-when-optimized',
    fits: runsUnoptimized,
    // ONNX Runtime folds a Pad of zeros into a MaxPool, whose own padding is not zeros. The model itself is right.
    plant(p) {
      const site = p.activation((site) => signed(site) && site.dims.length >= 3);
      const edge = [...site.dims.keys()].map((axis) => Number(axis >= 2));
      const pads = p.constant({ type: 'int64', dims: [2 * edge.length], data: Float32Array.of(...edge, ...edge) });
      const kernel_shape = site.dims.slice(2).fill(3);
      return p.after(site, (x) => {
        const pad = p.op('Pad', [x, pads]);
        const writeOut = () => pad.input.push(p.scalar(site, -2 * site.maxAbs));
        return { node: p.op('MaxPool', [pad], { kernel_shape }), writeOut };
      });
    },
  },
];
