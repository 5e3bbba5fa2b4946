// Fits the recorded inputs to the model that is to run them.
import { TensorDumpError } from '../errors.js';
import { carried, toTensor, type Value } from '../onnx/elements.js';
import type { Graph } from '../onnx/graph.js';
import { roundToHalf } from './float16/half.js';
import type { FoundModel } from './model-file.js';
import { feedsOf, RECORD_AGAIN, type RecordedStep } from './recorded-step.js';

/** A conversion to float16 may have changed the type of the inputs too. */
function converted(value: Value, type: string | undefined): Value {
  if (value.type === 'float16' && type === 'float32') {
    return { ...carried('float16', value.dims, value.data as Uint16Array), carries: undefined };
  }
  if (value.type !== 'float32' || type !== 'float16') return value;
  const { data } = toTensor({ ...value, data: roundToHalf(value.data as Float32Array), carries: type });
  return { ...value, type, data };
}

export const inputsNeededBy = (graph?: Graph): string[] => graph?.inputs.filter((name) => !graph.weight(name)) ?? [];

/** The step's feeds that the model takes, in its types. */
export function feedsFor(step: RecordedStep, { parsed, match }: FoundModel): Map<string, Value> {
  const recorded = feedsOf(step);
  const graph = parsed?.graph;
  if (!graph) return recorded;
  const missing = inputsNeededBy(graph).filter((name) => !recorded.has(name));
  if (missing.length > 0) {
    const problem = `the model takes ${missing.slice(0, 8).join(', ')}, which the dump does not have at this step`;
    const advice =
      match === 'same'
        ? `${RECORD_AGAIN}, with no --include or --exclude that leaves out an input. Strings cannot be recorded.`
        : `It has ${[...recorded.keys()].slice(0, 8).join(', ') || 'no inputs'}.`;
    throw new TensorDumpError('NOT_STORED', `${problem}. ${advice}`);
  }
  const taken = [...recorded].filter(([name]) => graph.inputs.includes(name));
  return new Map(taken.map(([name, value]) => [name, converted(value, graph.type(name).element)]));
}
