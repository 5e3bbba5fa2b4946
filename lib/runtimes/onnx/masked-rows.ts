// In a padded batch, a row of attention scores can be masked throughout. Float16 keeps nothing of a score that is added
// to a mask, so such a row differs wholly from one computed in float32. It is padding, and no program uses it.
import { decode } from '../../native/kernels.js';
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import type { Node } from '../../onnx/graph.js';
import { has } from '../../onnx/lineage.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { isMaskValue } from '../../tensor/mask.js';
import { subgraphRuns } from './control.js';
import type { Frame } from './frame.js';
import { Plan } from './plan.js';

const isSoftmax = ({ op }: Node): boolean => op === 'Softmax';

function hasMaskedRow(scores: Value | undefined): boolean {
  if (!isNumeric(scores)) return false;
  const { data, dtype, shape } = toTensor(scores);
  const values = decode(DTYPES[dtype], data);
  const length = shape.at(-1) ?? 1;
  for (let start = 0; start < values.length; start += length) {
    if (values.subarray(start, start + length).every(isMaskValue)) return true;
  }
  return false;
}

/** Runs the graph up to the first Softmax that is given such a row. */
export async function masksAWholeRow(frame: Frame): Promise<boolean> {
  const { graph } = frame;
  const watched = new Set(graph.nodes.filter((node) => has(isSoftmax, node, graph)));
  const wanted = new Set([...watched].flatMap((node) => [...node.needs, ...node.outputs]));
  for await (const stage of new Plan(graph, wanted, [], frame.missing).stages(frame)) {
    await stage.run(frame);
    for (const node of stage.nodes.filter((each) => watched.has(each))) {
      if (isSoftmax(node) && hasMaskedRow(frame.valueOrWeight(node.inputs[0]))) return true;
      const inner = subgraphRuns(node, frame).next();
      if (!inner.done && (await masksAWholeRow(inner.value.frame))) return true;
    }
  }
  return false;
}
