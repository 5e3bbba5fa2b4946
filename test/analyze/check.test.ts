import { describe, expect, test } from 'vitest';
import { headline } from '../../lib/analyze/check/findings.js';
import { checkDump, openDump } from '../../lib/index.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const NAN = Number.NaN;
const INF = Infinity;
const check = (program, options?) => checkDump(recordRun(program, options));
const task = (dump, name: string, inputs, y, options = {}) => dump.beginTask(name, { inputs, ...options }).end({ y });
/** As a graph runtime records: inputs by name, and the output under its own. */
const node = (step, name: string, op: string, reads: string[], outputs) =>
  step.beginTask(name, { op, reads }).end(outputs);

test('a sound run is ok', () => {
  const report = check((dump) => task(dump, 'add', { a: f32(1), b: f32(2) }, f32(3)));
  expect(report).toMatchObject({
    ok: true,
    status: 'complete',
    recorded: 3,
    dropped: 0,
    overwritten: 0,
    unfinished: [],
  });
  expect(report).toMatchObject({ firstNaN: null, firstInf: null, nanOrigin: null, infLedToNaN: null });
  expect(headline(report)).toBe('No NaN or Inf in 3 tensors');
});

test('an open dump is checked and left open, and anything else is refused', () => {
  const dump = openDump(recordRun((collector) => collector.record('x', f32(NAN))));
  expect(checkDump(dump, { verify: true }).firstNaN.name).toBe('x');
  expect([...dump.tensors()][0].read()).toEqual(f32(NAN));
  dump.close();
  expect(() => checkDump(7)).toThrow(expect.objectContaining({ code: 'ERR_TENSORDUMP_ARGUMENT' }));
});

test.each([0, 1_000_003, 2_999_999])('one NaN at index %i of a large tensor is found', (index) => {
  const data = new Float32Array(3_000_000);
  data[index] = NAN;
  const report = check((dump) => dump.record('big', data));
  expect(report.firstNaN).toEqual({ name: 'big', step: 0, task: null, rank: 0, index });
  expect(report.ok).toBe(false);
});

