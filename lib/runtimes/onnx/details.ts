// What a node's task says of it.
import { decode } from '../../native/kernels.js';
import type { Graph, Node } from '../../onnx/graph.js';
import type { Weight } from '../../onnx/weight.js';
import { ATTRIBUTE, type Message } from '../../onnx/wire.js';
import { fitsIn } from '../../record/names.js';
import type { Constant } from '../../replayed.js';
import { DTYPES, sizeOf } from '../../tensor/dtypes.js';

export interface Details {
  readonly op: string;
  readonly reads: readonly string[];
  readonly scalars?: Readonly<Record<string, unknown>>;
  readonly constants?: Readonly<Record<string, Constant>>;
}

const MAX_NUMBERS = 8;
const MAX_TEXT_BYTES = 64;
/** For each of `reads`, `scalars` and `constants`, which leaves a task's details under their limit of 16 KiB. */
const MAX_JSON_BYTES = 5000;
/** Stands for the inputs that did not fit. No tensor has this name, so `check` counts them as unknown. */
const MORE = '(more inputs)';

/** 1e-5, and not the 0.000009999999747378752 that its float32 is. JSON has no numbers for the rest. */
function spelled(value: number): number | string {
  if (!Number.isFinite(value)) return String(value);
  const short = Number(value.toPrecision(7));
  return Math.fround(short) === value && !Number.isInteger(value) ? short : value;
}

function attributeValue(attribute: Message): unknown {
  const short = <T>(list: T[]) => (list.length <= MAX_NUMBERS ? list : undefined);
  if (attribute.size > 256) return undefined;
  if (attribute.has(ATTRIBUTE.float)) return spelled(attribute.floats(ATTRIBUTE.float)[0]);
  if (attribute.has(ATTRIBUTE.int)) return attribute.int(ATTRIBUTE.int);
  if (attribute.has(ATTRIBUTE.floats)) return short(Array.from(attribute.floats(ATTRIBUTE.floats), spelled));
  if (attribute.has(ATTRIBUTE.ints)) return short(attribute.ints(ATTRIBUTE.ints));
  const { length } = attribute.joined(ATTRIBUTE.string);
  return length > 0 && length <= MAX_TEXT_BYTES ? attribute.string(ATTRIBUTE.string) : undefined;
}

function weightValue(weight: Weight | undefined): unknown {
  const tensor = weight && sizeOf(weight.contents.shape) <= MAX_NUMBERS ? weight.read() : undefined;
  if (!tensor) return undefined;
  const values = Array.from(decode(DTYPES[tensor.dtype], tensor.data), spelled);
  return values.length === 1 ? values[0] : values;
}

function fitting<T>(items: readonly T[]): readonly T[] {
  if (fitsIn(JSON.stringify(items), MAX_JSON_BYTES)) return items;
  let bytes = 0;
  return items.filter((item) => {
    bytes += Buffer.byteLength(JSON.stringify(item)) + 1;
    return bytes <= MAX_JSON_BYTES;
  });
}

export function boundedReads(names: readonly string[]): readonly string[] {
  const reads = fitting(names);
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

/** A node that also reads the outputs of one of its subgraphs. */
export function withOutputsOf(graph: Graph, details: Details): Details {
  const constants = fitting([...Object.entries(details.constants ?? {}), ...constantsIn(graph, graph.outputs)]);
  const reads = boundedReads([...details.reads, ...graph.outputs]);
  return { ...details, reads, ...(constants.length > 0 && { constants: Object.fromEntries(constants) }) };
}

/** The scalars are the small constant operands, under their graph names, and the small attributes. */
export function detailsOf(graph: Graph, node: Node): Details {
  const operands = node.inputs.map((name) => [name, weightValue(graph.weight(name))] as const);
  const attributes = [...node.attributes].map(([name, attribute]) => [name, attributeValue(attribute)] as const);
  const scalars = fitting([...operands, ...attributes].filter(([, value]) => value !== undefined));
  const reads = boundedReads(node.inputs.slice(0, node.inputs.findLastIndex(Boolean) + 1));
  const constants = fitting(constantsIn(graph, node.inputs));
  return {
    op: node.op,
    reads,
    ...(scalars.length > 0 && { scalars: Object.fromEntries(scalars) }),
    ...(constants.length > 0 && { constants: Object.fromEntries(constants) }),
  };
}
