import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { writeSafetensors } from '../../lib/export/safetensors.js';
import { diffDumps, exportDump, openDump } from '../../lib/index.js';
import { dumpSubject } from '../../lib/testing/snapshots/dump.js';
import { FAINT_FEED, faintFusion, halfTransformer, noise, padPool, padPoolGraph } from '../runtimes/onnx/faults.js';
import { float, graph, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { recordRun, tensor } from '../runtimes/onnx/recording.js';
import { cli, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { fileOf } from './runs.js';

const IMAGE = {
  x: tensor(
    Array.from({ length: 300 }, (_, i) => Math.sin(i)),
    [1, 3, 10, 10],
  ),
};
const TOKENS = { x: tensor(noise(8 * 32, 1), [8, 32]) };

const at = (graphOptimizationLevel, source, feeds) => recordRun(source, feeds, { session: { graphOptimizationLevel } });
const bothLevels = async (source, feeds) => [await at('all', source, feeds), await at('disabled', source, feeds)];
const referenceOf = ({ result: { y } }) => fileOf({ y: { data: y.data, shape: y.dims } });
async function exportOf({ path }) {
  const out = join(scratch(), 'run.npz');
  await exportDump(path, { out });
  return out;
}
const valuesIn = (path, name) => {
  using dump = openDump(path);
  return [...dump.tensors({ name })].map((found) => [...found.read()]);
};

describe('a Pad that the optimizer wrongly folds into a MaxPool', () => {
  test('differs from the reference and from the unoptimized run, and the fusion is named', async () => {
    const [optimized, written] = await bothLevels(padPool(), IMAGE);
    const sides = [
      [optimized.path, referenceOf(written)],
      [optimized.path, written.path],
      [written.path, optimized.path],
    ];
    for (const [a, b] of sides) {
      for (const options of [{}, { atol: 0 }, ...(b.endsWith('.safetensors') ? [] : [{ match: 'order' }])]) {
        const report = diffDumps(a, b, options);
        expect(report).toMatchObject({ equal: false, different: 1, errorJump: null, onlyInB: [] });
        expect(report.firstDivergence).toMatchObject({ name: 'y', task: expect.not.stringMatching(/^Y$/) });
        expect(report.onlyInA.join()).not.toContain('(');
        expect([...report.a.disagreements, ...report.b.disagreements]).toMatchObject([
          { fusion: { name: '/pool/MaxPool' } },
        ]);
      }
    }
    expect((await cli(['diff', ...sides[0]])).stdout).toContain("The optimizer's change to /pool/MaxPool");
    expect(diffDumps(written.path, referenceOf(written)).ok).toBe(true);
  });

  test("does not pass because the inner values, which are the replay's, agree", async () => {
    const [optimized, written] = await bothLevels(padPool(), IMAGE);
    expect(diffDumps(optimized.path, written.path, { name: 'pooled' })).toMatchObject({
      compared: 1,
      different: 0,
      ok: false,
    });
  });

  test("leaves the program's output in exports and snapshots, and no evidence in a snapshot", async () => {
    const [optimized, written] = await bothLevels(padPool(), IMAGE);
    const [out, snapshot] = ['run.npz', 'snapshot.safetensors'].map((name) => join(scratch(), name));
    await exportDump(optimized.path, { out });
    const subjects = [optimized, written].map(({ path }) => dumpSubject(path, {}));
    subjects[0].write(snapshot);
    for (const path of [out, snapshot]) expect(valuesIn(path, 'y')).toEqual([[...optimized.result.y.data]]);
    expect(valuesIn(snapshot, '*(*')).toEqual([]);
    expect(diffDumps(optimized.path, out)).toMatchObject({ ok: true, onlyInB: [] });
    using stored = openDump(snapshot);
    expect(subjects[0].differences(stored)).toEqual([]);
    expect(subjects[1].differences(stored).join('\n')).toMatch(
      /^First divergence: y from (?!Y ).*\n1 of 8 pairs differs/s,
    );
    expect(diffDumps(written.path, snapshot).errorJump).toBeNull();
    for (const subject of subjects) subject.close();
  });

  test('keeps its turn among other outputs when tensors are paired by order', async () => {
    const main = padPoolGraph();
    const [optimized, written] = await bothLevels(
      model({ ...main, node: [...main.node, op('Neg', 'a0', 'z')], output: [value('y'), value('z')] }),
      IMAGE,
    );
    expect(diffDumps(optimized.path, written.path, { match: 'order' })).toMatchObject({
      different: 1,
      errorJump: null,
    });
    const snapshot = join(scratch(), 'snapshot.safetensors');
    const subject = dumpSubject(optimized.path, { match: 'order' });
    subject.write(snapshot);
    using stored = openDump(snapshot);
    expect(subject.differences(stored)).toEqual([]);
    subject.close();
  });

  test('is found in a dump of format 1, which holds the output twice', async () => {
    const old = join(ROOT, 'test', 'golden', 'v1', 'disagreement');
    const [optimized, written] = await bothLevels(padPool(), IMAGE);
    expect(diffDumps(old, referenceOf(written))).toMatchObject({ equal: false, firstDivergence: { name: 'y' } });
    expect(diffDumps(old, referenceOf(optimized))).toMatchObject({ ok: true });
    expect(diffDumps(old, written.path, { step: 0 })).toMatchObject({ different: 1, errorJump: null, onlyInA: [] });

    const got = [...optimized.result.y.data].map((number) => expect.closeTo(number, 4));
    const shown = JSON.parse((await cli(['show', old, 'y', '--step', '1', '--json'])).stdout);
    expect(shown).toMatchObject({ head: got, occurrences: 1 });
    const out = join(scratch(), 'old.npz');
    await exportDump(old, { out });
    expect(valuesIn(out, 'y')).toEqual([got, got]);
  });

  test('is found in an export or a snapshot that holds the output twice', async () => {
    using old = openDump(join(ROOT, 'test', 'golden', 'v1', 'disagreement'));
    const file = join(scratch(), 'old.safetensors');
    writeSafetensors(file, old.tensors({ step: 0 }));
    expect(valuesIn(file, 'y')).toHaveLength(2);

    const [optimized, written] = await bothLevels(padPool(), IMAGE);
    expect(diffDumps(file, referenceOf(written), { name: 'y' })).toMatchObject({ compared: 1, different: 1 });
    expect(diffDumps(file, referenceOf(optimized), { name: 'y' })).toMatchObject({ compared: 1, ok: true });
    using stored = openDump(file);
    const subjects = [optimized, written].map(({ path }) => dumpSubject(path, {}));
    expect(subjects[0].differences(stored)).toEqual([]);
    expect(subjects[1].differences(stored).join('\n')).toMatch(
      /^First divergence: y from (?!Y ).*\n1 of 8 pairs differs/s,
    );
    for (const subject of subjects) subject.close();
  });

  test('blames no node between two exports, whose inner values alone do not pass either', async () => {
    const runs = await bothLevels(padPool(), IMAGE);
    const [optimized, written] = await Promise.all(runs.map(exportOf));
    const { firstDivergence, pairs } = diffDumps(written, optimized);
    const ofRun = { name: 'y', task: firstDivergence.a.model };
    expect([firstDivergence, pairs.at(-1)]).toMatchObject([ofRun, ofRun]);
    expect(diffDumps(written, optimized, { name: 'pooled' })).toMatchObject({ different: 0, ok: false });
    expect(diffDumps(written, runs[1].path, { name: 'pooled' }).ok).toBe(true);
  });
});

describe('a float32 value of a float16 model', () => {
  const gain = (name, factor) => weight(name, [factor], []);
  const mixed = (inHalf, inSingle) =>
    model(
      graph(
        'x',
        [
          op('Mul', 'x early', 'single'),
          op('Cast', 'x', 'h', { to: T.float16 }),
          op('Cast', 'h', 'wide', { to: T.float32 }),
          op('Mul', 'wide late', 'y'),
        ],
        'y single',
        [gain('late', inHalf), gain('early', inSingle)],
      ),
    );

  test('is judged as float16 if it is computed from one, and only then', async () => {
    const { path } = await at('all', mixed(1, 1), TOKENS);
    const against = async (...factors) => diffDumps((await at('all', mixed(...factors), TOKENS)).path, path);
    expect(await against(1.001, 1)).toMatchObject({ ok: true, largestError: { name: 'y' } });
    expect(await against(1.1, 1)).toMatchObject({ different: 1, errorJump: { task: 'Y' } });
    expect(await against(1, 1.001)).toMatchObject({ different: 1, errorJump: { task: 'SINGLE' } });
  });

  test('agrees with the unoptimized run', async () => {
    const [a, b] = await bothLevels(halfTransformer(), TOKENS);
    expect(diffDumps(a.path, b.path).ok).toBe(true);
  });

  test('gets no tolerance if a wrong fusion has altered it on one side, and no node is blamed but that', async () => {
    const feeds = { x: tensor(FAINT_FEED, [1, 1, 8, 8]) };
    const [optimized, written] = await bothLevels(model(faintFusion()), feeds);
    for (const [a, b] of [
      [optimized, written],
      [written, optimized],
    ]) {
      const report = diffDumps(a.path, b.path);
      expect(report).toMatchObject({ equal: false, different: 1, errorJump: null });
      expect(report.firstDivergence).toMatchObject({ name: 'y', task: report.firstDivergence.a.model });
      expect(report.findings[1].text).toContain("The optimizer's change to /pool/MaxPool");
    }
    expect(diffDumps(optimized.path, written.path, { precision: 'float16' }).equal).toBe(true);
    expect(diffDumps(optimized.path, (await at('all', model(faintFusion()), feeds)).path).equal).toBe(true);
  });

  test('is judged as float16 between exports too, where a fault still shows in its node', async () => {
    const exported = async (...factors) => exportOf(await at('all', mixed(...factors), TOKENS));
    const reference = await exported(1, 1);
    expect(diffDumps(await exported(1.001, 1), reference).ok).toBe(true);
    expect(diffDumps(await exported(1.2, 1), reference).firstDivergence).toMatchObject({ task: 'Y' });
  });
});

describe('the error jump', () => {
  const square = weight('w', noise(32 * 32, 2, 0.3), [32, 32]);
  const half = (factor) =>
    model(
      graph(
        'x',
        [
          ...[
            ['x', 'x16'],
            ['w', 'w16'],
          ].map(([from, to]) => op('Cast', from, to, { to: T.float16 })),
          op('MatMul', 'x16 w16', 'h'),
          op('Tanh', 'h', 't'),
          op('LeakyRelu', 't', 'y', { alpha: float(factor) }),
        ],
        [value('y', 'float16')],
        [square],
      ),
    );

  test('names the last node of a float16 model', async () => {
    const [a, b] = [await at('all', half(0.7), TOKENS), await at('all', half(0.5), TOKENS)];
    expect(diffDumps(a.path, b.path).errorJump).toMatchObject({ task: 'Y', op: 'LeakyRelu' });
  });

  const normalized = model(
    graph(
      'x',
      [
        op('MatMul', 'x w', 'h'),
        op('Div', 'h three', 'd'),
        op('MatMul', 'd w', 'e'),
        op('Sigmoid', 'e', 's'),
        op('Mul', 'e s', 'g'),
        op('Div', 'g three', 'y'),
      ],
      'y',
      [square, weight('three', [3], [])],
    ),
  );

  test('names no node for the rounding between a program and its replay, at any tolerance', async () => {
    const [optimized, written] = await bothLevels(normalized, TOKENS);
    expect(diffDumps(optimized.path, written.path).ok).toBe(true);
    const report = diffDumps(optimized.path, written.path, { atol: 0 });
    expect(report).toMatchObject({ different: 1, errorJump: null, firstDivergence: { name: 'y' } });
    expect(report.findings[1].text).toContain('No node is blamed for y');
    const exported = diffDumps(await exportOf(optimized), await exportOf(written), { atol: 0 });
    expect(exported.firstDivergence.task).toBe(report.firstDivergence.a.model);

    const [a, b] = await bothLevels(halfTransformer(), TOKENS);
    expect(diffDumps(a.path, b.path, { atol: 0 }).errorJump).toBeNull();
  });

  /** The error of `factor` is far within the tolerance until the Sub takes away most of the value. */
  const cancelling = (factor, inserted = false) =>
    model(
      graph(
        'x',
        [
          op('Add', 'x hundred', 'a'),
          ...(inserted
            ? [
                { ...op('Mul', 'a one', 'before'), name: 'B' },
                { ...op('Mul', 'before factor', 'b'), name: 'inserted' },
              ]
            : [op('Mul', 'a factor', 'b')]),
          op('Sub', 'b hundred', 'c'),
          op('MatMul', 'c w', 'd'),
          op('Neg', 'd', 'y'),
        ],
        'y',
        [square, weight('hundred', [100], []), weight('one', [1], []), weight('factor', [factor], [])],
      ),
    );

  test('names the node where a fault begins within the tolerance, not the one that magnifies it', async () => {
    const [a, b] = [await at('disabled', cancelling(1.00002), TOKENS), await at('disabled', cancelling(1), TOKENS)];
    const report = diffDumps(a.path, b.path);
    expect(report).toMatchObject({
      firstDivergence: { task: 'C' },
      errorJump: { task: 'B', output: { name: 'b', equal: true } },
    });
    expect(report.findings[1].caveats).toEqual(['It is within the tolerance there, and passes it later.']);
  });

  test('names a node that was put in, although its input has no partner by name', async () => {
    const [a, b] = [await at('disabled', cancelling(1.5, true), TOKENS), await at('disabled', cancelling(1), TOKENS)];
    expect(diffDumps(a.path, b.path).errorJump).toMatchObject({
      task: 'inserted',
      inputs: [{ name: 'before', error: 0 }],
    });
  });

  test('names no single node if the reference lacks the values before it', async () => {
    const [a, b] = [await at('disabled', cancelling(1.5), TOKENS), await at('disabled', cancelling(1), TOKENS)];
    const kept = b.tensors.filter(({ name }) => ['a', 'd'].includes(name));
    const report = diffDumps(a.path, fileOf(Object.fromEntries(kept.map((found) => [found.name, found]))));
    expect(report).toMatchObject({ firstDivergence: { name: 'd' }, errorJump: null });
    expect(report.findings[1].text).toContain('begins in D (MatMul) at step 0 or in one of the 2 operations before it');
  });

  test("blames the right node through a replay that is not the program's", async () => {
    const [a, b] = [await at('all', padPool({ bias: -4 }), IMAGE), await at('disabled', padPool(), IMAGE)];
    expect(diffDumps(a.path, b.path)).toMatchObject({
      errorJump: { task: 'STEM' },
      a: { disagreements: [{ cause: 'optimizer' }] },
    });
  });
});

test('a wrong last node of a branch is named, and not the If that hands its output on', async () => {
  const scaled = (factor) => {
    const branch = (name) => graph('', [{ ...op('Mul', 'x k', 'y'), name }], 'y');
    const choose = {
      ...op('If', 'yes', 'y', { then_branch: branch('scale'), else_branch: branch('other') }),
      name: 'choose',
    };
    const weights = [weight('k', [factor], []), weight('yes', Uint8Array.of(1), [], 'bool')];
    return at('disabled', model(graph('x', [choose], 'y', weights)), TOKENS);
  };
  const report = diffDumps((await scaled(3)).path, (await scaled(2)).path);
  expect(report).toMatchObject({ firstDivergence: { name: 'y', task: 'scale' }, errorJump: { task: 'scale' } });
});
