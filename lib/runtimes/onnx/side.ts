// A run of a graph on the side of the replay, which only a disagreement calls for.

import type { Graph } from '../../onnx/graph.js';
import type { Arguments } from './control.js';
import type { Frame } from './frame.js';
import type { Plan } from './plan.js';
import type { Lookup, Workshop } from './stage.js';

/** A graph, with what it is given. */
export interface Side {
  readonly workshop: Workshop;
  readonly graph: Graph;
  readonly inputs: Arguments;
  readonly outer?: Lookup;
}

/** Each stage runs once, so its session and its copy of the weights go at once. */
export async function runStage(
  { workshop }: Side,
  frame: Frame,
  plan: Plan,
  start: number,
  end: number,
): Promise<void> {
  try {
    await (await plan.stage(workshop, start, end, frame.lookup))?.run(frame.lookup, frame.values);
  } finally {
    await workshop.engine.close();
  }
}
