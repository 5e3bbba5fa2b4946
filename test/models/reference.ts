// Compares a float32 model with what the hooks of docs/formats.md save in PyTorch, with no file of names.
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { openDump } from '../../dist/index.js';
import type { DiffReport } from '../../lib/index.js';
import { buildPython } from '../../scripts/models/build.js';
import type { Baseline } from './baseline.js';
import { KINDS } from './kinds.js';
import { type Evaluation, evaluate } from './onnx/evaluate.js';
import { readModel, writeModel } from './onnx/graph.js';
import { relativeError, type Values } from './onnx/numbers.js';
import type { Context, Mistake } from './outcome.js';
import { Planter } from './planter.js';
import { Random } from './random.js';
import { diffReport, findingsOf, recordWhole } from './tensordump.js';
import { variantName } from './variants.js';
import { fixture, python } from './workspace.js';

export const REFERENCE_CASES = ['hooks', 'hooks-fault'];

/** Two correct back ends are closer than this, and two different values of a model are further apart. */
const SAME = 1e-4;
const LEAST_PAIRED = 0.9;
const DRAWS = 10;

/** The ground truth: the modules whose first output is among the values of the exported graph. */
function survivors(path: string, exported: Evaluation): string[] {
  using reference = openDump(path);
  const values = [...exported.values()];
  return [...reference.tensors()]
    .filter(({ name, dtype }) => /^[^:#]+(:0)?$/.test(name) && !name.startsWith('input') && dtype === 'float32')
    .filter((tensor) => {
      const saved: Values = { type: 'float32', dims: tensor.shape, data: tensor.read() as Float32Array };
      const start = ({ data }: Values): Values => ({ ...saved, data: data.subarray(0, 64) });
      return values.some((it) => relativeError(start(it), start(saved)) < 0.01 && relativeError(it, saved) < SAME);
    })
    .map(({ name }) => name);
}

export async function runReference({ workspace, plain }: Baseline, context: Context): Promise<void> {
  const { variant, seed, healthy, copy } = workspace;
  const [id, faultId] = REFERENCE_CASES.map((name) => `${variantName(variant)}/${name}`);
  if (variant.dtype !== 'fp32' || !variant.model.hooked || ![id, faultId].some(context.wanted)) return;
  const { calls, callsFile } = await plain();
  const [call] = calls;
  const [folder, saved] = [join(copy, 'onnx'), workspace.newPath('hooks')];
  mkdirSync(saved);
  buildPython();
  await python('hooks.py', [variant.model.name, callsFile], saved);
  const reference = join(saved, 'reference.npz');
  const compare = async (from: string) => {
    const dump = workspace.newPath('exported');
    await recordWhole(dump, [fixture('direct.cjs'), 'onnxruntime-node', from, callsFile]);
    return diffReport(dump, reference);
  };
  const read = () => readModel(join(healthy, 'onnx', call.file));
  const exported = await evaluate(read(), folder, call);
  const surviving = survivors(reference, exported);
  const judge = (kind: string, report: DiffReport, about: string, mistake: Mistake | false) => {
    const paired = surviving.filter((name) => report.pairs.some(({ b }) => b.name === name)).length;
    const subject = `${about}; ${paired} of ${surviving.length} surviving modules pair`;
    const mistakes: Mistake[] = paired < LEAST_PAIRED * surviving.length || paired === 0 ? ['modules not paired'] : [];
    if (mistake) mistakes.push(mistake);
    const outcome = { id: `${variantName(variant)}/${kind}`, kind, subject, mistakes, detail: findingsOf(report) };
    context.report({ ...outcome, tool: 'tensordump', group: 'reference' });
  };
  if (context.wanted(id)) {
    const report = await compare(healthy);
    judge('hooks', report, 'healthy', !report.ok && 'false alarm');
  }

  const random = new Random(`${seed} ${faultId}`);
  const kinds = KINDS.filter(({ name }) => ['wrong-scale', 'swapped-op', 'permuted-weight'].includes(name));
  for (let draws = 0; draws < DRAWS && context.wanted(faultId); draws++) {
    const [model, kind] = [read(), random.pick(kinds)];
    const { node } = kind.plant(new Planter(model, folder, call, exported, random));
    const [[name, output]] = await evaluate(model, folder, call, { expose: [] });
    const error = relativeError(output, exported.get(name) as Values);
    if (!(error > 100 * SAME && error < Infinity)) continue;
    writeModel(join(folder, call.file), model);
    const report = await compare(copy);
    const blamed = report.errorJump ? [report.errorJump] : (report.errorRegion?.nodes ?? []);
    const about = `${kind.name} in ${node.name}, with ${blamed.length} named`;
    judge('hooks-fault', report, about, !blamed.some(({ task }) => task === node.name) && 'wrong node');
    return;
  }
  if (context.wanted(faultId)) context.skip(faultId, `it took no effect in ${DRAWS} draws`);
}
