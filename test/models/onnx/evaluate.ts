// The ground truth: ONNX Runtime alone, on a copy of the graph whose inner values are outputs.
import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { type ModelProto, type NodeProto, ValueInfoProtoSchema } from 'onnx-buf';
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { feedsOf } from '../fixtures/feeds.cjs';
import { type Call, executedGraph, mainGraph, makeNode, writeModel } from './graph.js';
import { decode, TYPES, type TypeName, type Values } from './numbers.js';

/** The numeric values of one call, by name. */
export type Evaluation = Map<string, Values>;

export interface EvaluationOptions {
  /** The inner values to give beside the outputs. All by default. */
  expose?: string[];
  optimize?: boolean;
  /** Round after every node, as a float16 device does. The CPU computes a chain of such nodes in float32. */
  roundEach?: boolean;
}

/** The runtime casts an Identity's input down to float16, provided that its output is one of the graph's. */
function withRounding(node: NodeProto): NodeProto[] {
  if (node.opType === 'Constant') return [node];
  const unrounded = node.output.map((name) => `${name} unrounded`);
  return [{ ...node, output: unrounded }, ...node.output.map((name, i) => makeNode('Identity', [unrounded[i]], name))];
}

/** `folder` holds the model's external data, and can be written to. */
export async function evaluate(
  model: ModelProto,
  folder: string,
  call: Call,
  { expose, optimize = false, roundEach = false }: EvaluationOptions = {},
): Promise<Evaluation> {
  const executed = executedGraph(model, call);
  const all = executed.node.flatMap((node) => (node.opType === 'Constant' ? [] : node.output));
  const fetched = [...new Set([...executed.output.map(({ name }) => name), ...(expose ?? all)])];
  const names = new Set(roundEach ? [...fetched, ...all] : fetched);
  const nodes = roundEach ? executed.node.flatMap(withRounding) : executed.node;
  const graph = {
    ...mainGraph(model),
    node: nodes.map((node) => ({ ...node, name: '' })),
    output: [...names].map((name) => create(ValueInfoProtoSchema, { name })),
    valueInfo: [],
  };
  const path = join(folder, 'evaluated.onnx');
  writeModel(path, { ...model, graph });
  const session = await InferenceSession.create(path, {
    graphOptimizationLevel: optimize ? 'all' : 'disabled',
    intraOpNumThreads: 1,
    logSeverityLevel: 4,
    // Packing the weights would take longer than the one run.
    extra: { session: { disable_prepacking: '1' } },
  });
  try {
    const outputs = Object.entries(await session.run(feedsOf(call, Tensor), fetched));
    return new Map(outputs.flatMap(([name, tensor]) => (tensor.type in TYPES ? [[name, valuesOf(tensor)]] : [])));
  } finally {
    await session.release();
    rmSync(path);
  }
}

function valuesOf({ type, dims, data }: Tensor): Values {
  if (data instanceof Float32Array) return { type, dims, data };
  const { buffer, byteOffset, byteLength } = data as Uint8Array;
  return { type, dims, data: decode(type as TypeName, new Uint8Array(buffer, byteOffset, byteLength)) };
}
