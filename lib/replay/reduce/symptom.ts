// What a finding looks like from outside a model, and whether one run of a cut shows it.
import { compareTensors } from '../../native/comparison.js';
import { denseStats } from '../../native/kernels.js';
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import type { Nodes } from '../../onnx/graph.js';
import { downstreamOf, drawsRandomly, givesFloat16, quantizes, upstreamOf } from '../../onnx/lineage.js';
import { firstProvider } from '../../onnx/session-options.js';
import { agreementOf, MAGNIFIED_ROUNDING_SNR } from '../../runtimes/onnx/agreement.js';
import { roundsOnlyAtEnd } from '../../runtimes/onnx/optimizer/region.js';
import type { Stats } from '../../tensor/stats.js';
import type { Outcome } from '../child.js';
import type { ModelJob } from '../run-model.js';
import { optionsFor } from '../runtime.js';
import type { Cut } from './cut.js';

/** What a model is run on. */
export type Setup = Pick<ModelJob, 'runtime' | 'options'>;

export const providerOf = ({ runtime, options }: Setup): string =>
  firstProvider(runtime.name, optionsFor(runtime, options));

export type Outputs = ReadonlyMap<string, Value>;

/** How a NaN and an Inf are spelled, and whether a tensor with these statistics holds one. */
export const NON_FINITE = {
  nan: { word: 'NaN', isIn: ({ firstNaN }: Stats) => firstNaN !== null },
  inf: { word: 'Inf', isIn: ({ firstInf }: Stats) => firstInf !== null },
};
export type NonFiniteKind = keyof typeof NON_FINITE;

export const isNonFinite = (kind: string): kind is NonFiniteKind => kind in NON_FINITE;

export type Symptom = { readonly setup: Setup } & (
  | { readonly kind: NonFiniteKind }
  | { readonly kind: 'error'; readonly message: string }
  | { readonly kind: 'crash'; readonly reason: string }
  | { readonly kind: 'hang'; readonly afterMs: number }
  /** The outputs are not those that `reference` gives. */
  | { readonly kind: 'difference'; readonly reference: Setup }
);

/** No model was seen to show the finding. */
export class NotShown extends Error {}

/** A cut that shows a symptom. */
export interface Case {
  readonly cut: Cut;
  readonly symptom: Symptom;
  /** None, if the run does not come to its end. */
  readonly expected?: Outputs;
  /** The output that differs most, and by how much. The error is infinite if a NaN, an Inf or the shape differs. */
  readonly worst?: { readonly name: string; readonly error: number };
}

const holds = (kind: NonFiniteKind, outputs: Outputs): boolean =>
  [...outputs.values()].some((value) => isNumeric(value) && NON_FINITE[kind].isIn(denseStats(toTensor(value))));

function nodesOf({ nodes, run: { graph } }: Cut): Nodes {
  return { nodes, type: graph.type.bind(graph), weight: graph.weight.bind(graph) };
}

/** Those that follow from random numbers which the cut draws itself, as in a subgraph or a function. */
export function randomOutputs(cut: Cut): string[] {
  const drawn = downstreamOf(drawsRandomly, nodesOf(cut));
  return cut.outputs.filter((name) => drawn.has(name));
}

/** The rounding of so many float16 nodes stays within float16's tolerance. */
const FEW_NODES = 4;

/** Leaves out what healthy models show too: random numbers, and rounding that float16 or a quantizer magnifies. */
function worstOutput(cut: Cut, outputs: Outputs, expected: Outputs): Case['worst'] {
  const [part, random] = [nodesOf(cut), randomOutputs(cut)];
  const [quantized, inFloat16] = [quantizes, givesFloat16].map((trait) => downstreamOf(trait, part));
  const differing = cut.outputs.flatMap((name) => {
    const pair = [outputs.get(name), expected.get(name)].filter(isNumeric).map(toTensor);
    if (pair.length < 2 || random.includes(name)) return [];
    const { agrees, snr, withinOneStep } = agreementOf(pair[0], pair[1], inFloat16.has(name));
    const before = upstreamOf([name], part, () => false);
    const magnifies = quantized.has(name) ? !roundsOnlyAtEnd(before) : inFloat16.has(name) && before.length > FEW_NODES;
    if (agrees || (magnifies && snr >= MAGNIFIED_ROUNDING_SNR) || (quantized.has(name) && withinOneStep)) return [];
    const { sameShape, maxAbs } = compareTensors(pair[0], pair[1]);
    return { name, snr, error: sameShape ? Number(maxAbs) : Infinity };
  });
  return differing.sort((a, b) => a.snr - b.snr)[0];
}

export async function caseOf(
  cut: Cut,
  symptom: Symptom,
  run: (setup: Setup) => Promise<Outcome<Outputs>>,
): Promise<Case | undefined> {
  const outcome = await run(symptom.setup);
  const shownIf = (shows: boolean, more?: Partial<Case>) => (shows ? { cut, symptom, ...more } : undefined);
  if (symptom.kind === 'hang') return shownIf(outcome.kind === 'hang');
  if (symptom.kind === 'crash') return shownIf(outcome.kind === 'crash' && outcome.reason === symptom.reason);
  if (symptom.kind === 'error') return shownIf(outcome.kind === 'error' && outcome.message.includes(symptom.message));
  if (outcome.kind !== 'done') return undefined;
  if (symptom.kind !== 'difference') return shownIf(holds(symptom.kind, outcome.result), { expected: outcome.result });
  const reference = await run(symptom.reference);
  if (reference.kind !== 'done') return undefined;
  const worst = worstOutput(cut, outcome.result, reference.result);
  return shownIf(worst !== undefined, { expected: reference.result, worst });
}
