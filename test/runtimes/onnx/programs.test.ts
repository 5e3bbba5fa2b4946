import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runDemo } from '../../../scripts/demo/demo.js';
import { CLI, cli, node, start } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { graph, model, op, T, value, weight } from './models.js';
import { contentsOf, saved } from './recording.js';

const fixture = (name) => join(import.meta.dirname, 'fixtures', name);
// Optimizing the wasm build would take most of these tests' time.
const PROGRAM = ['--liftoff-only', fixture('program.mjs')];

async function recorded(args, flags = []) {
  const dir = scratch();
  const ended = await cli(['run', '--dump-tensor', '--dir', dir, ...flags, '--', process.execPath, ...args]);
  return { ...ended, ...contentsOf(dir) };
}

/** Looks x up in a table of three, by way of bfloat16 and a branch. */
const lookUp = () => {
  const branch = (name) => graph('', [op('Gather', 'table at', name)], name);
  const nodes = [
    op('Cast', 'x', 'narrow', { to: T.bfloat16 }),
    op('Cast', 'narrow', 'at', { to: T.int64 }),
    op('Cast', 'at', 'any', { to: T.bool }),
    op('If', 'any', 'y', { then_branch: branch('other'), else_branch: branch('first') }),
  ];
  return saved(model(graph('x', nodes, 'y', [weight('table', [10, 20, 30])])));
};

test.each([
  'require:onnxruntime-node',
  'import:onnxruntime-node',
  'require:onnxruntime-web',
  'import:onnxruntime-web',
  'require:onnxruntime-web/wasm',
  'import:onnxruntime-web/wasm',
])('%s: runs, one of which fails, print and log the same as unrecorded', async (runtime) => {
  // The wasm back end cannot take that many runs at once.
  const lanes = runtime.includes('-web') ? ['0,7,2,1'] : ['0', '7', '2', '1'];
  const args = [...PROGRAM, runtime, lookUp(), ...lanes];
  const [plain, run] = await Promise.all([node(args), recorded(args, ['--steps', '0-2'])]);
  expect([run.code, run.stdout]).toEqual([0, plain.stdout]);
  const logged = ({ stderr }) => stderr.match(/\[[EW]:onnxruntime/g)?.length;
  expect(logged(run)).toBe(logged(plain));
  expect(run.notes).toEqual([]);
  expect(run.values).toMatchObject({
    narrow: [[0], [0x40e0], [0x4000]],
    first: [[10]],
    other: [[30]],
    y: [[10], [30]],
  });
  expect(run.tasks.filter(({ error }) => error).map(({ op }) => op)).toEqual(['InferenceSession.run', 'Gather', 'If']);
});

test('no replay overlaps a run of the wasm back end, which would corrupt both', async () => {
  const run = await recorded([...PROGRAM, 'require:onnxruntime-web', lookUp(), '0,1,2,0,1,2', '2,2,1,1,0,0']);
  const lines = run.stdout.trim().split('\n').slice(1);
  expect(lines.sort()).toEqual(['0 10', '1 20', '2 30'].flatMap((line) => Array(4).fill(line)));
  expect([run.notes, run.values.at.length]).toEqual([[], 12]);
});

test('the wasm back end says that it has no optimized graph, and records the written one', async () => {
  const run = await recorded([...PROGRAM, 'require:onnxruntime-web', lookUp(), '1'], ['--as-optimized']);
  expect(run.notes).toEqual([expect.stringContaining('the wasm back end cannot save it')]);
  expect(run.values.other).toEqual([[20]]);
});

test('a run that never ends leaves its inputs and an unfinished task', async () => {
  const [index, go, goOn] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool', [])];
  const body = graph([index, go, 'a'], [op('Identity', 'go', 'goOn'), op('Neg', 'a', 'b')], [goOn, 'b']);
  const yes = weight('yes', Uint8Array.of(1), [], 'bool');
  const endless = saved(model(graph('x', [op('Loop', ['', 'yes', 'x'], 'y', { body })], 'y', [yes])));
  const dir = scratch();
  const args = [
    '--import',
    join(CLI, '../../runtimes/register.js'),
    ...PROGRAM,
    'require:onnxruntime-node',
    endless,
    '5',
  ];
  const program = start(process.execPath, args, { env: { TENSORDUMP_DIR: dir } });
  await program.printed('started');
  program.child.kill('SIGKILL');
  await program.ended;
  const { values, unfinished } = contentsOf(dir);
  expect(values).toEqual({ x: [[5]] });
  expect(unfinished).toEqual([expect.stringMatching(/^model@/)]);
});

test('a model under transformers.js is recorded', async () => {
  const folder = scratch();
  const nodes = [op('Gather', 'embeddings input_ids', 'embedded'), op('Neg', 'embedded', 'last_hidden_state')];
  const inputs = ['input_ids', 'attention_mask'].map((name) => value(name, 'int64', ['batch', 'tokens']));
  const bytes = model(graph(inputs, nodes, 'last_hidden_state', [weight('embeddings', [1, 2, 3, 4, 5, 6], [3, 2])]));
  mkdirSync(join(folder, 'tiny', 'onnx'), { recursive: true });
  writeFileSync(join(folder, 'tiny', 'config.json'), JSON.stringify({ model_type: 'bert' }));
  writeFileSync(join(folder, 'tiny', 'onnx', 'model.onnx'), bytes);
  const { stdout, values, notes } = await recorded([fixture('transformers.mjs'), folder]);
  expect(stdout).toBe('[[[-5,-6],[-1,-2]]]\n');
  expect(values).toMatchObject({ input_ids: [[2n, 0n]], embedded: [[5, 6, 1, 2]] });
  expect(notes).toEqual([]);
});

test('the demo finds its planted fault, and none in the healthy model', () => {
  expect(() => runDemo({ cli: CLI, folder: scratch(), quiet: true })).not.toThrow();
});
