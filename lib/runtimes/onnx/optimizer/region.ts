// A part of the written graph beside the part of the optimized graph that stands for it, both with the same inputs.
import type { Node, Nodes } from '../../../onnx/graph.js';
import { type Closeness, MAGNIFIED_ROUNDING_SNR } from '../agreement.js';
import { constantValues } from './conversions.js';

/** The nodes of each graph from the last paired values up to the next one, in execution order. */
export interface Region {
  readonly written: readonly Node[];
  readonly optimized: readonly Node[];
}

/** The ops that the optimizer puts around a node, to give it the layout or the type that it needs. */
const ADAPTER_OPS =
  /^(Reorder(In|Out)put|Transpose|Reshape|Flatten|Squeeze|Unsqueeze|Cast|Identity|Memcpy.*|(Deq|Q)uantizeLinear)$/;
/** With more optimized nodes than this in a region, naming one would be a guess. */
const MOST_FUSED_NODES = 2;

/** A quantizer of 16 bits has steps so fine that float32's own rounding can cross two. That error is tiny. */
const FINE_STEPS_SNR = 60;
/** Rounding an input to 8 bits costs under a hundredth of the signal, and a few times that if it has outliers. */
const ROUNDED_INPUT_SNR = 30;

/** Whether it gives integers in the steps of a fixed scale. */
const roundsResult = ({ op }: Node): boolean => /^(QuantizeLinear$|QLinear|QGemm$)/.test(op);
/** Whether it may round its input to 8 bits, with a scale that follows that input. */
const roundsInput = ({ op }: Node): boolean => /DynamicQuantize|NBits|Bnb4|^QAttention$|^QMoE$/.test(op);

/** An integer kernel is within one step of such nodes, as no later node magnifies the rounding. */
export const roundsOnlyAtEnd = (nodes: readonly Node[]): boolean =>
  nodes.length > 0 && nodes.findIndex(roundsResult) === nodes.length - 1;

/** The step of the integers that a value is dequantized from. Undefined if it is not, or by a scale that is computed. */
function stepOf({ op, inputs }: Node, graph: Nodes): number | undefined {
  const scales = op === 'DequantizeLinear' ? constantValues(graph, inputs[1]) : undefined;
  return scales?.reduce((most, scale) => Math.max(most, scale), 0);
}

/** Whether quantizers explain a difference that is past the default tolerance. `graph` is the optimized one. */
export function isQuantizationNoise({ written, optimized }: Region, found: Closeness, graph: Nodes): boolean {
  const { snr, withinOneStep, maxAbs } = found;
  const all = [...written, ...optimized];
  if (!all.some(roundsResult)) return all.some(roundsInput) && (withinOneStep || snr >= ROUNDED_INPUT_SNR);
  const step = stepOf(optimized.at(-1) as Node, graph);
  if (withinOneStep || (step !== undefined && maxAbs < 1.5 * step)) return true;
  const isTight = roundsOnlyAtEnd(step === undefined ? written : written.slice(0, -1)) && !all.some(roundsInput);
  return snr >= (isTight ? FINE_STEPS_SNR : MAGNIFIED_ROUNDING_SNR);
}

/** The optimized node that a difference in the region is put down to, if one can be named. */
export function fusedNodeIn({ written, optimized }: Region): Node | undefined {
  const computing = optimized.filter(({ op }) => !ADAPTER_OPS.test(op));
  const outline = (nodes: readonly Node[]) => JSON.stringify(nodes.map(({ op, inputs }) => [op, inputs]).sort());
  // Nodes that differ although the optimizer left them alone give other values on each run.
  if (computing.length > MOST_FUSED_NODES || outline(written) === outline(optimized)) return undefined;
  return computing.at(-1) ?? optimized.at(-1);
}
