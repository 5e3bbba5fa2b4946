// Runs a graph with some of its values given from outside.
import type { DenseTensor } from '../../../native/comparison.js';
import { isNumeric, toTensor, toValue } from '../../../onnx/elements.js';
import type { Graph, Nodes } from '../../../onnx/graph.js';
import { redefined } from '../../../onnx/rewrite.js';
import { agreementOf } from '../agreement.js';
import { Frame } from '../frame.js';
import { Plan } from '../plan.js';

/** The prefix of a value that is still computed, but that no node reads. */
const UNREAD = 'tensordump.unread.';

/** The name that an output of `cutAt` has in the graph. */
export const uncutName = (name: string): string => name.replace(UNREAD, '');

/** The same nodes, cut apart at some values: each is an input now, and is computed under another name. */
export function cutAt(graph: Graph, isCut: (name: string) => boolean): Nodes {
  const nodes = graph.nodes.map((node) => {
    const outputs = node.outputs.map((name) => (isCut(name) ? UNREAD + name : name));
    return { ...node, outputs, definition: redefined(node, outputs) };
  });
  return { nodes, type: (name) => graph.type(uncutName(name)), weight: (name) => graph.weight(name) };
}

/** A graph can be run several times, each time from its inputs. */
export const restarted = ({ model, graph, inputs, outer }: Frame): Frame => new Frame(model, graph, inputs, outer);

async function runWith(start: Frame, name: string, tensor: DenseTensor, outputs: readonly string[]): Promise<Frame> {
  const frame = restarted(start);
  frame.values.set(name, toValue(tensor.dtype, tensor.shape, tensor.data));
  const nodes = cutAt(frame.graph, (each) => each === name);
  for await (const stage of new Plan(nodes, new Set(), outputs, frame.missing).stages(frame)) await stage.run(frame);
  return frame;
}

/** Those of the outputs that change at all if the value `name` is one of these two tensors and not the other. */
export async function outputsAlteredBy(
  frame: Frame,
  name: string,
  [one, other]: readonly DenseTensor[],
  outputs: readonly string[],
): Promise<string[]> {
  const runs = [await runWith(frame, name, one, outputs), await runWith(frame, name, other, outputs)];
  return outputs.filter((output) => {
    const [a, b] = runs.map((run) => run.get(output));
    return !isNumeric(a) || !isNumeric(b) || agreementOf(toTensor(a), toTensor(b), false).snr < Infinity;
  });
}
