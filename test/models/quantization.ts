// Plants a fault in a quantized model, and asks for the ranking of its error against the float32 model.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { create } from '@bufbuild/protobuf';
import { type ModelProto, type NodeProto, ValueInfoProtoSchema } from 'onnx-buf';
import { type Baseline, once } from './baseline.js';
import { type Evaluation, evaluate } from './onnx/evaluate.js';
import { type Call, mainGraph, readModel, writeModel } from './onnx/graph.js';
import { relativeError, summarize, type Values } from './onnx/numbers.js';
import type { Context, Tool } from './outcome.js';
import * as peer from './peer.js';
import { QUANTIZATION_KINDS, QuantizedGraph } from './quantization-kinds.js';
import { Random } from './random.js';
import { diffReport, findingsOf, recordWhole } from './tensordump.js';
import { variantName } from './variants.js';
import { fixture } from './workspace.js';

const DRAWS = 30;
/** A fault counts if its layer alone then loses this many times as much as any other. */
const LEAST_LEAD = 1.5;
const DEQUANTIZED = /_DequantizeLinear_Output$/;

/** The float32 model, with the values of one call. */
interface Original {
  model: ModelProto;
  values: Evaluation;
}

/** The ground truth: the error of each value, or of `only` one, when every node is given the float32 model's inputs. */
async function localErrors(
  model: ModelProto,
  folder: string,
  call: Call,
  original: Original,
  only?: string,
): Promise<Map<string, number>> {
  const graph = mainGraph(model);
  const floatOf = (name: string) => {
    const values = original.values.get(name.replace(DEQUANTIZED, ''));
    return values?.type === 'float32' ? values : undefined;
  };
  // Where a Relu was dropped, the node before it has its name, and is to be set against its own namesake.
  const namesakes = new Map(mainGraph(original.model).node.map(({ name, output }) => [name, output[0]]));
  const wanted = new Map(graph.node.map(({ name, output }) => [output[0], floatOf(namesakes.get(name) ?? output[0])]));
  const expose = only ? [only] : [...wanted.keys()].filter((name) => wanted.get(name));
  const feeds = new Map<string, Values>();
  const needed = new Set(expose);
  const given = (name: string) => {
    const values = floatOf(name);
    if (values) feeds.set(`float ${name}`, values);
    else needed.add(name);
    return values ? `float ${name}` : name;
  };
  const node = graph.node
    .toReversed()
    .flatMap((own) => (own.output.some((name) => needed.has(name)) ? { ...own, input: own.input.map(given) } : []))
    .reverse();
  const initializer = graph.initializer.filter(({ name }) => needed.has(name));
  const type = { value: { case: 'tensorType', value: { elemType: 1 } } } as const;
  const input = [...graph.input, ...Array.from(feeds.keys(), (name) => create(ValueInfoProtoSchema, { name, type }))];
  const more = Array.from(feeds, ([name, { dims, data }]) => {
    const base64 = Buffer.from(data.buffer, data.byteOffset, data.byteLength).toString('base64');
    return { name, type: 'float32', dims: [...dims], base64 };
  });
  const hybrid = { ...model, graph: { ...graph, node, input, initializer, output: [] } };
  const found = await evaluate(hybrid, folder, { ...call, feeds: [...call.feeds, ...more] }, { expose });
  return new Map(
    expose.flatMap((name) => {
      const [values, reference] = [found.get(name), wanted.get(name) as Values];
      return values?.type === 'float32' && summarize(reference).rms > 0
        ? [[name, relativeError(values, reference)]]
        : [];
    }),
  );
}

/** The first value at or after a node that the float32 model has too. */
function resultOf(node: NodeProto, graph: QuantizedGraph, known: Map<string, number>): string {
  const [output] = node.output;
  return known.has(output) ? output : resultOf(graph.readersOf(output)[0], graph, known);
}

export const quantizationCases = (count: number): string[] =>
  Array.from({ length: count }, (_, i) => `ranking-${i + 1}`);

/** Only the first call is repeated, which for Whisper is the encoder's. */
export async function runQuantizationFaults(
  { workspace, plain }: Baseline,
  count: number,
  context: Context,
): Promise<void> {
  const { variant, seed, healthy, copy } = workspace;
  const ids = quantizationCases(count)
    .map((name) => `${variantName(variant)}/${name}`)
    .filter(context.wanted);
  if (!variant.dtype.startsWith('q') || ids.length === 0) return;
  const { calls, callsFile } = await plain();
  const [call] = calls;
  const folder = join(copy, 'onnx');
  const floatFile = call.file.replace(/_(quantized|q4)/, '');
  const recordFirst = async (from: string, saved: string) => {
    const dump = workspace.newPath('ranked');
    await recordWhole(dump, [fixture('direct.cjs'), 'onnxruntime-node', from, saved]);
    return dump;
  };
  const reference = once(() => {
    const saved = workspace.newPath('calls.json');
    writeFileSync(saved, JSON.stringify([{ ...call, file: floatFile }]));
    return recordFirst(healthy, saved);
  });
  const model = readModel(join(healthy, 'onnx', floatFile));
  const original = { model, values: await evaluate(model, workspace.copyWeights(floatFile), call) };
  const usual = await localErrors(readModel(join(healthy, 'onnx', call.file)), folder, call, original);

  for (const id of ids) {
    const random = new Random(`${seed} ${id}`);
    let planted: { kind: string; culprit: NodeProto; lead: number } | undefined;
    for (let draws = 0; draws < DRAWS && !planted; draws++) {
      const faulty = readModel(join(healthy, 'onnx', call.file));
      const graph = new QuantizedGraph(faulty, folder, random);
      const kind = random.pick(
        QUANTIZATION_KINDS.filter(({ needs }) => graph.nodes.some(({ opType }) => needs.includes(opType))),
      );
      const culprit = kind.plant(graph);
      const result = resultOf(culprit, graph, usual);
      const [[, error]] = await localErrors(faulty, folder, call, original, result);
      const lead = error / Math.max(...[...usual].map(([name, other]) => (name === result ? 0 : other)));
      if (lead < LEAST_LEAD) continue;
      planted = { kind: kind.name, culprit, lead };
      writeModel(join(folder, call.file), faulty);
    }
    if (!planted) {
      context.skip(id, `no layer was made the worst in ${DRAWS} draws`);
      continue;
    }
    const { kind, culprit, lead } = planted;
    const subject = `${kind} in ${culprit.name}, which then loses ${lead.toFixed(1)} times as much as any other node`;
    const report = (tool: Tool, blamed: readonly string[], detail: string) => {
      const mistakes = blamed.includes(culprit.name) ? [] : (['wrong node'] as const);
      context.report({ id, tool, kind, group: 'ranking', subject, mistakes: [...mistakes], detail });
    };
    const dump = await recordFirst(copy, callsFile);
    const answer = await diffReport(dump, await reference());
    report(
      'tensordump',
      answer.errorSources.slice(0, 1).map(({ task }) => task),
      findingsOf(answer),
    );
    if (context.peer && variant.model.task === 'classify') {
      const worst = await peer.rankQdq(workspace, join(folder, call.file), join(healthy, 'onnx', floatFile), call);
      report('qdq_loss_debug', worst, `its worst are ${worst.join(', ')}`);
    }
    if (!context.keep) workspace.remove(dump);
  }
}
