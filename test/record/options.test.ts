import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { TensorDumpCollector } from '../../lib/index.js';
import { flagOf, parseOptions, variableOf } from '../../lib/record/options.js';
import { contents } from '../support/dump.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

function kept(options) {
  const program = (dump) => {
    for (const name of ['enc/layer.0', 'enc/layer.1', 'dec/out']) dump.record(name, f32(1));
    dump.record('flagged', f32(1), { mark: true });
  };
  return contents(recordRun(program, options)).tensors.map(({ name, stored }) => (stored ? name : `(${name})`));
}

describe('levels and names', () => {
  test.each([
    [{}, ['enc/layer.0', 'enc/layer.1', 'dec/out', 'flagged']],
    [{ level: 'stats' }, ['(enc/layer.0)', '(enc/layer.1)', '(dec/out)', 'flagged']],
    [{ level: 'stats', mark: '*out' }, ['(enc/layer.0)', '(enc/layer.1)', 'dec/out', 'flagged']],
    [{ level: 'marked', mark: ['*.1'] }, ['enc/layer.1', 'flagged']],
    [{ include: 'enc*', exclude: '*.0' }, ['enc/layer.1']],
    [{ include: 'enc.layer.0' }, []],
  ])('%j keeps %j', (options, expected) => expect(kept(options)).toEqual(expected));

  test('a tensor without values has statistics, and says why it cannot be read', () => {
    const [tensor] = contents(recordRun((dump) => dump.record('t', f32(1, Number.NaN, 3)), { level: 'stats' })).tensors;
    expect(tensor.stats).toMatchObject({ nan: 1, min: 1, max: 3, mean: 2 });
    expect(() => tensor.read()).toThrow(/only the statistics/);
  });
});

describe('steps', () => {
  const stepsOf = (path) =>
    contents(path)
      .tensors.map(({ model, step }) => `${model ?? ''}${step}`)
      .join(' ');
  const twelveSteps = (dump) => {
    for (; dump.step < 12; dump.nextStep()) dump.record('t', f32(1));
  };

  test.each([
    [{ steps: '3-5, 9' }, '3 4 5 9'],
    [{ steps: '10-' }, '10 11'],
    [{ steps: [7, 2] }, '2 7'],
    [{ every: 5 }, '0 5 10'],
    [{ steps: '1-9', every: 4 }, '4 8'],
  ])('%j records %s', (options, expected) => expect(stepsOf(recordRun(twelveSteps, options))).toBe(expected));

  test('are counted for each model until the program counts them itself', () => {
    const path = recordRun((dump) => {
      for (const model of 'aab') dump.beginStep(model).record('t', f32(1));
      dump.nextStep();
      for (const model of 'aac') dump.beginStep(model).record('t', f32(1));
    });
    expect(stepsOf(path)).toBe('a0 a1 b0 a1 a1 c1');
  });
});

describe('a wrong option', () => {
  test.each([
    [{ level: 'all' }, /level: expected one of off, watch, marked, stats, full, received 'all'/],
    [{ maxbytes: 5 }, /expected one of .*maxBytes.*received 'maxbytes'/],
    [{ bufferBytes: -1 }, /bufferBytes/],
    [{ maxBytes: '2GB' }, /maxBytes: expected a whole number of bytes/],
    [{ every: 0 }, /every/],
    [{ steps: '5-3' }, /steps/],
    [{ steps: '1 2' }, /steps/],
    [{ steps: [] }, /steps/],
    [{ include: [5] }, /include/],
    [{ stallTimeoutMs: Number.NaN }, /stallTimeoutMs/],
    [{ signal: {} }, /AbortSignal/],
    [{ runId: '' }, /runId/],
    [{ maxBytes: 1e6, keepLastBytes: 1e6 }, /maxBytes and keepLastBytes contradict/],
    [{ steps: '1-3', every: 4 }, /steps and every contradict/],
  ])('%j is refused before anything is made', (options, message) => {
    const dir = join(scratch(), 'dumps');
    const error = expect.objectContaining({ code: 'ERR_TENSORDUMP_OPTION', message: expect.stringMatching(message) });
    expect(() => new TensorDumpCollector({ dir, ...options } as never)).toThrow(error);
    expect(existsSync(dir)).toBe(false);
  });
});

describe('typed options', () => {
  const parse = (name, text) => parseOptions((asked) => (asked === name ? text : undefined), flagOf)[name];

  test.each([
    ['maxBytes', '2GB', 2e9],
    ['maxBytes', '1.5 gib', 1.5 * 2 ** 30],
    ['maxBytes', '500M', 5e8],
    ['maxBytes', '1e6', 1e6],
    ['stallTimeoutMs', '0.25', 250],
    ['timeoutMs', '2m', 120_000],
    ['include', 'a*, b', ['a*', 'b']],
    ['exitOnNan', 'TRUE', true],
  ])('%s %s is %j', (name, text, value) => expect(parse(name, text)).toEqual(value));

  test.each([
    ['maxBytes', '2 parsecs'],
    ['maxBytes', '1,5GB'],
    ['maxBytes', ''],
    ['every', '2.5'],
    ['timeoutMs', '0'],
    ['exitOnNan', 'constructor'],
  ])('%s "%s" is refused under the name of its flag', (name, text) => {
    expect(() => parse(name, text)).toThrow(`${flagOf(name as never)}: expected`);
  });

  test('variables are named after the flags', () => {
    expect((['level', 'maxBytes', 'keepLastBytes', 'bufferBytes'] as const).map(variableOf)).toEqual([
      'TENSORDUMP_LEVEL',
      'TENSORDUMP_MAX_BYTES',
      'TENSORDUMP_KEEP_LAST',
      'TENSORDUMP_BUFFER',
    ]);
  });
});

test('a string of globs is split at its commas as a flag is, and an array is not', () => {
  const recorded = (include) => {
    const path = recordRun((dump) => ['a1', 'b1', 'c', 'f(x,y)'].map((name) => dump.record(name, f32(1))), { include });
    return contents(path).tensors.map(({ name }) => name);
  };
  expect(['a*, b*', 'f(x,y)', ['a*,b*']].map(recorded)).toEqual([['a1', 'b1'], ['f(x,y)'], []]);
});
