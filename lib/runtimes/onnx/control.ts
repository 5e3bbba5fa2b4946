// Control flow. No value inside a subgraph can be fetched, so the subgraph is run again as a graph of its own, on what
// its node was given. Nothing that is computed here goes back into the graph around it.
import { gather } from '../../native/kernels.js';
import { isFetchable, toValue, type Value } from '../../onnx/elements.js';
import type { Graph, Node } from '../../onnx/graph.js';
import { ATTRIBUTE } from '../../onnx/wire.js';
import { DTYPES, isDtype, sizeOf } from '../../tensor/dtypes.js';
import { type Arguments, Frame } from './frame.js';

/** One run of a subgraph. `carried` names the outputs that the next run needs. */
export interface SubgraphRun {
  readonly frame: Frame;
  readonly carried: readonly string[];
}

/** Is sent the carried values of each run. Returns whether it could follow the node to its end. */
type SubgraphRuns = Generator<SubgraphRun, boolean, Arguments>;

/** The first `carriedCount` outputs of the subgraph are carried. */
function runOf(outer: Frame, graph: Graph, inputs: Arguments, carriedCount: number): SubgraphRun {
  return { frame: new Frame(outer.model, graph, inputs, outer), carried: graph.outputs.slice(0, carriedCount) };
}

const first = (value: Value): number => Number((value.data as Uint8Array | BigInt64Array)[0]);

function* branch(node: Node, [condition]: Arguments, outer: Frame): SubgraphRuns {
  const graph = condition && node.subgraphs.get(first(condition) ? 'then_branch' : 'else_branch');
  if (graph) yield runOf(outer, graph, [], 0);
  return graph !== undefined;
}

function* loop(node: Node, [limit, initial, ...carried]: Arguments, outer: Frame): SubgraphRuns {
  const graph = node.subgraphs.get('body') as Graph;
  const count = limit ? first(limit) : Infinity;
  // The body may declare these two as scalars or as vectors of one element.
  const [iterationDims, conditionDims] = graph.inputNdims.map((ndim) => (ndim > 0 ? [1] : []));
  let condition: Value | undefined = toValue('bool', conditionDims, Uint8Array.of(initial ? first(initial) : 1));
  for (let index = 0; index < count; index++) {
    if (!condition) return false;
    if (!first(condition)) break;
    const iteration = toValue('int64', iterationDims, BigInt64Array.of(BigInt(index)));
    [condition, ...carried] = yield runOf(outer, graph, [iteration, condition, ...carried], 1 + carried.length);
  }
  return true;
}

function slice(value: Value | undefined, axis: number, index: number): Value | undefined {
  if (!value || !isDtype(value.type) || !isFetchable(value.type)) return undefined;
  const dtype = DTYPES[value.type];
  const strides = value.dims.map((_, at) => sizeOf(value.dims.slice(at + 1)));
  const [stride] = strides.splice(axis, 1);
  const shape = value.dims.toSpliced(axis, 1);
  const bytes = new Uint8Array(sizeOf(shape) * dtype.bytes);
  if (bytes.length > 0) gather(dtype, value.data as ArrayBufferView, { shape, strides, offset: index * stride }, bytes);
  return { ...value, dims: shape, data: new dtype.array(bytes.buffer) };
}

function* scan(node: Node, inputs: Arguments, outer: Frame): SubgraphRuns {
  const graph = node.subgraphs.get('body') as Graph;
  const [axes, backwards] = ['scan_input_axes', 'scan_input_directions'].map(
    (name) => node.attributes.get(name)?.ints(ATTRIBUTE.ints) ?? [],
  );
  const scanned = inputs.slice(-(node.attributes.get('num_scan_inputs')?.int(ATTRIBUTE.int) ?? 0));
  const count = scanned[0]?.dims.at(axes[0] ?? 0);
  // The Scan of opset 8 has an input more, and a batch axis.
  if (count === undefined || inputs.length !== graph.inputs.length) return false;
  let state: Arguments = inputs.slice(0, -scanned.length);
  for (let index = 0; index < count; index++) {
    const slices = scanned.map((value, i) => slice(value, axes[i] ?? 0, backwards[i] ? count - 1 - index : index));
    state = yield runOf(outer, graph, [...state, ...slices], state.length);
  }
  return true;
}

const CONTROL_FLOW = new Map(Object.entries({ If: branch, Loop: loop, Scan: scan }));

export const isControlFlow = ({ op, standard }: Node): boolean => standard && CONTROL_FLOW.has(op);

/** The runs that a node makes of its subgraphs, given the values in `frame`. */
export function* subgraphRuns(node: Node, frame: Frame): SubgraphRuns {
  const follow = node.standard ? CONTROL_FLOW.get(node.op) : undefined;
  const given = node.inputs.map((name) => frame.valueOrWeight(name));
  return follow ? yield* follow(node, given, frame) : false;
}
