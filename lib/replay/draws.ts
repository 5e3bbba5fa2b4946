// What the commands say of a model that draws random numbers. No dump has those that the program drew.
import type { Graph } from '../onnx/graph.js';
import { drawsRandomly, graphsIn } from '../onnx/lineage.js';

/** Such as "noise (RandomNormal) draws random numbers". Undefined if no node does. */
export function whatDraws(main: Graph | undefined): string | undefined {
  const graphs = main ? graphsIn(main) : [];
  const [first, ...more] = graphs.flatMap((graph) => graph.nodes.filter((node) => drawsRandomly(node, graph)));
  const verb = more.length > 0 ? `and ${more.length} more draw` : 'draws';
  return first && `${first.name} (${first.op}) ${verb} random numbers`;
}

/** For a run that `replay` makes. `isSeeded` is for one that goes node by node. */
export function drawsNotes(graph: Graph | undefined, isSeeded: boolean): string[] {
  const drawing = whatDraws(graph);
  if (!drawing) return [];
  // The nodes of a function are given no seed.
  const repeats = isSeeded && !graphsIn(graph as Graph).some(({ nodes }) => nodes.some((node) => node.callsRandom));
  return [
    `${drawing}. They are not the program's, and ${repeats ? 'every such replay draws the same' : 'the next replay may draw others'}`,
  ];
}
