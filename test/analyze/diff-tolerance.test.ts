// The default tolerance through diff: over stored values, in the command's words, and by statistics alone.
import { describe, expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { graph, model, op, T, weight } from '../runtimes/onnx/models.js';
import { recordRun as recordModel, tensor } from '../runtimes/onnx/recording.js';
import { normals, stored } from '../support/floats.js';
import { cli } from '../support/process.js';
import { recordRun } from '../support/record.js';

const LOWEST = -3.4028234663852886e38;
const run = (tensor, options?) => recordRun((dump) => dump.record('x', tensor), options);
const hidden = (seed) => Array.from({ length: 16 * 768 }, normals(seed));
const withOutlier = (values) => values.with(5000, 3000);

test('a steady error is said to be that, and not as a count of values', async () => {
  const [a, b] = [1.1, 1].map((gain) =>
    run(
      stored(
        'bfloat16',
        hidden(1).map((value) => gain * value),
      ),
    ),
  );
  const { code, stdout } = await cli(['diff', a, b]);
  expect(code).toBe(1);
  expect(stdout).toContain('the values are steadily about 10% too large, although each is within its own bound');
  expect(stdout).not.toMatch(/\b0 (of|values)/);
});

test('an outlier does not hide the operation in which the error jumps', () => {
  const [a, b] = [1, 0].map((fault) =>
    recordRun((dump) => {
      // Rounding moves the outlier by more than the fault moves any value.
      const x = stored('float16', hidden(1).with(5000, 3000 + 2 * fault));
      const y = stored('float16', withOutlier(hidden(1).map((value, i) => value + (i < 100 ? fault : 0))));
      dump.beginTask('layer', { inputs: { x } }).end({ y });
    }),
  );
  expect(diffDumps(a, b)).toMatchObject({ errorJump: { task: 'layer' }, largestError: { name: 'y' } });
});

test("a model with float16's mask equals the same with float32's", async () => {
  const runs = [];
  for (const [dtype, fill] of [
    ['float16', -65504],
    ['float32', LOWEST],
  ] as const) {
    const nodes = [
      op('Cast', 'x', 'h', { to: T[dtype] }),
      op('Add', 'h mask', 'masked'),
      op('Softmax', 'masked', 'p'),
      op('Cast', 'p', 'y', { to: T.float32 }),
    ];
    const mask = weight('mask', stored(dtype, [0, fill]).data, [2], dtype);
    runs.push((await recordModel(model(graph('x', nodes, 'y', [mask])), { x: tensor([1, 2], [1, 2]) })).path);
  }
  expect(diffDumps(runs[0], runs[1])).toMatchObject({ ok: true, compared: 5, largestError: null, errorJump: null });
  expect(diffDumps(runs[0], runs[1], { atol: 1 }).firstDivergence.name).toBe('masked');
});

describe.each(['full', 'stats'])('at level %s', (level) => {
  const agree = (a, b) => diffDumps(run(a, { level }), run(b, { level })).equal;
  const masked = (dtype, mask, period = 3) =>
    stored(
      dtype,
      hidden(1).map((value, i) => (i % period === 0 ? mask + value : value)),
    );

  test.each([
    [
      'zeros beside an outlier',
      stored('float16', withOutlier(hidden(1).fill(0))),
      stored('float16', withOutlier(hidden(1))),
    ],
    [
      'a gain of 1.1',
      stored(
        'bfloat16',
        hidden(1).map((value) => 1.1 * value),
      ),
      stored('bfloat16', hidden(1)),
    ],
    [
      'an offset',
      stored(
        'bfloat16',
        hidden(1).map((value) => value + 0.1),
      ),
      stored('bfloat16', hidden(1)),
    ],
    [
      'small values beside a large one',
      stored('float32', [0.01, 0.02, -1000]),
      stored('float32', [0.09, -0.06, -1000]),
    ],
    ['other ids', stored('int32', [50257, 101]), stored('float32', [50260, 104])],
    ['a missing mask', masked('float16', 0), masked('float32', LOWEST)],
    ['a mask in fewer places', masked('float16', -65504, 4), masked('float32', LOWEST)],
    ['an overflow', stored('float16', [1, -225619]), stored('float32', [1, -225619])],
  ])('%s differs', (_, a, b) => expect(agree(a, b)).toBe(false));

  test.each([
    [
      'rounding beside an outlier',
      stored('bfloat16', withOutlier(hidden(1))),
      stored('float32', withOutlier(hidden(1))),
    ],
    ['the masks of two dtypes', masked('float16', -65504), masked('float32', LOWEST)],
    ['a mask that became -Inf', masked('float16', -1e9), masked('float32', -1e9)],
    ['a tensor that is all mask', masked('float16', -1e9, 1), masked('float32', LOWEST, 1)],
    ['a mask of two values', stored('float16', [0, -65504]), stored('float32', [0, LOWEST])],
  ])('%s agrees', (_, a, b) => expect(agree(a, b)).toBe(true));
});
