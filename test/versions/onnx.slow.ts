// Each release of onnxruntime-node, with the transformers.js that is used with it.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { beforeAll, describe, expect, test } from 'vitest';
import { fixture } from '../runtimes/captured.js';
import { HALF_CHAIN, noise, padPoolGraph } from '../runtimes/onnx/faults.js';
import {
  floats,
  guardedDivision,
  portable,
  quantizingFunction,
  scaled,
  skipNorm,
  writeAsInHubCache,
  writeFiles,
  writeRandomProgramModels,
} from '../runtimes/onnx/hazards.js';
import { graph, op, value, weight } from '../runtimes/onnx/models.js';
import { contentsOf } from '../runtimes/onnx/recording.js';
import { nodeProgram } from './cache.js';
import { expectNaNFound } from './jobs.js';
import { install, type Project, projectAt } from './project.js';

let dumps = 0;

/** Records a program, and expects it to print what it does unrecorded, and to end in the same way. */
async function recorded({ folder, node, tensordump }: Project, program: string[], level = 'full') {
  const dir = join(folder, `dumps-${dumps++}`);
  const [plain, run] = await Promise.all([
    node(...program),
    tensordump('run', `--dump-tensor=${level}`, '--dir', dir, '--', 'node', ...program),
  ]);
  expect({ code: run.code, lines: run.stdout.split('\n') }, run.stderr.slice(-2000)).toEqual({
    code: plain.code,
    lines: plain.stdout.split('\n'),
  });
  expect(run.stderr.match(/\[[EW]:onnxruntime/g)).toEqual(plain.stderr.match(/\[[EW]:onnxruntime/g));
  return { ...run, ...contentsOf(dir) };
}

const onceAt = (project: Project, path: string, x: number[], dims = [x.length]) =>
  recorded(project, ['onnx-once.cjs', path, JSON.stringify(x), JSON.stringify(dims)]);

function once(project: Project, model: Uint8Array, x: number[], dims?: number[]) {
  writeFiles(project.folder, { 'once.onnx': model });
  return onceAt(project, 'once.onnx', x, dims);
}

describe.each([
  ['onnx-1.14', '@xenova/transformers', '2.'],
  ['onnx-1.21', '@huggingface/transformers', '3.'],
  ['onnx-1.24', '@huggingface/transformers', '4.'],
  ['onnx-1.31', '@huggingface/transformers', '4.'],
] as const)('%s', (name, transformers, major) => {
  let project: Project;
  beforeAll(async () => {
    project = await install(name);
  });

  test('is the runtime that transformers.js loads', async () => {
    const program = `import { createRequire } from 'node:module';
      const { env } = await import('${transformers}');
      const { version } = createRequire(import.meta.resolve('${transformers}'))('onnxruntime-node/package.json');
      console.log(JSON.stringify([env.version, version]));`;
    const { stdout, stderr } = await project.node('--input-type=module', '-e', program);
    expect(JSON.parse(stdout || 'null'), stderr).toEqual([
      expect.stringMatching(`^${major}`),
      expect.stringMatching(`^${name.replace('onnx-', '')}`),
    ]);
  });

  test('a NaN is found in the node that made it', () => expectNaNFound(project));

  test('a model under transformers.js is captured, and freed with its replay', async () => {
    const nodes = [op('Gather', 'table input_ids', 'embedded'), op('Neg', 'embedded', 'last_hidden_state')];
    const inputs = ['input_ids', 'attention_mask'].map((input) => value(input, 'int64', ['batch', 'tokens']));
    writeFiles(project.folder, {
      'tiny/config.json': JSON.stringify({ model_type: 'bert' }),
      'tiny/onnx/model.onnx': portable(graph(inputs, nodes, 'last_hidden_state', [weight('table', [1, 2, 3], [3, 1])])),
    });
    const { stdout, stderr, values, notes } = await recorded(project, ['onnx-transformers.mjs', transformers]);
    expect(stdout, stderr).toMatch(/^(-3,-1\n){4}threads gained/);
    expect([notes, values.embedded]).toEqual([[], Array(4).fill([3, 1])]);
  });

  test.each(['SkipLayerNormalization', ...(name === 'onnx-1.14' ? [] : ['SkipSimplifiedLayerNormalization'])])(
    'the outputs that %s leaves empty are not fetched',
    async (opType) => {
      const { code, names, notes, skipped } = await once(project, skipNorm(opType), noise(8, 1), [1, 2, 4]);
      expect([code, notes, skipped]).toEqual([0, [], {}]);
      expect(names).toEqual(expect.arrayContaining(['a', 'sum', 'y']));
    },
  );

  test.skipIf(name === 'onnx-1.14')('an int4 value of a function is not fetched, and an int8 one is', async () => {
    expect(await once(project, quantizingFunction('int4'), [1, 2])).toMatchObject({ code: 0, stdout: '1,2\n' });
    expect((await once(project, quantizingFunction('int8'), [1, 2])).values.packed).toEqual([[1, 2]]);
  });

  test('a division by zero that the failed run never reached is not made', async () => {
    const { code, stdout } = await once(project, guardedDivision(), [0]);
    expect([code, stdout]).toEqual([0, expect.stringContaining('out of data bounds')]);
  });

  test("external data is the model's own, behind links, whatever the working folder holds", async () => {
    writeFiles(project.folder, { 'weights.bin': floats(Number.NaN, Number.NaN) });
    const folder = writeAsInHubCache(join(project.folder, 'hub'), {
      'model.onnx': scaled(),
      'weights.bin': floats(2, 3),
    });
    const { notes, values } = await onceAt(project, join(folder, 'model.onnx'), [1, 2]);
    expect([notes, values]).toEqual([[], { x: [[1, 2]], a: [[2, 6]], y: [[-2, -6]] }]);
  });

  test('at level watch only a bad run is kept, with weights that are too large to hold in memory', async () => {
    const nodes = [op('Mul', 'x w', 'a'), op('ReduceSum', 'a', 'sum'), op('Log', 'sum', 'y')];
    const ones = weight('w', new Float32Array(2 ** 21).fill(1));
    writeFiles(project.folder, { 'wide.onnx': portable(graph('x', nodes, 'y', [ones])) });
    const watched = (x: number) => recorded(project, ['onnx-once.cjs', 'wide.onnx', `[${x}]`, '[1]'], 'watch');
    expect((await watched(1)).names).toEqual([]);
    const { notes, values } = await watched(-1);
    expect([notes, values]).toEqual([[], { x: [[-1]], sum: [[-(2 ** 21)]], y: [[Number.NaN]] }]);
  });

  test('a wrong fusion is named, in the versions that make it', async () => {
    const { disagreements, notes } = await once(project, portable(padPoolGraph()), noise(300, 9), [1, 3, 10, 10]);
    const named = { cause: 'optimizer', fusion: { name: '/pool/MaxPool' } };
    expect([notes, disagreements]).toMatchObject([[], name === 'onnx-1.14' ? [] : [named]]);
  });

  // Node 24 has a Float16Array, which the runtime's tensors then use.
  test.each(['20.19', '24'] as const)('float16 is rounded from node to node, on Node %s', async (node) => {
    const onNode = projectAt(project.folder, await nodeProgram(node));
    // Enough nodes for a value to pass from one stage to the next.
    const spare = Array.from({ length: 70 }, (_, i) => op('Neg', 'x', `n${i}`));
    const nodes = HALF_CHAIN.nodes.toSpliced(2, 0, ...spare);
    const run = await once(onNode, portable(graph('x', nodes, 'y', HALF_CHAIN.weights)), [300, 1]);
    expect([run.notes, run.disagreements]).toMatchObject([[], [{ cause: 'float16' }]]);
    expect(run.tensors.find((tensor) => tensor.name === 'qk').dtype).toBe('float16');
    expect([run.values.qk, run.values.scaled]).toEqual([[[0x7c00, 0x3c00]], [[0x7c00, 0x3000]]]);
  });

  test('random programs are the same when they are recorded', async () => {
    writeRandomProgramModels(project.folder);
    for (const file of ['onnx-random.cjs', 'random-programs.cjs']) cpSync(fixture(file), join(project.folder, file));
    const { stdout, stderr, notes, tensors } = await recorded(project, ['onnx-random.cjs', '100', '4']);
    expect(stdout, stderr).toContain('program 103 on wasm');
    expect([notes, stderr]).toEqual([[], expect.stringContaining('out of data bounds')]);
    expect(tensors.filter(({ replayed }) => replayed).length).toBeGreaterThan(50);
  });
});