describe('the origin of a NaN', () => {
  test('is the first task with sound inputs, and not those that pass it on', () => {
    const report = check((dump) => {
      task(dump, 'log', { x: f32(1, 2, 3, 4) }, f32(0, 0.7, 1.1, 1.4));
      dump.nextStep();
      task(
        dump,
        'log',
        { x: { data: f32(1, 2, -3, 4), shape: [2, 2] } },
        { data: f32(0, 0.7, NAN, 1.4), shape: [2, 2] },
      );
      task(dump, 'sum', { x: f32(0, 0.7, NAN, 1.4) }, f32(NAN));
    });
    expect(report.firstNaN).toEqual({ name: 'y', step: 1, task: 'log', rank: 0, index: 2 });
    expect(report.nanOrigin.task.inputs).toMatchObject([
      { name: 'x', value: -3, tensor: { stats: { min: -3, max: 4 } } },
    ]);
    expect(report).toMatchObject({
      tensorsWithNaN: 3,
      bornLater: null,
      nanOrigin: { kind: 'born', missingBefore: [] },
    });
    expect(headline(report)).toBe('NaN born in log at step 1, in y[1, 0]: log of a negative number');
  });

  test.each([
    ['Sqrt', [[4, -1]], 'square root of a negative number'],
    [
      'RealDiv',
      [
        [1, 0],
        [1, 0],
      ],
      '0/0',
    ],
    [
      'block3/divide_2',
      [
        [0, INF],
        [1, INF],
      ],
      'Inf divided by Inf',
    ],
    ['sub', [[1, INF], [INF]], 'Inf minus Inf'],
    [
      'Add',
      [
        [1, INF],
        [1, -INF],
      ],
      'Inf minus Inf',
    ],
    ['mul', [[1, 0], [INF]], '0 times Inf'],
    ['Pow', [[1, -2], [0.5]], 'a negative number to a fractional power'],
    ['safeLog', [[1, -2]], 'log of a negative number'],
    ['log_softmax', [[-INF, -INF]], expect.stringMatching(/all -Inf/)],
    [
      'MatMul',
      [
        [1, INF],
        [0, 0],
      ],
      expect.stringMatching(/0 times Inf/),
    ],
    ['custom', [[1, 3e38]], 'overflow inside the operation'],
    ['logits', [[1, -2]], null],
    ['log', [[-1, 2]], null],
  ])('in %s of %j has its cause', (name, inputs, cause) => {
    const tensors = Object.fromEntries(inputs.map((values, i) => [`in${i}`, f32(...values)]));
    expect(check((dump) => task(dump, name, tensors, f32(1, NAN))).nanOrigin).toMatchObject({ kind: 'born', cause });
  });

  test('has its cause from the ranges where values are not kept', () => {
    const report = check((dump) => task(dump, 'div', { a: f32(0, 1), b: f32(0, 2) }, f32(NAN, 0.5)), {
      level: 'stats',
    });
    expect(report.nanOrigin).toMatchObject({
      kind: 'born',
      cause: '0/0',
      task: { inputs: [{ value: null }, { value: null }] },
    });
  });

  test('is a scalar argument that is NaN', () => {
    const report = check((dump) => task(dump, 'scale', { x: f32(1) }, f32(NAN), { scalars: { alpha: NAN } }));
    expect(report.nanOrigin.cause).toBe('its argument alpha is NaN');
  });

  test('is outside the tasks if it was fed in, and one that is born later is named too', () => {
    const report = check((dump) => {
      task(dump, 'relu', { x: f32(1, NAN) }, f32(1, NAN));
      task(dump, 'sqrt', { x: f32(-1) }, f32(NAN));
    });
    expect(headline(report)).toBe('NaN fed to relu at step 0, in its input x[1]');
    expect(report.bornLater).toMatchObject({ task: { name: 'sqrt' }, cause: 'square root of a negative number' });
  });

  test('is not blamed on a task whose inputs are unknown', () => {
    expect(check((dump) => task(dump, 'layer', {}, f32(NAN))).nanOrigin.kind).toBe('seen');
  });

  test('is found among the names that a node reads, in its own step and model', () => {
    const report = check((dump) => {
      const [step, other] = [dump.beginStep('net'), dump.beginStep('other')];
      const run = step.beginTask('net', { inputs: { x: f32(3, 0) } });
      node(step, 'Neg_0', 'Neg', ['x'], { h: f32(-3, 0) });
      node(other, 'Abs_0', 'Abs', [], { h: f32(9, 9) });
      node(step, 'Div_1', 'Div', ['h', 'weight'], { q: f32(-1, NAN) });
      run.end();
    });
    expect(report.nanOrigin).toMatchObject({
      kind: 'born',
      cause: '0/0',
      task: { name: 'Div_1', op: 'Div', model: 'net' },
    });
    expect(report.nanOrigin.task.inputs).toMatchObject([
      { name: 'h', tensor: { task: 'Neg_0' }, value: 0 },
      { name: 'weight', tensor: null },
    ]);
  });

  test('takes the value of a constant from the scalars', () => {
    const report = check((dump) => {
      dump.record('x', f32(Infinity));
      dump.beginTask('Mul_0', { op: 'Mul', reads: ['x', 'c'], scalars: { c: 0 } }).end({ y: f32(NAN) });
    });
    expect(report.nanOrigin).toMatchObject({
      cause: '0 times Inf',
      task: { inputs: [{ value: 'Infinity' }, { tensor: null, value: 0 }] },
    });
  });

  test('is a weight that holds it, and not the node that reads the weight', () => {
    const report = check((dump) => {
      dump.record('x', f32(1));
      dump.record('weight', f32(NAN));
      node(dump, 'Mul_0', 'Mul', ['x', 'weight'], { y: f32(NAN) });
    });
    expect(report).toMatchObject({
      nanOrigin: { kind: 'seen', tensor: { name: 'weight' }, weightOf: null },
      bornLater: null,
    });
  });

  test('is explained after more records than are remembered', () => {
    const report = check((dump) => {
      const x = f32(1);
      for (let i = 0; i < 150_000; i++) dump.record('x', x);
      dump.record('x', f32(-1));
      node(dump, 'Log_0', 'Log', ['x'], { y: f32(NAN) });
    });
    expect(report.nanOrigin.cause).toBe('log of a negative number');
  });

  const chain = (dump, length) => {
    for (let i = 0; i < length; i++) node(dump, 'n', 'Neg', [`t${i - 1}`], { [`t${i}`]: f32(NAN) });
  };

  test.each([
    ['spread', 22_000, 0],
    ['waited', 1, 22_000],
  ])('that a guard discards after it has %s for long is healthy', (_, length, others) => {
    const report = check((dump) => {
      chain(dump, length);
      for (let i = 0, x = f32(1); i < others; i++) dump.record('x', x);
      node(dump, 'guard', 'Where', [`t${length - 1}`], { y: f32(0) });
    });
    expect(report).toMatchObject({ ok: true, discarded: { count: 1 } });
  });

  test.each([
    ['Where', true],
    ['Neg', false],
  ])('that floods the run before a %s may be discarded: %s', (op, mayBeDiscarded) => {
    const report = check((dump) => {
      chain(dump, 1);
      for (let i = 0, x = f32(NAN); i < 72_000; i++) dump.record('x', x);
      node(dump, 'last', op, ['t0'], { y: f32(op === 'Where' ? 0 : NAN) });
    });
    expect(report).toMatchObject({ ok: false, nanOrigin: { tensor: { name: 't0' }, mayBeDiscarded } });
  });

  test.each([
    ['the same array', (y) => y, f32(NAN), true],
    ['a copy with telling values', (y) => y.slice(), f32(1, 2, NAN), true],
    ['what may be any NaN', (y) => y.slice(), f32(NAN), false],
    ['what may be any NaN among zeros', (y) => y.slice(), f32(0, NAN), false],
  ])('is discarded if a guard is given %s: %s', (_, given, y, ok) => {
    const report = check((dump) => {
      task(dump, 'log', { x: f32(-1) }, y);
      task(dump, 'where', { x: given(y) }, f32(0));
    });
    expect([report.ok, report.nanOrigin?.mayBeDiscarded]).toEqual([ok, ok ? undefined : true]);
  });

  test.each(['full', 'watch'])(
    'is discarded if a guard is given the buffer that a task filled, at level %s',
    (level) => {
      const program = (dump) => {
        const y = f32(0);
        const log = dump.beginTask('log', { inputs: { x: f32(-1) }, outputs: { y } });
        y[0] = NAN;
        log.end();
        task(dump, 'where', { y }, f32(0));
      };
      expect(check(program, { level })).toMatchObject({ ok: true, nanOrigin: null });
    },
  );

  test.each([
    ['own other', true],
    ['other own', true],
    ['other other', false],
  ])('is discarded if guards are given these NaNs that look alike: %s: %s', (order, ok) => {
    const report = check((dump) => {
      const own = f32(NAN);
      task(dump, 'log', { x: f32(-1) }, own);
      for (const which of order.split(' ')) task(dump, 'where', { x: which === 'own' ? own : f32(NAN) }, f32(0));
    });
    expect(report.ok).toBe(ok);
  });

  test('may not be discarded if an earlier link on its way to a guard was guessed', () => {
    const report = check((dump) => {
      const tiled = f32(NAN, NAN);
      task(dump, 'log', { x: f32(-1) }, f32(NAN));
      task(dump, 'tile', { x: f32(NAN) }, tiled);
      for (const x of [tiled.slice(), tiled]) task(dump, 'where', { x }, f32(0, 0));
    });
    expect(report.nanOrigin).toMatchObject({ task: { name: 'log' }, mayBeDiscarded: true });
  });

  test('is not hidden by a neighbour that is under way, nor swallowed by an outer task whose guard discards it', () => {
    const program = (neighbour: boolean) => (dump) => {
      const logs = f32(0, NAN);
      task(dump, 'log', { x: f32(1, -1) }, logs);
      const outer = dump.beginTask('mend', { inputs: { logs } });
      task(dump, 'where', { logs }, f32(0, 0));
      outer.end({ y: f32(0, 0) });
      const pick = neighbour && dump.beginTask('select', { inputs: { logs } });
      task(dump, 'other', { x: f32(1) }, f32(2));
      if (pick) pick.end({ token: Int32Array.of(0) });
    };
    expect(check(program(false)).ok).toBe(true);
    expect(check(program(true)).nanOrigin).toMatchObject({ task: { name: 'log' }, swallowedBy: 'select' });
  });

  test('is in an earlier step, if a task reads a name from there', () => {
    const report = check((dump) => {
      node(dump, 'Exp_0', 'Exp', [], { state: f32(INF) });
      dump.nextStep();
      node(dump, 'Sub_1', 'Sub', ['state', 'state'], { y: f32(NAN) });
    });
    expect(report).toMatchObject({ infLedToNaN: true, nanOrigin: { cause: 'Inf minus Inf' } });
  });

  test('may be earlier if tensors were filtered out before it, but not if after', () => {
    const program = (order: string[]) => (dump) => {
      for (const name of order) dump.record(name, f32(NAN));
    };
    expect(check(program(['hidden', 'y']), { exclude: ['hidden'] }).nanOrigin.missingBefore).toEqual(['filtered']);
    expect(check(program(['y', 'hidden']), { exclude: ['hidden'] }).nanOrigin.missingBefore).toEqual([]);
  });
});

