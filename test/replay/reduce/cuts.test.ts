import { readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { openDump } from '../../../lib/index.js';
import { parseModel } from '../../../lib/onnx/graph.js';
import { findStep, storedValue } from '../../../lib/replay/recorded-step.js';
import { cutOut } from '../../../lib/replay/reduce/cut.js';
import { NodeSearch } from '../../../lib/replay/reduce/search.js';
import { StepTrace } from '../../../lib/replay/reduce/trace.js';
import { writeModel } from '../../../lib/replay/reduce/write-model.js';
import { noise } from '../../runtimes/onnx/faults.js';
import { graph, model, op, weight } from '../../runtimes/onnx/models.js';
import { ort, recordRun, tensor } from '../../runtimes/onnx/recording.js';
import { scratch } from '../../support/scratch.js';

const [COUNT, WIDTH] = [40, 512];

/** A recorded run of a graph in which each node reads the last value, and an earlier one or a weight. */
async function tangle() {
  const nodes = Array.from({ length: COUNT }, (_, i) =>
    op(['Add', 'Max', 'Sub'][i % 3], [`v${i}`, i % 2 ? `w${i % 5}` : `v${((i * 7) % (i + 1)) >> 1}`], `v${i + 1}`),
  );
  const weights = [0, 1, 2, 3, 4].map((i) => weight(`w${i}`, noise(WIDTH, i)));
  const bytes = model(graph('v0', nodes, `v${COUNT}`, weights));
  const dump = openDump((await recordRun(bytes, { v0: tensor(noise(WIDTH, 9)) })).path);
  onTestFinished(() => dump.close());
  const source = parseModel(bytes, undefined);
  return { source, trace: new StepTrace(dump, findStep(dump, {}), source.graph) };
}

const someNodes = (most) => fc.uniqueArray(fc.nat(COUNT - 1), { minLength: 1, maxLength: most });

test('the recorded draws stand in for a random node, unless it is the only one', async () => {
  const bytes = model(graph('x', [op('RandomNormalLike', 'x', 'noise'), op('Add', 'x noise', 'y')], 'y'));
  using dump = openDump((await recordRun(bytes, { x: tensor([1, 2]) })).path);
  const source = parseModel(bytes, undefined).graph;
  const { main } = new StepTrace(dump, findStep(dump, {}), source);
  const whole = cutOut(source.nodes, main, 'fixed');
  expect([whole.nodes.map(({ op }) => op), [...whole.inputs.keys()]]).toEqual([['Add'], ['x', 'noise']]);
  expect(cutOut(source.nodes.slice(0, 1), main, 'fixed').outputs).toEqual(['noise']);
});

test('any nodes that are cut out give the recorded values, wherever their weights are kept', async () => {
  const { source, trace } = await tangle();
  const folder = scratch();
  const cuts = [someNodes(COUNT), fc.constantFrom('fixed', 'open'), fc.constantFrom(0, 4 * WIDTH, Infinity)];
  const property = fc.asyncProperty(...cuts, async (indices, shapes, inlineBytes) => {
    const cut = cutOut(
      indices.map((i) => source.graph.nodes[i]),
      trace.main,
      shapes,
    );
    const path = writeModel(folder, cut, source, undefined, inlineBytes);
    const outside = statSync(join(folder, 'model.onnx_data'), { throwIfNoEntry: false })?.size ?? 0;
    expect(outside).toBe(Math.max(0, 4 * WIDTH * cut.weights.length - inlineBytes));
    expect(parseModel(readFileSync(path), undefined).graph.nodes.length).toBe(indices.length);

    const session = await ort.InferenceSession.create(path, { intraOpNumThreads: 1, logSeverityLevel: 4 });
    const feeds = [...cut.inputs].map(([name, stored]) => [
      name,
      new ort.Tensor(storedValue(stored).data, stored.shape),
    ]);
    const outputs = Object.entries(await session.run(Object.fromEntries(feeds)));
    await session.release();
    expect(outputs.length).toBeGreaterThan(0);
    for (const [name, { data }] of outputs)
      expect(Buffer.from(data.buffer).equals(Buffer.from(trace.main.tensor(name).read().slice().buffer))).toBe(true);
  });
  await fc.assert(property, { seed: 1, numRuns: 25 });
});

test('the search keeps just the nodes that a fault needs, and takes few trials for it', async () => {
  const { source, trace } = await tangle();
  const property = fc.asyncProperty(someNodes(3), fc.boolean(), async (indices, isNamed) => {
    const needed = source.graph.nodes.filter((_, i) => indices.includes(i));
    let trials = 0;
    const test = async (cut) => (++trials && needed.every((node) => cut.nodes.includes(node)) ? { cut } : undefined);
    const search = new NodeSearch({ trace, shapes: ['open'], test });
    const [run] = trace.runsOf(needed[0].name);
    const { cut } = await (isNamed ? search.around(run) : search.within(trace.main));
    expect(cut.nodes.map(({ name }) => name)).toEqual(needed.map(({ name }) => name));
    expect(trials).toBeLessThan(15 * needed.length);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
