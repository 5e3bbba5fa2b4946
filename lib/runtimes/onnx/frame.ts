// The values of one run of one graph.
import { toValue, type Value } from '../../onnx/elements.js';
import type { Graph, Model } from '../../onnx/graph.js';
import type { SessionPool } from './session-pool.js';

/** A model, and how its stages are run. */
export interface RunnableModel extends Model {
  readonly pool: SessionPool;
  /** Whether each float16 value is rounded before the next node reads it, as on a device that computes in float16. */
  readonly rounds?: boolean;
}

/** Undefined stands for a value that is left out or unavailable. */
export type Arguments = readonly (Value | undefined)[];

export const bytesIn = (value: Value | undefined): number =>
  ArrayBuffer.isView(value?.data) ? value.data.byteLength : 0;

export class Frame {
  readonly values = new Map<string, Value>();
  /** The inputs and captured values that are unavailable. */
  readonly missing: readonly string[];

  /** `outer` is the frame of the graph around a subgraph. */
  constructor(
    readonly model: RunnableModel,
    readonly graph: Graph,
    readonly inputs: Arguments,
    readonly outer?: Frame,
  ) {
    graph.inputs.forEach((name, index) => {
      if (inputs[index]) this.values.set(name, inputs[index]);
    });
    this.missing = [...graph.inputs, ...graph.captures].filter((name) => !this.get(name) && !graph.weight(name));
  }

  get(name: string): Value | undefined {
    return this.values.get(name) ?? (this.graph.inputs.includes(name) ? undefined : this.outer?.get(name));
  }

  valueOrWeight(name: string): Value | undefined {
    const value = this.get(name);
    const weight = value ? undefined : this.graph.weight(name)?.read();
    return weight ? toValue(weight.dtype, weight.shape, weight.data) : value;
  }
}

/** The frame of a model's main graph. */
export function mainFrame(model: RunnableModel, feeds: ReadonlyMap<string, Value>): Frame {
  const inputs = model.graph.inputs.map((name) => feeds.get(name));
  return new Frame(model, model.graph, inputs);
}
