import { graph, int64s, model, op, T, value, weight } from '../../runtimes/onnx/models.js';

/** A node as exporters name it, whose output is its name and `_0`, unless another is given. */
export const at = (name, type, inputs, attributes = {}, output = `${name}_0`) => ({
  ...op(type, inputs, output, attributes),
  name,
});

const causal = Uint8Array.from({ length: 16 }, (_, i) => Number(i % 4 <= i >> 2));

/** Attention whose wholly masked rows are mended by `Where(IsNaN)`. `head` reads `/Add_0` and puts out `y`. */
export function guarded(head = [at('/head/Identity', 'Identity', '/Add_0', {}, 'y')], y = value('y')) {
  const nodes = [
    at('/attn/Transpose', 'Transpose', 'x', { perm: [0, 2, 1] }),
    at('/attn/MatMul', 'MatMul', 'x /attn/Transpose_0'),
    at('/attn/Cast', 'Cast', 'attention_mask', { to: T.bool }),
    at('/attn/Unsqueeze', 'Unsqueeze', '/attn/Cast_0 one'),
    at('/attn/And', 'And', '/attn/Unsqueeze_0 causal'),
    at('/attn/Where', 'Where', '/attn/And_0 zero ninf'),
    at('/attn/Add', 'Add', '/attn/MatMul_0 /attn/Where_0'),
    at('/attn/Softmax', 'Softmax', '/attn/Add_0'),
    at('/attn/IsNaN', 'IsNaN', '/attn/Softmax_0'),
    at('/attn/Where_1', 'Where', '/attn/IsNaN_0 zero /attn/Softmax_0'),
    at('/attn/MatMul_1', 'MatMul', '/attn/Where_1_0 x'),
    at('/Add', 'Add', '/attn/MatMul_1_0 x'),
    ...head,
  ];
  const weights = [
    int64s('one', [1]),
    weight('causal', causal, [4, 4], 'bool'),
    weight('zero', [0], []),
    weight('ninf', [-Infinity], []),
    weight('hundred', [100], []),
  ].filter(({ name }) => nodes.some(({ input }) => input.includes(name)));
  return model(graph([value('x'), value('attention_mask', 'int64')], nodes, [y], weights));
}

export const withLog = () => guarded([at('/head/Log', 'Log', '/Add_0', {}, 'y')]);

/** Layers that each add a mask of this fill to x, and then multiply it by their factor. */
export function maskedLayers(fill, factors) {
  const nodes = [at('/mask', 'Where', 'keep zero fill')];
  factors.forEach((_, i) => {
    nodes.push(
      at(`/layers.${i}/Add`, 'Add', 'x /mask_0'),
      at(`/layers.${i}/Softmax`, 'Softmax', `/layers.${i}/Add_0`),
      at(`/layers.${i}/Mul`, 'Mul', `/layers.${i}/Softmax_0 factor${i}`),
    );
  });
  const sum = at('/Sum', 'Sum', factors.map((_, i) => `/layers.${i}/Softmax_0`).join(' '), {}, 'y');
  const weights = [
    weight('keep', Uint8Array.of(1, 0), [2], 'bool'),
    weight('zero', [0], []),
    weight('fill', [fill], []),
    ...factors.map((factor, i) => weight(`factor${i}`, [factor], [])),
  ];
  return model(graph('x', [...nodes, sum], 'y', weights));
}
