// One run of one graph: its values, each for as long as a later stage needs it.

import type { Value } from '../../onnx/elements.js';
import type { Graph } from '../../onnx/graph.js';
import type { Arguments } from './control.js';
import type { Plan } from './plan.js';
import { type Lookup, valueOrWeight } from './stage.js';

export const bytesIn = ({ data }: Value): number => (ArrayBuffer.isView(data) ? data.byteLength : 0);

export function named(names: readonly string[], values: Arguments): Map<string, Value> {
  return new Map(names.flatMap((name, index) => (values[index] ? [[name, values[index]] as const] : [])));
}

export class Frame {
  readonly values: Map<string, Value>;
  readonly lookup: Lookup;
  /** The inputs and captures that are not to be had. */
  readonly missing: readonly string[];

  /** `outer` has the values of the graphs around it. */
  constructor(
    readonly graph: Graph,
    inputs: Arguments,
    outer: Lookup = () => undefined,
  ) {
    this.values = named(graph.inputs, inputs);
    this.lookup = (name) => this.values.get(name) ?? (graph.inputs.includes(name) ? undefined : outer(name));
    this.missing = [...graph.inputs, ...graph.captures].filter((name) => !this.lookup(name) && !graph.weight(name));
  }

  valueOrWeight(name: string): Value | undefined {
    return valueOrWeight(this.graph, this.lookup, name);
  }

  /** The bounds of each stage, which the caller runs. Then the values that it was the last to need go to `spend`. */
  *stages(plan: Plan, spend?: (values: Value[]) => void): Generator<[start: number, end: number], void> {
    const given = new Set(this.values.values());
    let bytesPerNode = [...given].reduce((largest, value) => Math.max(largest, bytesIn(value)), 0);
    for (let start = 0, end = 0; start < plan.nodes.length; start = end) {
      end = plan.end(start, bytesPerNode);
      yield [start, end];
      const spent: Value[] = [];
      let bytes = 0;
      for (const [name, value] of this.values) {
        if (given.has(value)) continue;
        bytes += bytesIn(value);
        if (plan.isLive(name, end)) continue;
        this.values.delete(name);
        spent.push(value);
      }
      spend?.(spent);
      bytesPerNode = bytes / (end - start);
    }
  }
}
