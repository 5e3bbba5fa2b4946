// `reduce` beside Polygraphy's `debug reduce`, on pretrained models with a planted fault. Neither side's recording counts.
import { mkdtempSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { formatBytes, plural } from '../../../dist/format.js';
import { KINDS, type Kind } from '../../../test/models/kinds.js';
import { evaluate } from '../../../test/models/onnx/evaluate.js';
import { type Call, mainGraph, readModel, writeModel } from '../../../test/models/onnx/graph.js';
import { Planter } from '../../../test/models/planter.js';
import { Random } from '../../../test/models/random.js';
import { MODELS, type Model } from '../../../test/models/variants.js';
import { fixture, Workspace } from '../../../test/models/workspace.js';
import { buildPackage, PYTHON, PYTHON_ENV } from '../../models/build.js';
import { CLI, ROOT } from '../../paths.js';
import { execute, median, type Row, type Suite, timed } from '../measure.js';
import { pretrained } from '../onnx/models.js';

const POLYGRAPHY = join(dirname(PYTHON), 'polygraphy');
/** `debug reduce` needs it, and the test models do not. */
const GRAPH_SURGEON = 'onnx_graphsurgeon==0.6.1';

/** A model, a kind of fault, and what makes `polygraphy run` fail on it. */
const CASES = [
  ['minilm', 'invalid-op', ['--validate']],
  ['minilm', 'optimizer', ['--load-outputs', 'expected.json', '--atol', '1e-3', '--rtol', '1e-3']],
  ['distilgpt2', 'invalid-op', ['--validate']],
] as const;

interface Planted {
  model: string;
  /** A file with the one call that both sides get. */
  calls: string;
  culprit: string;
}

async function plant(workspace: Workspace, kind: string): Promise<Planted> {
  // The decoder's last call has a cache.
  const call = (await workspace.runPlain({ padded: false })).calls.at(-1) as Call;
  const [folder, calls] = [join(workspace.copy, 'onnx'), workspace.newPath('call.json')];
  writeFileSync(calls, JSON.stringify([call]));
  const model = readModel(join(folder, call.file));
  const planter = new Planter(model, folder, call, await evaluate(model, folder, call), new Random(`reduce ${kind}`));
  const { node } = (KINDS.find(({ name }) => name === kind) as Kind).plant(planter);
  writeModel(join(folder, call.file), model);
  return { model: join(folder, call.file), calls, culprit: node.name };
}

function describe(path: string, { culprit }: Planted): { nodes: number; text: string } {
  const { node } = mainGraph(readModel(path));
  const remark = node.some(({ name }) => name === culprit) ? '' : ', **without the planted node**';
  return { nodes: node.length, text: `${plural(node.length, 'node')} in ${formatBytes(statSync(path).size)}${remark}` };
}

async function compare(folder: string, packages: string, [name, kind, check]: (typeof CASES)[number]): Promise<Row> {
  const model = MODELS.find((each) => each.name === name) as Model;
  const workspace = new Workspace(folder, { model, dtype: 'fp32' }, dirname(dirname(pretrained(name))), 1);
  const planted = await plant(workspace, kind);

  const [dump, out] = [join(folder, 'dump'), join(folder, 'ours')];
  const program = [process.execPath, fixture('direct.cjs'), 'onnxruntime-node', workspace.copy, planted.calls];
  execute(process.execPath, [CLI, 'run', '--dump-tensor', '--dir', dump, '--', ...program]);
  const reduce = () =>
    execute(process.execPath, [CLI, 'reduce', dump, '--out', out, '--force'], [0], { cwd: join(ROOT, 'test') });
  const ours = median([0, 1, 2].map(() => timed(reduce)));

  const inPeer = { cwd: folder, env: { ...PYTHON_ENV, PYTHONPATH: packages } };
  execute(
    PYTHON,
    [join(ROOT, 'scripts', 'models', 'peer_reduce.py'), planted.model, planted.calls, folder],
    [0],
    inPeer,
  );
  const inputs = ['--load-inputs', 'inputs.json'];
  const run = [POLYGRAPHY, 'run', 'polygraphy_debug.onnx', '--onnxrt', ...inputs, ...check];
  const args = ['debug', 'reduce', 'folded.onnx', '--output', 'peer.onnx', ...inputs, '--check', ...run];
  const peer = timed(() => execute(POLYGRAPHY, args, [0], inPeer));

  const [own, theirs] = [join(out, 'model.onnx'), join(folder, 'peer.onnx')].map((path) => describe(path, planted));
  workspace.remove();
  return {
    work: `reduce ${name}, with the fault ${kind}`,
    remark: `${own.text}, ${own.nodes <= theirs.nodes ? 'no larger' : '**larger**'} than the peer's ${theirs.text}`,
    unit: 's',
    ours: ours / 1000,
    peer: { name: 'polygraphy debug reduce', cost: peer / 1000 },
    target: { ahead: 10 },
  };
}

export const suite: Suite = async function* (folder) {
  const packages = buildPackage(GRAPH_SURGEON);
  for (const each of CASES) yield await compare(mkdtempSync(join(folder, 'case-')), packages, each);
};
