// In a padded batch, a row of attention scores can be masked throughout. Float16 keeps nothing of a score that is added
// to a mask, so such a row differs wholly from one computed in float32. It is padding, and no program uses it.
import { decode } from '../../native/kernels.js';
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import type { Node } from '../../onnx/graph.js';
import { has } from '../../onnx/lineage.js';
import { DTYPES } from '../../tensor/dtypes.js';
import { isMaskValue } from '../../tensor/mask.js';
import { CONTROL_FLOW } from './control.js';
import { Frame } from './frame.js';
import { Plan } from './plan.js';
import { runStage, type Side } from './side.js';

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
export async function masksAWholeRow(side: Side): Promise<boolean> {
  const { graph, inputs, outer } = side;
  const frame = new Frame(graph, inputs, outer);
  const watched = new Set(graph.nodes.filter((node) => has(isSoftmax, node, graph)));
  const wanted = new Set([...watched].flatMap((node) => [...node.needs, ...node.outputs]));
  const plan = new Plan(graph, wanted, [], frame.missing);
  for (const [start, end] of frame.stages(plan)) {
    await runStage(side, frame, plan, start, end);
    for (const node of plan.nodes.slice(start, end).filter((each) => watched.has(each))) {
      const given = node.inputs.map((name) => frame.valueOrWeight(name));
      if (isSoftmax(node) && hasMaskedRow(given[0])) return true;
      const pass = CONTROL_FLOW.get(node.op)?.(node, given).next().value;
      if (typeof pass === 'object' && (await masksAWholeRow({ ...side, ...pass, outer: frame.lookup }))) return true;
    }
  }
  return false;
}
