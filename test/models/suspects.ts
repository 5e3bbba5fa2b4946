// Faults that leave every value finite, and that `check` must list as suspects with no reference.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import type { GraphProto } from 'onnx-buf';
import type { CheckReport } from '../../lib/index.js';
import type { Baseline } from './baseline.js';
import { type Target, targetsOf } from './faults.js';
import { evaluate } from './onnx/evaluate.js';
import { executedGraph, writeModel } from './onnx/graph.js';
import { isFloat, type Values } from './onnx/numbers.js';
import type { Context } from './outcome.js';
import { Planter, type Site } from './planter.js';
import { Random } from './random.js';
import { check, findingsOf, recordWhole } from './tensordump.js';
import { type Variant, variantName } from './variants.js';
import type { Settings } from './workspace.js';

interface SuspectCase {
  name: string;
  kind: CheckReport['suspects'][number]['kind'];
  variants: string[];
  /** The program feeds the healthy model wrongly. `begins` gives the node or input that must be named. */
  feed?: { misuse: Settings['misuse']; begins(graph: GraphProto): string };
  /** One of the `last` nodes is multiplied by a factor. It counts if ONNX Runtime's first output `shows` the fault. */
  node?: { last: number; factor(p: Planter, site: Site): string; shows(output: Values): boolean };
}

const firstNode = (op: string) => (graph: GraphProto) => graph.node.find(({ opType }) => opType === op)?.name ?? op;
const zero = (p: Planter, site: Site) => p.scalar(site, 0);

function constantChannels({ data, dims }: Values): number {
  const extent = dims[dims.length - 1];
  const varying = new Set([...data.keys()].filter((at) => data[at] !== data[at % extent]).map((at) => at % extent));
  return extent - varying.size;
}

const CASES: SuspectCase[] = [
  {
    name: 'zero-output',
    kind: 'zeros',
    variants: ['distilgpt2/fp32', 'minilm/fp16', 'smollm2/q4'],
    node: { last: 4, factor: zero, shows: ({ data }) => data.every((value) => value === 0) },
  },
  {
    name: 'dead-channel',
    kind: 'constant-channel',
    variants: ['minilm/fp32', 'minilm-dynamo/q8', 'whisper-tiny/q4', 'smollm2/fp32'],
    node: { last: 3, factor: (p, site) => p.oneChannel(site, 1, 0), shows: (output) => constantChannels(output) === 1 },
  },
  {
    name: 'ignored-input',
    kind: 'same-output',
    variants: ['resnet-50/fp32', 'resnet-50/fp16'],
    node: {
      last: Infinity,
      factor: zero,
      shows: (output) => constantChannels(output) === output.dims[1] && output.data.some(Boolean),
    },
  },
  {
    name: 'inverted-mask',
    kind: 'masked-row',
    variants: ['minilm/q4', 'minilm-dynamo/fp32', 'minilm-sdpa/fp32', 'distilgpt2/q8', 'smollm2/fp32'],
    feed: { misuse: 'inverted-mask', begins: firstNode('Softmax') },
  },
  {
    name: 'empty-batch',
    kind: 'empty-batch',
    variants: ['minilm-sdpa/q4'],
    feed: { misuse: 'empty-batch', begins: () => 'input_ids' },
  },
  {
    name: 'pixels-to-255',
    kind: 'saturation',
    variants: ['resnet-50/q8', 'resnet-50/q4'],
    feed: { misuse: 'pixels-to-255', begins: firstNode('QuantizeLinear') },
  },
];

const DRAWS = 20;

export const suspectCases = (variant: Variant): SuspectCase[] =>
  CASES.filter(({ variants }) => variants.includes(variantName(variant)));

/** Writes the faulty model into `folder`, and returns the planted node's name. */
async function plant(fault: NonNullable<SuspectCase['node']>, target: Target, folder: string, random: Random) {
  for (let draws = 0; draws < DRAWS; draws++) {
    const model = target.read();
    const p = new Planter(model, folder, target.call, await target.healthy(), random);
    const site = random.pick(p.sites.filter(isFloat).slice(-fault.last));
    const node = p.after(site, (x) => p.op('Mul', [x, fault.factor(p, site)]));
    const outputs = await evaluate(model, folder, target.call, { expose: [] });
    if (!fault.shows(outputs.get(p.graph.output[0].name) as Values)) continue;
    writeModel(join(folder, target.call.file), model);
    return node.name;
  }
  return undefined;
}

/** `baseline` is the padded one, whose batch has several items. */
export async function runSuspects(baseline: Baseline, context: Context): Promise<void> {
  const { workspace, padded } = baseline;
  const { variant, seed, healthy, copy } = workspace;
  for (const { name, kind, feed, node } of suspectCases(variant)) {
    const id = `${variantName(variant)}/${name}`;
    if (!context.wanted(id)) continue;
    const target = (await targetsOf(baseline)).find(({ call }) => /^(encoder_)?model/.test(call.file)) as Target;
    const culprit = node
      ? await plant(node, target, join(copy, 'onnx'), new Random(`${seed} ${id}`))
      : feed?.begins(executedGraph(target.read(), target.call));
    if (culprit === undefined) {
      context.skip(id, `it took no effect in ${DRAWS} draws`);
      continue;
    }
    const dump = workspace.newPath(name);
    await recordWhole(dump, workspace.program(node ? copy : healthy, { padded, misuse: feed?.misuse }));
    const { report } = await check(dump);
    if (!context.keep) workspace.remove(dump);
    copyFileSync(join(healthy, 'onnx', target.call.file), join(copy, 'onnx', target.call.file));

    const found = report.suspects.find((suspect) => suspect.kind === kind);
    context.report({
      id,
      tool: 'tensordump',
      kind: name,
      group: 'suspect',
      subject: culprit,
      mistakes: !found ? ['not noticed'] : found.name === culprit ? [] : ['wrong node'],
      detail: findingsOf(report),
    });
  }
}
