import { describe, expect, test } from 'vitest';
import { checkDump, headline, withLabel } from '../../../lib/index.js';
import { graph, model, op, weight } from '../../runtimes/onnx/models.js';
import { ort, record, tensor } from '../../runtimes/onnx/recording.js';
import { cli } from '../../support/process.js';
import { f32, recordRun } from '../../support/record.js';

const origins = ({ nanOrigin, otherNaNs }) =>
  [nanOrigin, ...otherNaNs.first].map(({ kind, task, cause, labels }) => [kind, task?.op, cause, labels.join()]);
const NONE = { count: 0, first: [], untraced: 0 };

/** y = sqrt(x) / sqrt(x). Every run also has a NaN that a guard discards. */
const served = () =>
  model(
    graph(
      'x',
      [
        op('Div', 'zero zero', 'masked'),
        op('IsNaN', 'masked', 'isMasked'),
        op('Where', 'isMasked x masked', 'guarded'),
        op('Sqrt', 'guarded', 'root'),
        op('Div', 'root root', 'y'),
      ],
      'y',
      [weight('zero', [0])],
    ),
  );

async function serve(bytes, inputs, options) {
  const { path } = await record(async () => {
    const session = await ort.InferenceSession.create(bytes, { logSeverityLevel: 4 });
    for (const [id, x] of inputs.entries())
      await withLabel(`r${id}`, () => session.run({ x: tensor([x].flat()) }, { logSeverityLevel: 4 })).catch(() => {});
    await session.release();
  }, options);
  return path;
}

describe.each(['full', 'watch'])('at level %s', (level) => {
  test('an early NaN hides none of a later request', async () => {
    const path = await serve(served(), [1, -1, 0, 4, -2, Infinity, Number.NaN, 1], { level });
    const report = checkDump(path);
    expect(origins(report)).toEqual([
      ['born', 'Sqrt', 'square root of a negative number', 'r1,r4'],
      ['born', 'Div', '0/0', 'r2'],
      ['born', 'Div', 'Inf divided by Inf', 'r5'],
      ['fed', 'InferenceSession.run', null, 'r6'],
    ]);
    expect(report.otherNaNs.first[1].fromInf).toMatchObject({ kind: 'fed', mask: false });
    expect(report.findings.filter(({ topic }) => topic === 'other-nan').map(({ location }) => location)).toEqual(
      ['r2', 'r5', 'r6'].map((label) => expect.stringContaining(`"${label}"`)),
    );
    expect(report.findings.map(({ topic }) => topic)).not.toContain('inf');

    const one = checkDump(path, { label: 'r2' });
    expect(origins(one)).toEqual([['born', 'Div', '0/0', 'r2']]);
    expect(one.findings[0].command).toContain('--label r2');
    expect(checkDump(path, { label: 'r3' }).ok).toBe(level === 'full');
    expect(headline(checkDump(path, { label: 'r' }))).toMatch(/^Nothing in the dump has the label "r"/);
  });

  test('a NaN that a model is fed back, as in a cache, has one origin', async () => {
    const { path } = await record(
      async () => {
        const session = await ort.InferenceSession.create(served());
        let x = tensor([-1, 1]);
        for (let step = 0; step < 12; step++) x = tensor([...(await session.run({ x })).y.data, step + 1]);
        await session.release();
      },
      { level },
    );
    expect(checkDump(path)).toMatchObject({ nanOrigin: { steps: 1 }, otherNaNs: NONE });
  });

  test("requests of a program's own tasks are told apart, though all are in step 0", () => {
    const path = recordRun(
      (dump) => {
        for (const [id, name] of ['log', 'exp', 'sqrt', 'log'].entries())
          withLabel(`r${id}`, () => dump.beginTask(name, { inputs: { x: f32(-1) } }).end({ y: f32(Math[name](-1)) }));
      },
      { level },
    );
    expect(origins(checkDump(path)).map((origin) => origin.slice(2))).toEqual([
      ['log of a negative number', 'r0,r3'],
      ['square root of a negative number', 'r2'],
    ]);
  });
});