describe('an Inf', () => {
  test('in a mask that causes no NaN is shown, and is no finding', () => {
    const report = check((dump) => task(dump, 'softmax', { mask: f32(0, -INF) }, f32(1, 0)));
    expect(report).toMatchObject({ ok: true, firstNaN: null, infLedToNaN: false });
    expect(report.firstInf).toEqual({ name: 'mask', step: 0, task: 'softmax', rank: 0, index: 1 });
  });

  test('is traced from the NaN that it led to, over steps, past a harmless mask', () => {
    const report = check((dump) => {
      task(dump, 'softmax', { mask: f32(0, -INF) }, f32(1, 0));
      task(dump, 'exp', { x: f32(0, 100) }, f32(1, INF));
      task(dump, 'scale', { x: f32(1, INF) }, f32(2, INF));
      dump.nextStep();
      task(dump, 'div', { a: f32(2, INF), b: f32(2, INF) }, f32(1, NAN));
    });
    expect(report.nanOrigin.fromInf).toMatchObject({
      kind: 'born',
      task: { name: 'exp', step: 0 },
      cause: 'overflow',
      via: ['y of scale'],
    });
    expect(report).toMatchObject({ firstInf: { name: 'mask' }, infLedToNaN: false });
  });

  test('is traced through the names that nodes read', () => {
    const report = check((dump) => {
      dump.record('p', f32(1, 0));
      node(dump, 'Log_0', 'Log', ['p'], { l: f32(0, -INF) });
      node(dump, 'Mul_1', 'Mul', ['p', 'l'], { e: f32(0, NAN) });
    });
    expect(report).toMatchObject({
      infLedToNaN: true,
      nanOrigin: { cause: '0 times Inf', fromInf: { cause: 'log of zero', via: [] } },
    });
  });

  test('is traced into the inner task that made it', () => {
    const report = check((dump) => {
      const layer = dump.beginTask('layer', { inputs: { x: f32(100) } });
      task(dump, 'exp', { x: f32(100) }, f32(INF));
      layer.end({ y: f32(INF) });
      task(dump, 'sin', { x: f32(INF) }, f32(NAN));
    });
    expect(report.nanOrigin.fromInf.task.name).toBe('exp');
  });

  test('that begins in a tensor with a mask is an overflow, at its own place', () => {
    const { infs } = check((dump) => task(dump, 'add', { x: f32(1, 3e38), mask: f32(-INF, 3e38) }, f32(-INF, INF)));
    expect(infs.first).toContainEqual(
      expect.objectContaining({ kind: 'born', index: 1, cause: 'overflow', mask: false }),
    );
  });

  test.each([
    [-3.4028234663852886e38, true, 'a mask that is too low for float32'],
    [-3e38, false, 'overflow'],
  ])('in the sum of %d and itself is a mask: %s', (low, mask, cause) => {
    const { infs } = check((dump) => task(dump, 'add', { a: f32(1, low), b: f32(0, low) }, f32(1, -INF)));
    expect(infs.first).toMatchObject([{ mask, cause }]);
  });

  test('that an operation adds to those of a mask is an overflow', () => {
    const { infs } = check((dump) => task(dump, 'mul', { x: f32(-3e38, -INF), k: f32(10) }, f32(-INF, -INF)));
    expect(infs.first).toContainEqual(expect.objectContaining({ kind: 'born', cause: 'overflow', mask: false }));
  });

  test('elsewhere in the input is not blamed for a NaN', () => {
    const report = check((dump) => task(dump, 'log', { x: f32(INF, -1) }, f32(INF, NAN)));
    expect(report).toMatchObject({ infLedToNaN: false, nanOrigin: { fromInf: null } });
  });
});

