// The nodes to keep in float32, as a converter needs them named.
import type { Graph, Node } from '../../onnx/graph.js';
import { graphsIn } from '../../onnx/lineage.js';
import type { Weight } from '../../onnx/weight.js';
import { NODE } from '../../onnx/wire.js';
import type { Float16Advice, Float16Cause } from '../../replayed.js';

export class KeepList {
  readonly nodes = new Set<Node>();
  /** Those that must not be converted either. */
  readonly weights = new Set<Weight>();
  readonly #causes = new Map<Node, Float16Cause>();

  /** A node's first cause counts. */
  blame(node: Node, cause: Omit<Float16Cause, 'name' | 'op'>): void {
    if (!this.#causes.has(node)) this.#causes.set(node, { name: node.name, op: node.op, ...cause });
  }

  result(main: Graph): Pick<Float16Advice, 'keep' | 'unnamed' | 'causes'> {
    const constants = [...this.weights].flatMap(({ constantNode }) => constantNode ?? []);
    // A converter leaves an initializer alone only if every node that reads it is kept.
    const needsWeight = (graph: Graph, name: string) => {
      const weight = graph.weight(name);
      return weight !== undefined && this.weights.has(weight) && weight.constantNode === undefined;
    };
    const nodes = graphsIn(main).flatMap((graph) =>
      graph.nodes.filter((node) => this.nodes.has(node) || node.inputs.some((name) => needsWeight(graph, name))),
    );
    return {
      keep: [...new Set([...nodes.map(({ name }) => name), ...constants.filter(Boolean)])],
      unnamed:
        nodes.filter(({ message }) => !message.string(NODE.name)).length + constants.filter((name) => !name).length,
      causes: [...this.#causes.values()],
    };
  }
}
