// A stack of residual layers, in floats and as ONNX Runtime's quantizers write it.
import { noise } from '../runtimes/onnx/faults.js';
import { graph, model, op, T, weight } from '../runtimes/onnx/models.js';

export const [WIDTH, HIDDEN, LAYERS, WORDS] = [64, 128, 4, 48];

const named = (name, node) => ({ ...node, name });
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

/** Each gives the nodes and weights of `to = from × matrix`. */
const PRODUCTS = {
  float: (path, from, to, matrix, shape) => [
    [named(`${path}/MatMul`, op('MatMul', [from, `${path}.w`], [to]))],
    [weight(`${path}.w`, matrix, shape)],
  ],

  int8(path, from, to, matrix, shape) {
    const scale = largest(matrix) / 63;
    const [q, step, zero] = ['quantized', 'scale', 'zero_point'].map((part) => `${from}_${part}`);
    const nodes = [
      named(`${from}_QuantizeLinear`, op('DynamicQuantizeLinear', [from], [q, step, zero])),
      named(`${path}/MatMul_quant_scales_mul`, op('Mul', [step, `${path}.scale`], [`${to}_scales`])),
      named(`${path}/MatMul_quant`, op('MatMulInteger', [q, `${path}.w`, zero], [`${to}_whole`])),
      named(`${to}_cast`, op('Cast', [`${to}_whole`], [`${to}_cast`], { to: T.float32 })),
      named(`${path}/MatMul_quant_output_scale_mul`, op('Mul', [`${to}_cast`, `${to}_scales`], [to])),
    ];
    const whole = Int8Array.from(matrix, (value) => Math.round(value / scale));
    return [nodes, [weight(`${path}.w`, whole, shape, 'int8'), weight(`${path}.scale`, [scale], [])]];
  },

  int4(path, from, to, matrix, [K, N]) {
    const blocks = Array.from({ length: (N * K) / 32 }, (_, block) =>
      Array.from({ length: 32 }, (_, i) => matrix[((block * 32 + i) % K) * N + Math.floor((block * 32) / K)]),
    );
    const scales = blocks.map((block) => largest(block) / 7);
    const nibbles = blocks.flatMap((block, at) => block.map((value) => Math.round(value / scales[at]) + 8));
    const packed = Uint8Array.from(
      { length: nibbles.length / 2 },
      (_, i) => nibbles[2 * i] | (nibbles[2 * i + 1] << 4),
    );
    const node = op('MatMulNBits', [from, `${path}.w`, `${path}.scales`], [to], { K, N, bits: 4, block_size: 32 });
    return [
      [{ ...named(`${path}/MatMul_Q4`, node), domain: 'com.microsoft' }],
      [weight(`${path}.w`, packed, [N, K / 32, 16], 'uint8'), weight(`${path}.scales`, scales)],
    ];
  },
};

/**
 * In the layer `outliers`, a channel between the two products is `factor` times as large, and its weights in `down_proj`
 * as much smaller. In floats, every such model computes the same.
 */
export function decoder(form, { outliers = -1, factor = 1, seed = 0, hasModules = true } = {}) {
  const [nodes, weights] = [[], []];
  const product = (path, from, to, shape, change = (value, _at) => value) => {
    const values = Array.from(
      noise(shape[0] * shape[1], seed + path.length + 7 * Number(/\d/.exec(path) ?? 9), shape[0] ** -0.5),
    );
    const [more, constants] = PRODUCTS[form](path, from, to, values.map(change), shape);
    nodes.push(...more.map((node) => (hasModules ? node : named(node.output[0], node))));
    weights.push(...constants);
  };
  for (let layer = 0; layer < LAYERS; layer++) {
    const path = `/layers.${layer}`;
    const channels = Array.from({ length: HIDDEN }, (_, channel) =>
      layer === outliers && channel % 32 === 5 ? factor : 1,
    );
    product(`${path}/mlp/up_proj`, `x${layer}`, `up${layer}`, [WIDTH, HIDDEN]);
    weights.push(weight(`gain${layer}`, channels));
    nodes.push(
      named(`${path}/mlp/Tanh`, op('Tanh', `up${layer}`, `act${layer}`)),
      named(`${path}/mlp/Mul`, op('Mul', `act${layer} gain${layer}`, `gated${layer}`)),
      named(`${path}/mlp/Identity`, op('Identity', `gated${layer}`, `copy${layer}`)),
    );
    product(
      `${path}/mlp/down_proj`,
      `copy${layer}`,
      `down${layer}`,
      [HIDDEN, WIDTH],
      (value, at) => value / channels[Math.floor(at / WIDTH)],
    );
    nodes.push(named(`${path}/Add`, op('Add', `x${layer} down${layer}`, `x${layer + 1}`)));
  }
  product('/lm_head', `x${LAYERS}`, 'logits', [WIDTH, WORDS]);
  const opsetImport = [{ version: 21n }, { domain: 'com.microsoft', version: 1n }];
  return model(graph('x0', nodes, 'logits', weights), { opsetImport });
}

/** Conv, Relu and Conv. With a `scale` it is statically quantized: the Relu is gone, and the Conv has its output's name. */
export function convolutions(scale?: number) {
  const conv = (name, from, to) =>
    named(name === 'first' ? '/block/conv/Conv' : name, op('Conv', [from, `${name}.w`], [to], { pads: [1, 1, 1, 1] }));
  const weights = ['first', 'second'].map((name, i) => weight(`${name}.w`, noise(4 * 4 * 9, i + 1, 0.3), [4, 4, 3, 3]));
  if (scale === undefined)
    return model(
      graph('x', [conv('first', 'x', 'conv'), op('Relu', 'conv', 'relu'), conv('second', 'relu', 'y')], 'y', weights),
    );
  const nodes = [
    conv('first', 'x', 'relu'),
    named('relu_QuantizeLinear', op('QuantizeLinear', 'relu scale zero', 'relu_q')),
    named('relu_DequantizeLinear', op('DequantizeLinear', 'relu_q scale zero', 'relu_dq')),
    conv('second', 'relu_dq', 'y'),
  ];
  return model(
    graph('x', nodes, 'y', [...weights, weight('scale', [scale], []), weight('zero', Uint8Array.of(0), [], 'uint8')]),
  );
}