describe('magnitudes', () => {
  test('that float16 cannot hold are listed, each name once', () => {
    const { float16, ok } = check((dump) => {
      for (const value of [65519, -65520, 1e9]) dump.record('large', f32(1, value));
      dump.record('tiny', f32(0, 2e-8));
      dump.record('small', f32(4e-8));
      dump.record('zeros', f32(0));
      dump.record('ids', Int32Array.of(100_000));
    });
    expect(float16.overflow).toMatchObject({ count: 2, first: [{ name: 'large', maxAbs: 65520 }] });
    expect(float16.vanish).toMatchObject({ count: 1, first: [{ name: 'tiny' }] });
    expect(ok).toBe(true);
  });

  test('that explode are listed, and not a counter, a warm-up or a spike that passed', () => {
    const { exploding } = check((dump) => {
      for (let step = 0; step < 300; step++, dump.nextStep()) {
        dump.record('gradient', f32(4 ** Math.max(0, step - 290)));
        dump.record('counter', f32(step + 1));
        dump.record('warm', f32(step === 0 ? 1e-9 : 1));
        dump.record('spike', f32(step === 100 ? 1e6 : 1));
      }
    });
    expect(exploding).toMatchObject({
      count: 1,
      first: [{ name: 'gradient', step: 299, maxAbs: 4 ** 9, from: { step: 290, maxAbs: 1 } }],
    });
  });

  test.each([
    ['are not judged by the few steps that level watch kept', 20, 0],
    ['that explode are listed if level watch kept every step', 3, 1],
  ])('%s', (_, steps, count) => {
    const program = (dump) => {
      for (let step = 0; step < steps; step++, dump.nextStep())
        dump.record('x', f32(step === 2 ? 1e6 : 1, step < 3 ? NAN : 1));
    };
    expect(check(program, { level: 'watch' })).toMatchObject({ keptSteps: 3, exploding: { count } });
  });

  test('that explode are listed however many names came before them', () => {
    const { exploding } = check((dump) => {
      for (let i = 0, x = f32(1); i < 70_000; i++) dump.record(`${i}`, x);
      for (let step = 0; step < 4; step++, dump.nextStep()) {
        dump.record('gradient', f32(100 ** step));
        dump.record('large', f32(1000));
      }
    });
    expect(exploding).toMatchObject({ count: 1, first: [{ name: 'gradient', step: 3, from: { step: 0, maxAbs: 1 } }] });
  });
});