test('the list of origins is bounded, and says what it leaves out', async () => {
  const path = recordRun((dump) => {
    for (let step = 0; step < 330; step++, dump.nextStep())
      dump.beginTask(`log${Math.min(step, 29)}`, { inputs: { x: f32(-1) } }).end({ y: f32(Number.NaN) });
  });
  const { otherNaNs, findings } = checkDump(path);
  expect([otherNaNs.count, otherNaNs.first.length, otherNaNs.untraced, findings.length]).toEqual([29, 20, 45, 6]);
  const { stdout } = await cli(['check', path]);
  expect(stdout).toContain('45 more steps with a NaN were not traced');
  expect(stdout).toContain('In all, 330 tensors hold a NaN, from at least 30 origins.');
});

test.each([
  ['an origin', [], 1],
  ['none once the program has carried one over', [1], 0],
])('a NaN that is fed under a new label is %s', (_, carried, count) => {
  const program = (dump) => {
    for (let step = 0; step < 6; step++, dump.nextStep()) {
      const x = step === 5 || carried.includes(step) ? f32(Number.NaN, step) : f32(step ? 1 : -1);
      withLabel(`${step}`, () => dump.beginTask(`log${step}`, { inputs: { x } }).end({ y: x.map(Math.log) }));
    }
  };
  expect(checkDump(recordRun(program, { level: 'watch' })).otherNaNs.count).toBe(count);
});

test('an Inf of a later request is shown, and says which NaN it did not lead to', () => {
  const path = recordRun(
    (dump) => {
      withLabel('a', () => dump.beginTask('exp', { inputs: { x: f32(99) } }).end({ y: f32(Infinity) }));
      withLabel('b', () => dump.beginTask('log', { inputs: { x: f32(-1) } }).end({ y: f32(Number.NaN) }));
      withLabel('c', () => dump.beginTask('inv', { inputs: { x: f32(0) } }).end({ y: f32(Infinity) }));
    },
    { level: 'watch' },
  );
  expect(checkDump(path).findings.findLast(({ topic }) => topic === 'inf')).toMatchObject({
    location: expect.stringContaining('"c"'),
    caveats: ['It did not lead to the NaN at step 0, under the label "b".'],
  });
});

test.each([
  ['Mul', Infinity, false],
  ['scale', Infinity, false],
  ['Minimum', Infinity, true],
  ['Where', -Infinity, true],
])('given to %s in a model, a lone %d is a mask: %s', (name, value, mask) => {
  const path = recordRun((dump) => {
    const step = dump.beginStep('model');
    step.beginTask(name, { inputs: { x: f32(1), c: f32(value) } }).end({ y: f32(1) });
    step.end();
  });
  expect(checkDump(path).infs.first).toMatchObject([{ mask }]);
});

test("a node's failure and its run's are one error, shown with its label", async () => {
  const sum = model(graph('x', [op('Add', 'x pair', 'y')], 'y', [weight('pair', [1, 2])]));
  const path = await serve(sum, [[1, 2, 3], 1, [1, 2, 3, 4]], { level: 'watch' });
  expect(checkDump(path)).toMatchObject({ errors: 2, failed: { count: 4 } });
  const { stdout } = await cli(['check', path]);
  expect(stdout.match(/failed at step \d|label "r\d"/g)).toEqual([
    'failed at step 0',
    'label "r0"',
    'failed at step 2',
    'label "r2"',
  ]);
  expect((await cli(['check', path, '--label', 'r2'])).stdout).toMatch(/^\S+ \(Add\) failed at step 2/);
  expect((await cli(['ls', path])).stdout).toMatch(/^step +label +task.*\n +0 +r0 /);
});

test('tasks that fail one after another are errors of their own', () => {
  const path = recordRun((dump) => {
    for (const name of ['a', 'b']) dump.beginTask(name).fail(new Error('no'));
  });
  expect(checkDump(path).errors).toBe(2);
});
