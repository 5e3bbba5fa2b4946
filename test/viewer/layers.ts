// A small model in the manner of an exported transformer, run by the real ONNX Runtime.
import { withLabel } from '../../lib/index.js';
import { graph, model, op, weight } from '../runtimes/onnx/models.js';
import { ort, record, tensor } from '../runtimes/onnx/recording.js';

const WIDTH = 8;

/** Named as TorchScript's exporter does: `/layers.1/mlp/Mul` gives `/layers.1/mlp/Mul_output_0`. */
function layer(index: number, x: string, skew: number) {
  const nodes = [];
  const add = (module: string, type: string, ...inputs: string[]) => {
    const name = `/layers.${index}/${module}/${type}`;
    nodes.push({ ...op(type, inputs, [`${name}_output_0`]), name });
    return `${name}_output_0`;
  };
  const scaled = add('attn', 'Mul', add('attn', 'Reshape', x, add('attn', 'Shape', x)), `gain${index}`);
  const output = add('mlp', 'Add', add('mlp', 'Sqrt', scaled), x);
  const gains = Array.from({ length: WIDTH }, (_, channel) => 2 + index + (channel === 5 ? skew : 0));
  return { nodes, output, gain: weight(`gain${index}`, gains) };
}

function layersModel(skews: number[]) {
  const layers = [];
  for (const [index, skew] of skews.entries()) layers.push(layer(index, layers.at(-1)?.output ?? 'x', skew));
  const nodes = [...layers.flatMap((it) => it.nodes), op('Neg', [layers.at(-1).output], 'y')];
  return model(
    graph(
      'x',
      nodes,
      'y',
      layers.map(({ gain }) => gain),
    ),
  );
}

/**
 * Three layers, each of which adds the square root of its scaled input to that. `skews` has what each gets wrong in
 * channel 5, and there is a step for each of `scales`, under the label `request-N`. A negative one makes NaN.
 */
export async function layersRun({ skews = [0, 0, 0], scales = [1, 2], ...options } = {}): Promise<string> {
  const { path } = await record(async () => {
    const session = await ort.InferenceSession.create(layersModel(skews), { intraOpNumThreads: 1 });
    for (const [step, scale] of scales.entries()) {
      const values = Array.from({ length: 2 * 3 * WIDTH }, (_, i) => (i === 29 ? scale : Math.abs(scale)) * (1 + i));
      await withLabel(`request-${step}`, () => session.run({ x: tensor(values, [2, 3, WIDTH]) }));
    }
    await session.release();
  }, options);
  return path;
}