describe('across ranks', () => {
  function job(...ranks: [rank: number, nanStep: number, place: number][]) {
    const dir = scratch();
    for (const [rank, nanStep, place] of ranks) {
      const program = (dump) => {
        for (let step = 0; step < 5; step++, dump.nextStep()) {
          for (const i of [0, 1])
            dump.record(`t${i}`, f32(step > nanStep || (step === nanStep && i >= place) ? NAN : 1));
        }
      };
      recordRun(program, { dir, rank, runId: 'job' });
    }
    return checkDump(dir);
  }

  test('the earliest NaN is by step and not by clock', () => {
    const report = job([0, 3, 0], [1, 9, 0], [3, 1, 1]);
    expect(report.firstNaN).toEqual({ name: 't1', step: 1, task: null, rank: 3, index: 0 });
    expect(report.ranks.map(({ rank, firstNaN }) => [rank, firstNaN?.step])).toEqual([
      [0, 3],
      [1, undefined],
      [3, 1],
    ]);
    expect(headline(report)).toContain('on rank 3');
  });

  test('within a step, it is on the rank that had it first', () => {
    expect(job([0, 2, 1], [1, 2, 0]).firstNaN).toMatchObject({ name: 't0', rank: 1 });
  });
});

test('a task that failed or never ended is shown with its inputs and partial outputs', () => {
  const buffer = f32(7, 0);
  const report = check((dump) => {
    dump.beginTask('conv', { inputs: { x: f32(1) }, outputs: { y: buffer } }).fail(new Error('bad shape'));
    dump.beginTask('matmul', { inputs: { a: f32(2) }, outputs: { c: buffer }, scalars: { alpha: 0.5 } });
  });
  expect(report.failed).toMatchObject({
    count: 1,
    first: [
      {
        name: 'conv',
        error: expect.stringContaining('bad shape'),
        inputs: [{ name: 'x' }],
        outputs: [{ name: 'y', partial: true }],
      },
    ],
  });
  expect(report.unfinished).toMatchObject([
    {
      name: 'matmul',
      scalars: { alpha: 0.5 },
      inputs: [{ name: 'a' }],
      outputs: [{ name: 'c', partial: true, stats: { max: 7 } }],
    },
  ]);
});

