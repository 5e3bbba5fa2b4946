import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { diffDumps, exportDump } from '../../lib/index.js';
import { noise } from '../runtimes/onnx/faults.js';
import { graph, int64s, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { ort, record, recordRun as recordFeeds } from '../runtimes/onnx/recording.js';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { fileOf } from './runs.js';

const [VOCABULARY, WIDTH] = [32, 8];
const matrix = (name, rows, columns, seed) => weight(name, noise(rows * columns, seed), [rows, columns]);
const int64 = (rows) => new ort.Tensor('int64', BigInt64Array.from(rows.flat(), BigInt), [rows.length, rows[0].length]);

const USUAL_NAMES = Object.fromEntries(['input_ids', 'attention_mask', 'position_ids', 'past'].map((it) => [it, it]));

/**
 * A layer of causal attention with two heads and a cache. Rows are merged with tokens and with heads, and axes are
 * transposed. `after` makes `out` of `mixed`, which is [rows, tokens, 8]. With `countsItself` it ignores position_ids.
 * `inputs` gives its name for each input, in their order.
 */
function decoder({ after = [op('Relu', 'mixed', 'out')], countsItself = false, seed = 4, inputs = USUAL_NAMES } = {}) {
  const nodes = [
    op('Shape', 'input_ids', 'shape'),
    op('Gather', 'shape one', 'count'),
    op('Shape', 'attention_mask', 'maskShape'),
    op('Gather', 'maskShape one', 'total'),
    op('Sub', 'total count', 'earlier'),
    op('Range', 'earlier total one', 'queries'),
    op('Range', 'zero total one', 'keys'),
    op('Gather', 'words input_ids', 'word'),
    op('Gather', `places ${countsItself ? 'queries' : 'position_ids'}`, 'place'),
    op('Add', 'word place', 'x'),
    op('Reshape', 'x flat', 'rows'),
    op('MatMul', 'rows projection', 'projected'),
    op('Concat', 'shape heads', 'split', { axis: 0 }),
    op('Reshape', 'projected split', 'byHead'),
    op('Transpose', 'byHead', 'q', { perm: [0, 2, 1, 3] }),
    op('Concat', 'past q', 'present', { axis: 2 }),
    op('Transpose', 'present', 'k', { perm: [0, 1, 3, 2] }),
    op('MatMul', 'q k', 'scores'),
    op('Unsqueeze', 'queries last', 'column'),
    op('LessOrEqual', 'keys column', 'causal'),
    op('Cast', 'attention_mask', 'unpadded', { to: T.bool }),
    op('Unsqueeze', 'unpadded middle', 'visible'),
    op('And', 'causal visible', 'seen'),
    op('Where', 'seen scores lowest', 'masked'),
    op('Flatten', 'masked', 'stacked', { axis: 3 }),
    op('Softmax', 'stacked', 'shares'),
    op('Shape', 'masked', 'scoresShape'),
    op('Reshape', 'shares scoresShape', 'weights'),
    op('MatMul', 'weights present', 'context'),
    op('Transpose', 'context', 'byToken', { perm: [0, 2, 1, 3] }),
    op('Reshape', 'byToken joined', 'mixed'),
    ...after,
    op('MatMul', 'out head', 'logits'),
  ];
  for (const node of nodes) node.input = node.input.map((name) => inputs[name] ?? name);
  const typed = Object.entries(inputs).map(([usual, name]) => (usual === 'past' ? name : value(name, 'int64')));
  return model(
    graph(typed, nodes, 'logits present', [
      matrix('words', VOCABULARY, WIDTH, 1),
      matrix('places', 16, WIDTH, 2),
      matrix('projection', WIDTH, WIDTH, 3),
      matrix('head', WIDTH, VOCABULARY, seed),
      weight('lowest', [-1e9], []),
      ...Object.entries({ zero: 0, one: 1 }).map(([name, number]) => int64s(name, [number], [])),
      ...Object.entries({ flat: [-1, WIDTH], heads: [2, 4], last: [-1], middle: [1, 2], joined: [0, 0, WIDTH] }).map(
        ([name, numbers]) => int64s(name, numbers),
      ),
      ...Object.entries({ first: [0], second: [1], counting: [...Array(16).keys()] }).map(([name, numbers]) =>
        int64s(name, numbers),
      ),
    ]),
  );
}

const HEALTHY = decoder();

/** Each call is the ids of each row, with 0 for padding. One of a single column goes on from the call before it. */
async function run(calls, { source = HEALTHY, change = (feeds, _step) => feeds, ...options } = {}) {
  const { path } = await record(async () => {
    const session = await ort.InferenceSession.create(source, { logSeverityLevel: 4, intraOpNumThreads: 1 });
    let [all, past] = [[], undefined];
    for (const [step, ids] of calls.entries()) {
      const isCached = step > 0 && ids[0].length === 1;
      all = ids.map((row, i) => [...(isCached ? all[i] : []), ...row]);
      const positions = all.map((row) => row.map((_, i) => row.slice(0, i).filter(Boolean).length));
      const feeds = {
        input_ids: int64(ids),
        attention_mask: int64(all.map((row) => row.map(Math.sign))),
        position_ids: int64(positions.map((row) => row.slice(-ids[0].length))),
        past: isCached ? past : new ort.Tensor(new Float32Array(0), [ids.length, 2, 0, 4]),
      };
      past = (await session.run(change(feeds, step))).present;
    }
    await session.release();
  }, options);
  return path;
}

const ROW = [5, 9, 7, 5];
const OTHER = [3, 1, 4, 11, 15, 9, 2, 6];
const PADDING = [0, 0, 0, 0];
const LEFT = [OTHER, [...PADDING, ...ROW]];
const RIGHT = [OTHER, [...ROW, ...PADDING]];
const generation = (...tokens) => [[ROW], ...tokens.map((token) => [[token]])];

const aligned = (a, b, options = {}) => diffDumps(a, b, { align: true, ...options });
const both = async (a, b, options?) => [await run(a, options), await run(b, options)];
const namesIn = ({ pairs }) => pairs.map(({ name }) => name);
const textOf = ({ findings }) => findings.map(({ text }) => text).join('\n');

describe('a healthy model agrees', () => {
  test.each([
    ['left', LEFT, [4, 8]],
    ['right', RIGHT, [0, 4]],
  ])('on a row alone and in a batch that is padded on the %s', async (_, batch, tokens) => {
    const [large, small] = await both([batch], [[ROW]]);
    for (const [smaller, report] of Object.entries({ b: aligned(large, small), a: aligned(small, large) })) {
      expect(report).toMatchObject({ ok: true, alignment: { smaller, leftOut: 0, cause: null } });
      expect(report.alignment.steps[0].within).toMatchObject({ input: 'input_ids', ranges: [[1, 2], tokens] });
      expect(namesIn(report)).toEqual(expect.arrayContaining(['rows', 'k', 'stacked', 'shares', 'logits']));
    }
  });

  test('on each token with a cache and in a full pass, also where a token repeats', async () => {
    const [cached, full] = await both(generation(9, 5), [[[...ROW, 9, 5]]]);
    const report = aligned(full, cached);
    expect(report.ok).toBe(true);
    expect(report.alignment.steps.map(({ within }) => within.ranges[1])).toEqual([
      [0, 4],
      [4, 5],
      [5, 6],
    ]);
    expect(aligned(cached, full, { stepA: 2, stepB: 0 })).toMatchObject({ ok: true, alignment: { found: 1 } });
  });

  test('on a generation alone and in a batch whose rows all get the same token', async () => {
    const report = aligned(...(await both([LEFT, [[9], [9]]], generation(9))));
    expect(report).toMatchObject({ ok: true, alignment: { found: 2 } });
    expect(report.pairs.filter(({ step }) => step === 1).map(({ name }) => name)).toContain('past');
  });

  test('for any sizes, also where rows, tokens and heads are as many', async () => {
    for (let seed = 0; seed < 18; seed++) {
      const [rows, count, padding] = [2 + (seed % 2), 1 + ((seed >> 1) % 3), Math.floor(seed / 6)];
      const own = ROW.slice(0, count);
      const batch = Array.from({ length: rows }, (_, i) =>
        Array.from({ length: count + padding }, (_, k) => 12 + i + k),
      );
      batch[seed % rows] = (seed % 4 < 2 ? [PADDING.slice(0, padding), own] : [own, PADDING.slice(0, padding)]).flat();
      const report = aligned(...(await both([batch], [[own]])));
      expect(report, `seed ${seed}: ${textOf(report)}`).toMatchObject({ ok: true, alignment: { leftOut: 0 } });
    }
  });

  test('on several runs of one row that all lie in one batch', async () => {
    const report = aligned(...(await both([LEFT], [[ROW], [OTHER]])));
    expect(report).toMatchObject({ ok: true, alignment: { found: 2 } });
  });

  test('under a filter, and as exports', async () => {
    const paths = await both([LEFT], [[ROW]]);
    expect(aligned(...paths, { name: 'logits' })).toMatchObject({ ok: true, compared: 1 });
    const files = paths.map(() => join(scratch(), 'run.safetensors'));
    for (const [i, out] of files.entries()) await exportDump(paths[i], { out });
    for (const sides of [files, [files[0], paths[1]], [paths[0], files[1]]]) {
      const report = aligned(...sides);
      expect(report.ok, textOf(report)).toBe(true);
      expect(namesIn(report)).toContain('logits');
    }
  });
});

describe('what depends on the batch is named', () => {
  const inBatch = async (options, batch = RIGHT) =>
    aligned(...(await both([batch], [[ROW]], { source: decoder(options) })));

  test('a position that the program feeds wrongly', async () => {
    const change = (feeds, step) => (step === 1 ? { ...feeds, position_ids: int64([[0]]) } : feeds);
    const report = aligned(await run(generation(5), { change }), await run([[[...ROW, 5]]]));
    expect(report.alignment.cause).toEqual({ kind: 'position', name: 'position_ids', a: [0], b: [4] });
  });

  test('a position that the model counts from the padding', async () => {
    const report = await inBatch({ countsItself: true }, LEFT);
    expect(report.firstDivergence.name).toBe('x');
    expect(textOf(report)).toContain('other positions: queries begins 4, 5, 6, 7 in A and 0, 1, 2, 3 in B');
    expect((await inBatch({ countsItself: true })).ok).toBe(true);
  });

  test('a position that is cut from a table, also where the rows would fit its shape', async () => {
    const after = [
      op('Unsqueeze', 'count first', 'end'),
      op('Slice', 'counting first end', 'sliced'),
      op('Gather', 'places sliced', 'table'),
      op('Add', 'mixed table', 'out'),
    ];
    const report = await inBatch({ after }, LEFT.toReversed());
    expect(report).toMatchObject({ errorJump: null, errorRegion: null, firstDivergence: { name: 'out' } });
    expect(report.alignment.cause).toMatchObject({
      kind: 'position',
      name: 'sliced',
      a: [4, 5, 6, 7],
      b: [0, 1, 2, 3],
    });
    expect(namesIn(report)).not.toContain('sliced');
    for (const batch of [RIGHT, RIGHT.toReversed()]) expect((await inBatch({ after }, batch)).ok).toBe(true);
  });

  test('a position that is a running count, if the padding counts too', async () => {
    const counting = (flags) => ({
      after: [op('Max', flags, 'flags'), op('CumSum', 'flags one', 'counted'), op('Relu', 'mixed', 'out')],
    });
    const report = await inBatch(counting('attention_mask one'), LEFT);
    expect(report).toMatchObject({ errorJump: null, alignment: { cause: { kind: 'position', name: 'counted' } } });
    expect((await inBatch(counting('attention_mask zero'), LEFT)).ok).toBe(true);
  });

  test('a wrong length, and not the softmax that sees more tokens because of it', async () => {
    const nodes = [
      op('Gather', 'words input_ids', 'word'),
      op('Less', 'position_ids lengths', 'seen'),
      op('ReduceMean', 'word last', 'scores', { keepdims: 0 }),
      op('Where', 'seen scores lowest', 'masked'),
      op('Softmax', 'masked', 'shares'),
    ];
    const inputs = ['input_ids', 'position_ids', 'lengths'].map((name) => value(name, 'int64'));
    const weights = [matrix('words', VOCABULARY, WIDTH, 1), weight('lowest', [-1e9], []), int64s('last', [-1])];
    const source = model(graph(inputs, nodes, 'shares', weights));
    const fed = (rows, lengths) =>
      recordFeeds(source, {
        input_ids: int64(rows),
        position_ids: int64(rows.map((row) => [...row.keys()])),
        lengths: int64(lengths.map((length) => [length])),
      });
    const alone = (await fed([ROW], [4])).path;
    const report = aligned((await fed(RIGHT, [8, 8])).path, alone);
    expect(report).toMatchObject({ firstDivergence: { name: 'lengths' }, errorJump: null, errorRegion: null });
    expect(aligned((await fed(RIGHT, [8, 4])).path, alone).ok).toBe(true);
  });

  test('the scale of dynamic quantization', async () => {
    const after = [
      op('DynamicQuantizeLinear', 'mixed', 'bytes step base'),
      op('DequantizeLinear', 'bytes step base', 'out'),
    ];
    const report = await inBatch({ after });
    expect(report).toMatchObject({
      errorJump: { task: 'BYTES' },
      alignment: { cause: { kind: 'scale', name: 'step' } },
    });
  });

  test.each([
    ['rows', 'first'],
    ['tokens', 'second'],
  ])('a mean over the %s', async (kind, axis) => {
    const report = await inBatch({
      after: [op('ReduceMean', `mixed ${axis}`, 'mean'), op('Sub', 'mixed mean', 'out')],
    });
    expect(report).toMatchObject({ firstDivergence: { name: 'mean' }, alignment: { cause: { kind } } });
  });

  test('a mask that does not hide the padding', async () => {
    const change = (feeds) => ({ ...feeds, attention_mask: int64(LEFT.map((row) => row.map(() => 1))) });
    const report = aligned(await run([LEFT], { change }), await run([[ROW]]));
    expect(report).toMatchObject({ errorJump: null, alignment: { cause: { kind: 'mask', name: 'shares' } } });
  });

  test('a division by the padded length', async () => {
    const report = await inBatch({ after: [op('Cast', 'count', 'n', { to: T.float32 }), op('Div', 'mixed n', 'out')] });
    expect(report.alignment.cause).toEqual({ kind: 'shape', name: 'n', a: [8], b: [4] });
  });

  test('a wrong cache is not put down to the node that reads it', async () => {
    const change = (feeds, step) => {
      if (step === 1) feeds.past.data.reverse();
      return feeds;
    };
    const report = aligned(await run(generation(9), { change }), await run([[[...ROW, 9]]]));
    expect(report).toMatchObject({ errorJump: null, alignment: { cause: { kind: 'cache', name: 'past' } } });
  });

  test('a wrong weight is blamed as ever', async () => {
    const report = aligned(await run([LEFT], { source: decoder({ seed: 5 }) }), await run([[ROW]]));
    expect(report).toMatchObject({ different: 1, errorJump: { task: 'LOGITS' }, alignment: { cause: null } });
  });
});

describe('nothing is guessed', () => {
  test('a value whose part cannot be told is left out and counted', async () => {
    const after = [
      op('NonZero', 'position_ids', 'where'),
      op('Concat', 'x word', 'twice', { axis: 1 }),
      op('Relu', 'mixed', 'out'),
    ];
    const report = aligned(...(await both([RIGHT], [[ROW]], { source: decoder({ after }) })));
    expect(report.ok).toBe(true);
    expect(namesIn(report)).not.toContain('where');
    expect(report.findings[0].text).toContain('1 value could not be aligned');
  });

  test('inputs that are not there, or a token after other tokens, fail the comparison', async () => {
    const absent = aligned(...(await both([LEFT], [[[8, 8]]])));
    expect(absent).toMatchObject({ ok: false, compared: 0, alignment: { notFound: 1 } });
    const parted = aligned(...(await both(generation(8, 5), [[[...ROW, 9, 5]]])));
    expect(parted).toMatchObject({ ok: false, different: 0, alignment: { found: 1, notFound: 2 } });
  });

  test('nor are they found without values', async () => {
    expect(aligned(...(await both([LEFT], [[ROW]], { level: 'stats' })))).toMatchObject({ ok: false, compared: 0 });
  });

  test('tensors that were recorded with no task go by the first, and a result with no part fails', () => {
    const of = (x, y) =>
      recordRun((dump) => {
        dump.record('x', { data: f32(...x), shape: [x.length / 2, 2] });
        dump.record('y', f32(...y));
      });
    const batch = of([1, 2, 3, 4, 5, 6], [3, 7, 11]);
    expect(aligned(of([3, 4], [7]), batch)).toMatchObject({ ok: true, compared: 2 });
    expect(aligned(of([3, 4], [3]), batch)).toMatchObject({ firstDivergence: { name: 'y' } });
    expect(textOf(aligned(of([3, 4], [7, 7]), batch))).toContain('No part of B could be matched with y');
    expect(aligned(fileOf({ x: { data: f32(5, 6), shape: [1, 2] }, y: 11 }), batch).ok).toBe(true);
  });
});

describe.each([
  { input_ids: 'input_ids', attention_mask: 'keep', position_ids: 'index', past: 'memory' },
  { input_ids: 'input_ids', attention_mask: 'keep', position_ids: 'position_ids', past: 'memory' },
  { past: 'memory', attention_mask: 'keep', position_ids: 'index', input_ids: 'text' },
  { position_ids: 'index', input_ids: 'text', attention_mask: 'keep', past: 'memory' },
])('inputs of unusual names, such as %j,', (inputs) => {
  const source = decoder({ inputs });
  const runAs = (calls, fault = (feeds, _step) => feeds) => {
    const change = (feeds, step) =>
      Object.fromEntries(Object.entries(inputs).map(([usual, name]) => [name, fault(feeds, step)[usual]]));
    return run(calls, { source, change });
  };

  test('give no false difference', async () => {
    for (const [large, small] of [
      [[LEFT], [[ROW]]],
      [[[[...ROW, 9, 5]]], generation(9, 5)],
      [[[OTHER], LEFT], [[ROW]]],
    ]) {
      const report = aligned(await runAs(large), await runAs(small));
      expect(report, textOf(report)).toMatchObject({ ok: true });
    }
  });

  test('do not let a token stand for the same one at another place', async () => {
    const report = aligned(await runAs([[[...ROW, 8]]]), await runAs(generation(7)));
    expect(report, textOf(report)).toMatchObject({ different: 0, alignment: { notFound: 1, cause: null } });
  });

  test('do not have a wrong position put down to anything else', async () => {
    const fault = (feeds, step) => (step === 1 ? { ...feeds, position_ids: int64([[0]]) } : feeds);
    const report = aligned(await runAs([[[...ROW, 8]]]), await runAs(generation(8), fault));
    expect(report).toMatchObject({ ok: false, errorJump: null });
    expect([undefined, inputs.position_ids]).toContain(report.firstDivergence?.name);
    expect([undefined, 'position']).toContain(report.alignment.cause?.kind);
  });
});

test("nothing is blamed for a difference that may lie in the smaller run's own padding", async () => {
  const report = aligned(...(await both([LEFT], [[[0, 0, ...ROW]]])));
  expect(report).toMatchObject({ errorJump: null, alignment: { cause: { kind: 'padding', name: 'attention_mask' } } });
  const asLong = aligned(await run([LEFT], { source: decoder({ seed: 5 }) }), await run([[LEFT[1]]]));
  expect(asLong).toMatchObject({ errorJump: { task: 'LOGITS' }, alignment: { cause: null } });
});

test('plain diff suggests --align only where it helps, and it changes nothing for runs of one shape', async () => {
  const [batch, row] = await both([LEFT], [[ROW]]);
  expect(await cli(['diff', batch, row])).toMatchObject({ code: 1, stdout: expect.stringContaining('--align') });
  const { code, stdout } = await cli(['diff', batch, row, '--align']);
  expect([code, stdout]).toEqual([0, expect.stringContaining("input_ids at step 0 is [1, 4:8] of A's [2, 8]")]);
  expect(textOf(diffDumps(batch, await run([[[8, 8]]])))).not.toContain('--align');
  const other = await run([RIGHT]);
  expect(aligned(batch, other)).toEqual(diffDumps(batch, other));
  expect(() => diffDumps(batch, row, { align: 'yes' })).toThrow(/align/);
});

describe('two generations', () => {
  test('that part at step 3 say so, and nothing after it is blamed', async () => {
    const report = diffDumps(...(await both(generation(1, 2, 3, 4, 5), generation(1, 2, 9, 4, 5))));
    expect(report).toMatchObject({ ok: false, different: 1, errorJump: null, errorSources: [] });
    expect(report.parting.input).toMatchObject({ name: 'input_ids', step: 3 });
    expect(textOf(report)).toContain('The inputs part at step 3: input_ids has 3 in A, 9 in B');
    expect(report.pairs.filter(({ name }) => name === 'logits').map(({ step }) => step)).toEqual([0, 1, 2]);
  });

  test('still show the fault that made them part', async () => {
    const report = diffDumps(
      await run(generation(1, 3), { source: decoder({ seed: 5 }) }),
      await run(generation(1, 9)),
    );
    expect(report).toMatchObject({
      errorJump: { task: 'LOGITS', output: { step: 0 } },
      parting: { input: { step: 2 } },
    });
  });

  test('count again from a step with the same inputs, and do not part if they never met', async () => {
    const report = diffDumps(...(await both([...generation(1), [OTHER]], [...generation(2), [OTHER]])));
    expect(report.pairs.filter(({ name }) => name === 'logits').map(({ step }) => step)).toEqual([0, 2]);
    expect(diffDumps(...(await both([[ROW], [[1]]], [[[1, 2, 3, 4]], [[2]]]))).parting).toBeNull();
  });
});
