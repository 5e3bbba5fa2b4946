// Plants a fault, makes sure that it took effect, and asks the tools for it.
import { copyFileSync } from 'node:fs';
import { join } from 'node:path';
import type { ModelProto } from 'onnx-buf';
import { type Baseline, once } from './baseline.js';
import type { Kind } from './kinds.js';
import { type Evaluation, type EvaluationOptions, evaluate } from './onnx/evaluate.js';
import { type Call, executedGraph, readModel, writeModel } from './onnx/graph.js';
import { type Context, faultMistakes, type Tool } from './outcome.js';
import * as peer from './peer.js';
import { type Culprit, Planter } from './planter.js';
import { NoSite, Random } from './random.js';
import { leastError, outputError, SYMPTOMS, type Symptom } from './symptoms.js';
import { type Answer, askCheck, type DiffAnswer, diff, recordWhole } from './tensordump.js';
import { variantName } from './variants.js';

/** A draw may miss: a shifted bias of the keys, say, changes no softmax. */
const DRAWS = 10;
const UNOPTIMIZED = { graphOptimizationLevel: 'disabled' } as const;

/** The first call that executes a graph, with the values of the healthy model. */
export interface Target {
  call: Call;
  read(): ModelProto;
  healthy(): Promise<Evaluation>;
}

interface Fault extends Culprit {
  call: Call;
  model: ModelProto;
  /** Whether a value that both models have is wrong beyond rounding. A swallowed NaN may change very little. */
  differs: boolean;
}

export async function targetsOf({ workspace, plain }: Baseline): Promise<Target[]> {
  const roundEach = workspace.variant.dtype === 'fp16';
  const targets = new Map<string, Target>();
  for (const call of (await plain()).calls) {
    const read = () => readModel(join(workspace.healthy, 'onnx', call.file));
    const healthy = once(() => evaluate(read(), join(workspace.copy, 'onnx'), call, { roundEach }));
    const key = `${call.file} ${executedGraph(read(), call).name}`;
    if (!targets.has(key)) targets.set(key, { call, read, healthy });
  }
  return [...targets.values()];
}

/** Undefined if the fault has no effect there. tensordump has no say in this. */
async function draw({ workspace }: Baseline, target: Target, kind: Kind, random: Random): Promise<Fault | undefined> {
  const { call } = target;
  const folder = join(workspace.copy, 'onnx');
  const symptom: Symptom = SYMPTOMS[kind.symptom];
  const model = target.read();
  const planter = new Planter(model, folder, call, await target.healthy(), random);
  const { writeOut, ...culprit } = kind.plant(planter);
  const [{ graph }, value] = [planter, culprit.node.output[0]];
  const half = workspace.variant.dtype === 'fp16';
  const run = (options: EvaluationOptions) => evaluate(model, folder, call, { expose: [value], ...options });

  if (writeOut) {
    // With its output exposed, a node still takes in the one before it.
    const healthy = await run({});
    if (!symptom.shows({ graph, value, healthy, faulty: await run({ optimize: true }) })) return undefined;
    // A Relu may undo the change. The optimized outputs cannot tell, as they also round differently.
    const written = structuredClone(model);
    writeOut();
    const error = outputError({ graph, value, healthy, faulty: await run({}) });
    return error > 0 ? { ...culprit, call, model: written, differs: true } : undefined;
  }

  const effect = { graph, value, healthy: await target.healthy(), faulty: await run({ roundEach: half }) };
  const error = outputError(effect);
  if (error === 0 || !symptom.shows(effect)) return undefined;
  return { ...culprit, call, model, differs: symptom.question === 'difference' || error >= leastError(half) };
}

async function plant(baseline: Baseline, targets: Target[], kind: Kind, random: Random): Promise<Fault | undefined> {
  for (let draws = 0; draws < DRAWS; draws++) {
    try {
      const fault = await draw(baseline, random.pick(targets), kind, random);
      if (fault) return fault;
    } catch (error) {
      if (!(error instanceof NoSite)) throw error;
    }
  }
  return undefined;
}

/** The answer to the symptom's question, and the comparison with the reference. */
type Answers = [Answer, DiffAnswer];

async function askTensordump(baseline: Baseline, fault: Fault, symptom: Symptom, keep: boolean): Promise<Answers> {
  const { workspace, padded } = baseline;
  const dumps: string[] = [];
  const recordCopy = async (name: string, session = {}) => {
    const dump = workspace.newPath(name);
    dumps.push(dump);
    await recordWhole(dump, workspace.program(workspace.copy, { padded, session }));
    return dump;
  };
  const faulty = await recordCopy('faulty');
  const reference = symptom.optimizer ? await recordCopy('unoptimized', UNOPTIMIZED) : await baseline.reference();
  const comparison = await diff(faulty, reference);
  const { question } = symptom;
  const answer = question === 'difference' ? comparison : await askCheck(faulty, question, fault.node.name);
  if (!keep) for (const dump of dumps) workspace.remove(dump);
  return [answer, comparison];
}

async function askPeer({ workspace }: Baseline, { call }: Fault, symptom: Symptom): Promise<Answers> {
  const { copy, healthy } = workspace;
  const reference = symptom.optimizer ? { folder: copy, session: UNOPTIMIZED } : { folder: healthy };
  const comparison = await peer.compare(workspace, { folder: copy }, reference, [call]);
  return [symptom.question === 'difference' ? comparison : await peer.validate(workspace, copy, [call]), comparison];
}

export async function runFaults(baseline: Baseline, kinds: Kind[], context: Context): Promise<void> {
  const { variant, seed, healthy, copy } = baseline.workspace;
  const targets = once(() => targetsOf(baseline));
  let restore = () => {};
  for (const kind of kinds) {
    const id = `${variantName(variant)}/${kind.name}`;
    if (!context.wanted(id)) continue;
    const fault = await plant(baseline, await targets(), kind, new Random(`${seed} ${id}`));
    if (!fault) {
      context.skip(id, `it took no effect in ${DRAWS} draws`);
      continue;
    }
    const { node, weight, call, model } = fault;
    restore();
    restore = () => copyFileSync(join(healthy, 'onnx', call.file), join(copy, 'onnx', call.file));
    writeModel(join(copy, 'onnx', call.file), model);

    const names = weight ? [node.name, weight] : [node.name];
    const subject = `${node.name}, which reads ${weight ?? node.input[0]}, in ${call.file}`;
    const report = (tool: Tool, [answer, comparison]: Answers) => {
      // The nodes that a fault adds have no partner, which alone makes `diff` fail. That must not hide a miss.
      const equal = fault.differs ? !comparison.alarm : comparison.equal;
      const mistakes = faultMistakes(answer, equal, names);
      const detail = `blamed ${answer.blamed.join(' and ') || 'nothing'}: ${answer.detail}`;
      context.report({ id, tool, kind: kind.name, group: 'fault', subject, mistakes, detail });
    };
    const symptom = SYMPTOMS[kind.symptom];
    report('tensordump', await askTensordump(baseline, fault, symptom, context.keep));
    if (context.peer) report('Polygraphy', await askPeer(baseline, fault, symptom));
  }
}