describe('the first line of a run that exits with 0', () => {
  const disagree = (dump, model: string, cause: string) =>
    dump.beginStep(model).disagree({ outputs: ['y'], count: 1, cause });

  test('names a failure, even if eviction took the start of its task', () => {
    const program = (dump) => {
      const tasks = Array.from({ length: 40 }, (_, i) => dump.beginTask(`t${i}`));
      for (let i = 0; i < 40; i++) dump.record('x', new Float32Array(2 ** 12));
      for (const [i, it] of tasks.entries()) i === 20 ? it.fail(new Error('bad shape')) : it.end();
    };
    const report = check(program, { keepLastBytes: 300_000 });
    expect(report).toMatchObject({ ok: true, failed: { count: 1, first: [] } });
    expect(headline(report)).toMatch(/^1 task failed/);
  });

  test("names the optimizer's fault, however many other disagreements came before it", () => {
    const report = check((dump) => {
      dump.record('x', f32(1));
      for (let i = 0; i < 120; i++) disagree(dump, `model${i}`, 'random');
      disagree(dump, 'net', 'optimizer');
    });
    expect([report.ok, headline(report)]).toEqual([true, expect.stringMatching(/the optimizer changed the graph$/)]);
  });

  test.each([
    ['unknown', "The replay does not give the program's y at step 0: the dump cannot tell why"],
    ['random', 'No NaN or Inf in 1 tensor'],
  ])('after a disagreement whose cause is %s is "%s"', (cause, line) => {
    const report = check((dump) => {
      dump.record('x', f32(1));
      disagree(dump, 'net', cause);
    });
    expect([report.ok, headline(report)]).toEqual([true, line]);
  });
});

test('every unfinished task is named, and the newest are described', () => {
  const { unfinished } = check((dump) => {
    for (let i = 0; i < 50; i++) dump.beginTask(`t${i}`, { inputs: { x: f32(i) } });
  });
  expect(unfinished).toHaveLength(50);
  expect(unfinished[0]).toEqual({ name: 't0', step: 0, rank: 0 });
  expect(unfinished[49].inputs[0].tensor.stats.max).toBe(49);
});

test('skipped tensors are totalled by reason, and notes are repeated', () => {
  const report = check((dump) => {
    dump.skip('a string tensor', 2);
    dump.record('x', f32(1));
    dump.skip('a string tensor', 3);
    dump.note('fusions are off');
  });
  expect(report).toMatchObject({
    ok: true,
    holes: [{ cause: 'skipped', reason: 'a string tensor', count: 5 }],
    notes: ['fusions are off'],
  });
});
