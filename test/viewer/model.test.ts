// What the viewer makes of a model: its modules, its dataflow, its error and its steps.
import { expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { f32, recordRun } from '../support/record.js';
import { layersRun } from './layers.js';
import { snapshot } from './viewing.js';

const flat = (nodes) => nodes.flatMap((node) => [node, ...flat(node.children)]);
const named = (run, name: string, step = 0) => run.tensor({ at: 0, name: `${name}_output_0`, step });
const edgesOf = ({ nodes, edges }) =>
  edges.map(({ from, to, mark }) => `${nodes[from].title} ${nodes[to].title} ${mark ?? ''}`.trim()).sort();

test('hides shape bookkeeping until it is asked for', async () => {
  const run = snapshot(await layersRun());
  const shapes = (listing) => run.rows(listing).rows.filter(({ op }) => op === 'Shape').length;
  expect([shapes({}), run.rows({}).hidden, shapes({ shapes: true })]).toEqual([0, 6, 6]);
  const drawn = (chart) => chart.buckets.filter(({ count }) => count > 0).length;
  expect(drawn(run.chart({ shapes: true })) - drawn(run.overview.chart)).toBe(6);
});

test('sums faults and findings at each level of the modules, and lists the tensors of one', async () => {
  const run = snapshot(await layersRun({ scales: [1, -1] }));
  const modules = flat(run.outline().modules);
  expect(modules.slice(0, 5).map(({ label, count, nan, findings }) => [label, count, nan, findings])).toEqual([
    ['layers', 24, 10, 1],
    ['layers.0', 8, 2, 1],
    ['attn', 4, 0, 0],
    ['mlp', 4, 2, 1],
    ['layers.1', 8, 4, 0],
  ]);
  expect(modules[0].pick).toMatchObject({ name: '/layers.0/mlp/Sqrt_output_0', step: 1 });
  for (const { module, count } of modules) expect(run.rows({ module }).total).toBe(count);
});

test('takes modules from the names of a file or of an eager runtime, with a root for each model', () => {
  const run = recordRun((dump) => {
    for (const name of ['layers.10.weight', 'layers.9.weight']) dump.record(name, f32(1));
    dump
      .beginStep('net')
      .beginTask('dense')
      .end({ 'dense/MatMul': f32(2) });
  });
  const labels = flat(snapshot(run).outline().modules).map(({ label }) => label);
  expect(labels).toEqual(['outside any model', 'layers', 'layers.9', 'layers.10', 'net', 'dense']);
});

test("draws the operations around one, and follows the NaN's path back to where it was born", async () => {
  const run = snapshot(await layersRun({ scales: [1, -1] }));
  const healthy = named(run, '/layers.0/mlp/Sqrt').flow;
  expect(healthy.nodes[0].title).toBe('Sqrt');
  expect(edgesOf(healthy)).toEqual(['Add Add', 'Add Reshape', 'Mul Sqrt', 'Reshape Mul', 'Sqrt Add']);
  const { nodes } = named(run, '/layers.1/mlp/Sqrt', 1).flow;
  const marked = nodes.filter(({ mark }) => mark === 'nan').map(({ tensor }) => tensor.ref.name);
  expect(marked).toContain('/layers.0/mlp/Sqrt_output_0');
  expect(edgesOf(named(run, '/layers.0/mlp/Sqrt', 1).flow)).toEqual([
    'Add Add nan',
    'Add Reshape nan',
    'Mul Sqrt',
    'Reshape Mul',
    'Sqrt Add nan',
  ]);
});

test('ranks the sources of error as diff does, sums them by module, and finds the channel', async () => {
  const [a, b] = [await layersRun({ skews: [0, 0.5, 0] }), await layersRun()];
  const run = snapshot(a, b);
  const { sources, modules } = run.outline();
  expect(sources).toMatchObject(diffDumps(a, b).errorSources);
  expect(sources[0]).toMatchObject({ task: '/layers.1/attn/Mul', ref: { name: '/layers.1/attn/Mul_output_0' } });
  const shares = flat(modules).flatMap(({ module, share }) => (share > 0.99 ? module : []));
  expect(shares).toEqual(['layers', 'layers.1', 'layers.1.attn']);
  expect(run.channels(sources[0].ref).bars.map(({ share }) => share)).toEqual([0, 0, 0, 0, 0, 1, 0, 0]);
  expect(run.channels(named(run, '/layers.0/attn/Mul').row)).toBeNull();
  expect(edgesOf(run.tensor(sources[0].ref).flow).filter((edge) => edge.includes('Mul'))).toEqual([
    'Mul Sqrt differs',
    'Reshape Mul',
  ]);
});

test('lists the steps that watch kept under their labels, with the line that ran them and the commands', async () => {
  const path = await layersRun({ scales: [1, 2, -1, 3], level: 'watch' });
  const run = snapshot(path);
  expect(run.overview).toMatchObject({ isWatched: true, parts: ['modules', 'steps'] });
  const { steps } = run.outline();
  expect(steps).toMatchObject([{ step: 2, label: 'request-2', pick: { at: run.overview.statements[0].refs[0].at } }]);
  const { lines, command } = run.tensor(steps[0].pick).links;
  expect(lines).toEqual([expect.stringMatching(/layers\.ts:\d+$/)]);
  expect(command).toBe(`tensordump replay ${path} --step 2 --of ${steps[0].model}`);
  expect(run.overview.statements[0].command).toBe(`tensordump reduce ${path} --out reduced`);
});

test('keeps the steps with a fault in a list that cannot hold all', () => {
  const run = recordRun((dump) => {
    for (let step = 0; step < 700; step++) {
      dump.record('loss', f32(step === 650 ? Infinity : 1));
      dump.nextStep();
    }
  });
  const { steps, stepCount } = snapshot(run).outline();
  expect([steps.length, stepCount, steps.at(-1).step]).toEqual([500, 700, 650]);
});

test('follows a tensor over the steps, though each has a label of its own', async () => {
  const run = snapshot(await layersRun({ scales: [1, 2, 3] }));
  const { buckets } = run.history(named(run, '/layers.0/attn/Mul').row);
  expect(buckets.map(({ max }) => max)).toEqual([96, 192, 288]);
});
