// Models on which a replay and the real run part, and healthy ones on which they only round differently.
import { float, graph, int64s, model, op, T, value, weight } from './models.js';

const sizeOf = (shape) => shape.reduce((size, extent) => size * extent, 1);

/** Evenly spread between -scale and scale, and the same each time. */
export function noise(count, seed, scale = 1) {
  return Array.from({ length: count }, (_, i) => ((Math.sin(seed * 78.233 + i * 12.9898) * 43758.5453) % 1) * scale);
}

const random = (name, shape, seed, scale = 1) => weight(name, noise(sizeOf(shape), seed, scale), shape);
const named = (name, node) => ({ ...node, name });

/** The optimizer folds a Pad of zeros into the MaxPool after it, which pads with -Inf. That matters below zero. */
export const padAndPool = (from, to) => [
  named('/pool/Pad', op('Pad', [from, 'pads'], 'padded')),
  named('/pool/MaxPool', op('MaxPool', 'padded', to, { kernel_shape: [3, 3] })),
];
export const PADS = int64s('pads', [0, 0, 1, 1, 0, 0, 1, 1]);

/** For x of [1, 3, 10, 10]. With 16 channels and more, x86 computes it all in the channel-blocked layout. */
export function padPoolGraph({ channels = 4, before = 0, after = 0, bias = -3 } = {}) {
  const blocks = (prefix, count) =>
    Array.from({ length: count }, (_, i) => [
      op('Conv', `${prefix}${i} mix`, `${prefix}mixed${i}`),
      op('Add', `${prefix}mixed${i} ${prefix}${i}`, `${prefix}sum${i}`),
      op('Relu', `${prefix}sum${i}`, `${prefix}${i + 1}`),
    ]).flat();
  const nodes = [
    op('Conv', 'x w', 'a0'),
    ...blocks('a', before),
    op('Conv', `a${before} mix bias`, 'stem'),
    ...padAndPool('stem', 'pooled'),
    op('Conv', 'pooled body', 'b0'),
    ...blocks('b', after),
    op('Flatten', `b${after}`, 'flat'),
    op('MatMul', 'flat head', 'y'),
  ];
  const square = [channels, channels, 1, 1];
  return graph([value('x', 'float32', [1, 3, 10, 10])], nodes, 'y', [
    random('w', [channels, 3, 3, 3], 1, 0.3),
    random('mix', square, 2, 0.02),
    weight('bias', Array(channels).fill(bias)),
    PADS,
    random('body', square, 3, 0.3),
    random('head', [channels * 64, 3], 4, 0.3),
  ]);
}

export const padPool = (options = {}) => model(padPoolGraph(options));

const halves = (name, bits, shape) => weight(name, Uint16Array.from(bits), shape, 'float16');

/** With x = [300, 1], qk is 90000, which float16 cannot hold, although an eighth of it fits. */
export const HALF_CHAIN = {
  nodes: [
    op('Cast', 'x', 'q', { to: T.float16 }),
    op('MatMul', 'q k', 'qk'),
    op('Mul', 'qk eighth', 'scaled'),
    op('Softmax', 'scaled', 'p'),
    op('Cast', 'p', 'y', { to: T.float32 }),
  ],
  weights: [halves('k', [0x5cb0, 0, 0, 0x3c00], [2, 2]), halves('eighth', [0x3000], [])],
};

export const halfChain = () => model(graph('x', HALF_CHAIN.nodes, 'y', HALF_CHAIN.weights));

/** For x of [tokens, 32]. Each layer's keys are an output, as in a decoder with a cache. */
export function halfTransformer(layers = 8) {
  const weights = [];
  const half = (name, shape, scale) => {
    weights.push(random(`${name}32`, shape, weights.length, scale));
    return op('Cast', `${name}32`, name, { to: T.float16 });
  };
  const layer = (i) => [
    ...['wq', 'wk', 'wv'].map((name) => half(name + i, [32, 32], 0.2)),
    half(`gain${i}`, [32], 1),
    op('LayerNormalization', `h${i} gain${i}`, `n${i}`, { epsilon: float(1e-5) }),
    ...['q', 'k', 'v'].map((name) => op('MatMul', `n${i} w${name}${i}`, name + i)),
    op('Cast', `k${i}`, `present${i}`, { to: T.float32 }),
    op('Transpose', `k${i}`, `t${i}`),
    op('MatMul', `q${i} t${i}`, `s${i}`),
    op('Softmax', `s${i}`, `p${i}`),
    op('MatMul', `p${i} v${i}`, `o${i}`),
    op('Add', `h${i} o${i}`, `h${i + 1}`),
  ];
  const indices = Array.from({ length: layers }, (_, i) => i);
  const nodes = [
    op('Cast', 'x', 'h0', { to: T.float16 }),
    ...indices.flatMap(layer),
    op('Cast', `h${layers}`, 'y', { to: T.float32 }),
  ];
  return model(graph('x', nodes, ['y', ...indices.map((i) => `present${i}`)], weights));
}

