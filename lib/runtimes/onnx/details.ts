// The details of a node's task: its op, what it reads, its attributes and its weights.
import { jsonNumber } from '../../json.js';
import { decode } from '../../native/kernels.js';
import type { Graph, Node } from '../../onnx/graph.js';
import type { Weight } from '../../onnx/weight.js';
import { ATTRIBUTE, type Message } from '../../onnx/wire.js';
import { fitsIn } from '../../record/names.js';
import type { TaskOptions } from '../../record/recorder.js';
import type { Constant } from '../../replayed.js';
import { DTYPES, sizeOf } from '../../tensor/dtypes.js';
import { pytorchSourceOf } from './pytorch-source.js';

export type NodeDetails = TaskOptions & { readonly op: string; readonly reads: readonly string[] };

const MAX_NUMBERS = 8;
const MAX_TEXT_BYTES = 64;
/** For each of `reads`, `scalars` and `constants`, which leaves a task's details under their limit of 16 KiB. */
const MAX_JSON_BYTES = 5000;
/** Stands for the inputs that did not fit. No tensor has this name, so `check` counts them as unknown. */
const MORE = '(more inputs)';

/** 1e-5, and not the 0.000009999999747378752 that its float32 is. JSON has no numbers for the rest. */
function shortest(value: number): number | string {
  if (!Number.isFinite(value)) return jsonNumber(value);
  const short = Number(value.toPrecision(7));
  return Math.fround(short) === value && !Number.isInteger(value) ? short : value;
}

function attributeValue(attribute: Message): unknown {
  const short = <T>(list: T[]) => (list.length <= MAX_NUMBERS ? list : undefined);
  if (attribute.size > 256) return undefined;
  if (attribute.has(ATTRIBUTE.float)) return shortest(attribute.floats(ATTRIBUTE.float)[0]);
  if (attribute.has(ATTRIBUTE.int)) return attribute.int(ATTRIBUTE.int);
  if (attribute.has(ATTRIBUTE.floats)) return short(Array.from(attribute.floats(ATTRIBUTE.floats), shortest));
  if (attribute.has(ATTRIBUTE.ints)) return short(attribute.ints(ATTRIBUTE.ints));
  const { length } = attribute.joined(ATTRIBUTE.string);
  return length > 0 && length <= MAX_TEXT_BYTES ? attribute.string(ATTRIBUTE.string) : undefined;
}

function weightValue(weight: Weight | undefined): unknown {
  const tensor = weight && sizeOf(weight.contents.shape) <= MAX_NUMBERS ? weight.read() : undefined;
  if (!tensor) return undefined;
  const values = Array.from(decode(DTYPES[tensor.dtype], tensor.data), shortest);
  return values.length === 1 ? values[0] : values;
}

function withinLimit<T>(items: readonly T[]): readonly T[] {
  if (fitsIn(JSON.stringify(items), MAX_JSON_BYTES)) return items;
  let bytes = 0;
  return items.filter((item) => {
    bytes += Buffer.byteLength(JSON.stringify(item)) + 1;
    return bytes <= MAX_JSON_BYTES;
  });
}

export function boundedReads(names: readonly string[]): readonly string[] {
  const reads = withinLimit(names);
  return reads.length < names.length ? [...reads, MORE] : reads;
}

/** The weights among these values of a graph. */
function constantsIn(graph: Graph, names: readonly string[]): [string, Constant][] {
  return [...new Set(names)].flatMap((name): [string, Constant][] => {
    const weight = graph.weight(name);
    if (!weight) return [];
    const { type: dtype = 'unknown', shape } = weight.contents;
    return [[name, { dtype, shape, ...(!weight.finite && { finite: false }) }]];
  });
}

function objectOf<T>(entries: readonly (readonly [string, T])[]): Record<string, T> | undefined {
  return entries.length > 0 ? Object.fromEntries(withinLimit(entries)) : undefined;
}

/** A node that also reads the outputs of one of its subgraphs. */
export function withOutputsOf(graph: Graph, details: NodeDetails): NodeDetails {
  const constants = objectOf([...Object.entries(details.constants ?? {}), ...constantsIn(graph, graph.outputs)]);
  return { ...details, reads: boundedReads([...details.reads, ...graph.outputs]), constants };
}

/** The scalars are the small constant operands, under their graph names, and the small attributes. */
export function detailsOf(graph: Graph, node: Node): NodeDetails {
  const operands = node.inputs.map((name) => [name, weightValue(graph.weight(name))] as const);
  const attributes = [...node.attributes].map(([name, attribute]) => [name, attributeValue(attribute)] as const);
  // The nodes of a function are not recorded, so its call has to tell `diff` that one is random.
  if (node.callsRandom) attributes.unshift(['callsRandom', true]);
  return {
    op: node.op,
    reads: boundedReads(node.inputs.slice(0, node.inputs.findLastIndex(Boolean) + 1)),
    scalars: objectOf([...operands, ...attributes].filter(([, value]) => value !== undefined)),
    constants: objectOf(constantsIn(graph, node.inputs)),
    ...pytorchSourceOf(node),
  };
}
