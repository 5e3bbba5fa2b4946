// What each sort of fault must do to count, and which command has to name it.
import type { GraphProto } from 'onnx-buf';
import type { Evaluation } from './onnx/evaluate.js';
import { escapesGuards } from './onnx/graph.js';
import { relativeError, shareOff, summarize, type Values } from './onnx/numbers.js';

/** What ONNX Runtime alone computed. */
export interface Effect {
  graph: GraphProto;
  /** The output of the planted node. */
  value: string;
  faulty: Evaluation;
  healthy: Evaluation;
}

/** What a tool is asked: where a NaN is born, which Inf is behind it, what overflows, or where two runs part. */
export type Question = 'nan' | 'inf-behind-nan' | 'overflow' | 'difference';

export interface Symptom {
  question: Question;
  /** The fault is the optimizer's, and the reference is the same model with optimization disabled. */
  optimizer?: boolean;
  shows(effect: Effect): boolean;
}

const planted = ({ faulty, value }: Effect) => summarize(faulty.get(value) as Values);
const outputs = ({ graph, faulty }: Effect) => graph.output.map(({ name }) => faulty.get(name) as Values);
const endsInNaN = (effect: Effect) => outputs(effect).some((output) => summarize(output).nan);

/** The largest relative error among the model's outputs. */
export const outputError = ({ graph, faulty, healthy }: Effect): number =>
  Math.max(...graph.output.map(({ name }) => relativeError(faulty.get(name) as Values, healthy.get(name) as Values)));

/** A NaN that a guard discards on every way is harmless by definition. */
const bearsNaN = (effect: Effect) => planted(effect).nan && escapesGuards(effect.graph, effect.value);
const bearsInf = (effect: Effect) => planted(effect).inf && !planted(effect).nan;

/** A relative error that is far beyond rounding: 40 times that of float16, and thousands of times that of float32. */
export const leastError = (half: boolean): number => (half ? 0.02 : 0.001);

function isWrong({ faulty, healthy, value }: Effect): boolean {
  const [a, b] = [faulty.get(value), healthy.get(value)] as Values[];
  const least = leastError(b.type === 'float16');
  return relativeError(a, b) >= least || shareOff(a, b, least) >= 0.5;
}

export const SYMPTOMS = {
  nan: { question: 'nan', shows: bearsNaN },
  'swallowed-nan': { question: 'nan', shows: (effect) => bearsNaN(effect) && !endsInNaN(effect) },
  'inf-then-nan': {
    question: 'inf-behind-nan',
    shows: (effect) => bearsInf(effect) && escapesGuards(effect.graph, effect.value) && endsInNaN(effect),
  },
  inf: { question: 'overflow', shows: (effect) => bearsInf(effect) && !endsInNaN(effect) },
  'wrong-values': { question: 'difference', shows: isWrong },
  'wrong-when-optimized': { question: 'difference', optimizer: true, shows: isWrong },
} satisfies Record<string, Symptom>;

export type SymptomName = keyof typeof SYMPTOMS;