/** A product with 4-bit weights, of [n, 32] values. The optimizer's kernel for it also rounds those to 8 bits. */
export function fourBitProduct(from, to) {
  const packed = Uint8Array.from(noise(32 * 16, 5, 128), (number) => number + 128);
  return {
    nodes: [
      op('DequantizeLinear', 'packed scales', 'unpacked', { axis: 0, block_size: 32 }),
      op('MatMul', [from, 'unpacked'], to),
    ],
    weights: [weight('packed', packed, [32, 32], 'int4'), weight('scales', Array(32).fill(0.05), [1, 32])],
  };
}

/** Of the shape [1, 1, 8, 8], and below zero in one corner. */
export const FAINT_FEED = noise(64, 2).map((number, i) => (i % 8 < 2 && i < 16 ? -1 : 2 + number));

/** A float16 model whose wrong fusion moves one value of `y` by 1%, unless `after` hides it, and leaves `early` alone. */
export function faintFusion(after = 'Neg') {
  const nodes = [
    op('Cast', 'x', 'h', { to: T.float16 }),
    op('Tanh', 'h', 't'),
    op('Exp', 't', 'e'),
    op('Cast', 'e', 'early', { to: T.float32 }),
    ...padAndPool('t', 'pooled'),
    op(after, 'pooled', 'passed'),
    op('Mul', 'passed share', 'part'),
    op('Add', 'e part', 'sum'),
    op('Cast', 'sum', 'y', { to: T.float32 }),
  ];
  return graph('x', nodes, 'y early', [PADS, halves('share', [0x2800], [])]);
}

/** For x of [1, 4, 12, 12]: statically quantized convolutions, with a Pad and a MaxPool before or after a quantizer. */
export function quantizedChain(place, type = 'uint8') {
  const quantized = (from, to) => [
    op('QuantizeLinear', [from, 'step', 'zero'], `${to}8`),
    op('DequantizeLinear', [`${to}8`, 'step', 'zero'], to),
  ];
  const conv = (from, filter, to) => [
    op('DequantizeLinear', [filter, 'fine', 'none'], `${to}filter`),
    op('Conv', [from, `${to}filter`], to),
  ];
  const nodes = [
    ...quantized('x', 'a'),
    ...conv('a', 'same', 'features'),
    ...(place === 'before'
      ? [...padAndPool('features', 'pooled'), ...quantized('pooled', 'b')]
      : [...quantized('features', 'rounded'), ...padAndPool('rounded', 'b')]),
    ...[0, 1, 2].flatMap((i) => [...conv(i ? `c${i - 1}` : 'b', 'mix', `sum${i}`), ...quantized(`sum${i}`, `c${i}`)]),
    op('Neg', 'c2', 'y'),
  ];
  const filter = (name, valueAt) => weight(name, Int8Array.from({ length: 16 }, valueAt), [4, 4, 1, 1], 'int8');
  return model(
    graph([value('x', 'float32', [1, 4, 12, 12])], nodes, 'y', [
      PADS,
      weight('step', [0.03], []),
      weight('fine', [0.02], []),
      weight('zero', type === 'int8' ? Int8Array.of(0) : Uint8Array.of(128), [], type),
      weight('none', Int8Array.of(0), [], 'int8'),
      filter('same', (_, i) => (i % 5 === 0 ? 50 : 0)),
      filter('mix', (_, i) => (i % 5 === 0 ? 35 : 5)),
    ]),
    // From opset 21 on, the optimizer fails on a quantizer of int8 that it has moved.
    { opset: 19 },
  );
}
