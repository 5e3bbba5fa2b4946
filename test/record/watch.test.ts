import { existsSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkDump, TensorDumpCollector, withLabel } from '../../lib/index.js';
import { Quota } from '../../lib/record/watch/quota.js';
import { bytesBelow, contents, filesBelow } from '../support/dump.js';
import { node, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const WATCH = { level: 'watch' };
const FIXTURE = join(import.meta.dirname, 'fixtures', 'watched.cjs');

/** A step of three tasks. It takes the logarithm of `x - 1`. */
function step(dump, x: number, name = 'log') {
  const given = f32(x, 3);
  dump.record('x', given);
  const shifted = given.map((value) => value - 1);
  dump.beginTask('shift', { op: 'Sub', inputs: { given }, scalars: { by: 1 } }).end({ shifted });
  const logs = new Float32Array(2);
  const task = dump.beginTask(name, { op: 'Log', inputs: { shifted }, outputs: { logs } });
  logs.set(shifted.map(Math.log));
  task.end();
  dump.beginTask('sum', { op: 'Sum', inputs: { logs } }).end({ sum: f32(logs[0] + logs[1]) });
  dump.nextStep();
}

/** What two dumps of the same step have in common. */
function recorded(path: string, wanted: number) {
  const { events, tensors } = contents(path);
  const first = tensors.find((tensor) => tensor.step === wanted).sequence;
  return events
    .filter((event) => event.step === wanted)
    .map((event) =>
      event.kind === 'tensor'
        ? [event.name, event.task, event.role, event.shape, [...event.read()]]
        : [event.name, event.details, event.edges.map(({ source }) => source && source - first)],
    );
}

test('healthy steps leave only their count', () => {
  const path = recordRun((dump) => {
    for (let i = 0; i < 5000; i++) step(dump, 2);
  }, WATCH);
  expect(contents(path)).toMatchObject({ events: [], watched: 5000, wentWrong: 0, recorded: 0, dropped: 0 });
  expect(bytesBelow(path)).toBeLessThan(10_000);
});

test('a step that goes wrong is recorded as at level full, wherever it comes', () => {
  fc.assert(
    fc.property(fc.nat(5), fc.constantFrom(0, 1, Number.NaN), (bad, x) => {
      const program = (dump) => {
        for (let i = 0; i < 6; i++) step(dump, i === bad ? x : 2);
      };
      const [watched, full] = [recordRun(program, WATCH), recordRun(program)];
      expect(recorded(watched, bad)).toEqual(recorded(full, bad));
      expect(new Set(contents(watched).tensors.map((tensor) => tensor.step))).toEqual(new Set([bad]));
      const origins = (path) =>
        checkDump(path).findings.flatMap(({ topic, text }) => (['nan', 'inf'].includes(topic) ? text : []));
      expect(origins(watched)).toEqual(origins(full));
      expect(origins(watched)[0]).toMatch(/^(NaN|Inf) (born|first seen)/);
    }),
    { seed: 1, numRuns: 12 },
  );
});

test('an Inf that a task is given is not new, and one that it makes is', () => {
  const path = recordRun((dump) => {
    for (const given of [-Infinity, 0]) {
      dump.beginTask('t', { inputs: { x: f32(given) } }).end({ y: f32(-Infinity) });
      dump.nextStep();
    }
  }, WATCH);
  expect(contents(path).tensors.map((tensor) => tensor.step)).toEqual([1, 1]);
});

test('a task that throws is kept with its inputs as they were, and its partial outputs', () => {
  const path = recordRun((dump) => {
    const [x, y] = [f32(1, 2, 3, 4), f32(0, 0)];
    const task = dump.beginTask('t', { inputs: { x: { data: x, shape: [2, 2], strides: [1, 2] } }, outputs: { y } });
    x.fill(9);
    y[0] = 5;
    task.fail(new Error('no'));
  }, WATCH);
  const { tensors, events, wentWrong } = contents(path);
  expect(tensors.map((tensor) => [[...tensor.read()], tensor.partial])).toEqual([
    [[1, 3, 2, 4], false],
    [[5, 0], true],
  ]);
  expect([events.at(-1).error, wentWrong]).toEqual(['no', 1]);
});

test('when every step is bad, three of each origin are kept and all are counted', () => {
  const path = recordRun((dump) => {
    for (let i = 0; i < 1000; i++) step(dump, 0, i < 900 ? 'early' : 'late');
  }, WATCH);
  const { tensors, watched, wentWrong } = contents(path);
  expect([...new Set(tensors.map((tensor) => tensor.step))]).toEqual([0, 1, 2, 900, 901, 902]);
  expect([watched, wentWrong]).toEqual([1000, 1000]);
});

test('a step that never ends is bounded before its fault and after it', () => {
  const path = recordRun(
    (dump) => {
      for (let i = 0; i < 60_000; i++) dump.record('x', f32(i === 20_000 ? Number.NaN : i));
    },
    { ...WATCH, bufferBytes: 2 ** 20 },
  );
  const { tensors, events } = contents(path);
  expect(tensors.length).toBeLessThan(17_000);
  const at = tensors.findIndex((tensor) => !tensor.finite);
  expect([tensors[at - 1].read()[0], tensors[at + 1].read()[0]]).toEqual([19_999, 20_001]);
  expect(events.filter(({ kind }) => kind === 'note')).toHaveLength(2);
});

test('so is the last step of a program that stops calling nextStep', () => {
  const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 22, ...WATCH });
  dump.nextStep();
  dump.record('x', f32(Number.NaN));
  const x = f32(1);
  for (let i = 0; i < 132_000; i++) dump.record('x', x);
  expect(dump.finalizeSync().recorded).toBe(2 ** 17);
});

describe('when', () => {
  test('keeps the steps that it asks for', () => {
    const when = (outputs, inputs) => outputs.sum.data[0] > 2 && inputs.given.data[0] === 10;
    const path = recordRun((dump) => [2, 10, 20].map((x) => step(dump, x)), { ...WATCH, when });
    expect(recorded(path, 1)).toEqual(
      recorded(
        recordRun((dump) => [2, 10].map((x) => step(dump, x))),
        1,
      ),
    );
    expect(contents(path)).toMatchObject({ recorded: 7, watched: 3, wentWrong: 1 });
    expect(checkDump(path).notes).toEqual(['step 1 was kept, as the function "when" asked for it']);
  });

  test('does not disturb the program by throwing', () => {
    const path = recordRun((dump) => [2, 3].map((x) => step(dump, x)), { ...WATCH, when: ({ absent }) => absent.data });
    expect(contents(path).events).toMatchObject([{ kind: 'note', message: expect.stringContaining('"when" threw') }]);
  });
});

test('inputs that the file has no room for are kept all the same', () => {
  const path = recordRun(
    (dump) => dump.beginTask('t', { inputs: { x: new Float32Array(2 ** 20).fill(7) } }).end({ y: f32(Number.NaN) }),
    { ...WATCH, maxBytes: 2 ** 24 },
  );
  expect(contents(path).tensors[0].stats).toMatchObject({ min: 7, max: 7 });
});

describe('the open step is in the dump, with its inputs and its label, after', () => {
  const expectOpenStep = (dir: string, status: string) => {
    const dump = contents(dir);
    expect(dump).toMatchObject({ status, watched: 5, dropped: 0, unfinished: [{ name: 'run', step: 2 }] });
    expect(dump.tensors).toMatchObject([
      { name: 'x', label: 'request 2', shape: [300_002], stats: { min: 2, max: 2 } },
    ]);
    expect(dump.tensors[0].read().at(-1)).toBe(2);
  };

  test.each([
    ['kill', 'killed'],
    ['throw', 'aborted'],
  ])('a %s', async (ending, status) => {
    const dir = scratch();
    await node([FIXTURE, dir, ending]);
    expectOpenStep(dir, status);
  });

  test('a hang, which is named while it lasts', async () => {
    const dir = scratch();
    const { child, printed, ended } = start(process.execPath, [FIXTURE, dir, 'hang']);
    await printed('"run" (step 2)');
    child.kill('SIGKILL');
    await ended;
    expectOpenStep(dir, 'killed');
  });
});

test('a run that ends well leaves no held file', () => {
  const path = recordRun((dump) => dump.record('x', f32(1)), WATCH);
  expect(existsSync(path) && filesBelow(path).filter((file) => file.endsWith('held'))).toEqual([]);
});

test('labels follow promises, and a step of a model keeps the one that it began with', async () => {
  const dump = new TensorDumpCollector({ dir: scratch() });
  const model = withLabel('first', () => dump.beginStep('model'));
  await Promise.all(
    ['a', 'b'].map((label) =>
      withLabel(label, async () => {
        await null;
        dump.record(label, f32(1));
        model.beginTask('task', { inputs: { x: f32(1) } }).end();
      }),
    ),
  );
  dump.record('outside', f32(1));
  await dump.finalize();
  const { tensors, events } = contents(dump.path);
  expect(tensors.map(({ label }) => label)).toEqual(['a', 'first', 'b', 'first', null]);
  expect(events.filter(({ kind }) => kind === 'begin').map(({ label }) => label)).toEqual(['first', 'first']);
});

describe('the quota', () => {
  const investigations = (steps: number, healthyBetween: number) => {
    const quota = new Quota();
    let count = 0;
    for (let i = 0; i < steps; i++) {
      if (!quota.mayInvestigate('NaN', i * healthyBetween)) continue;
      count++;
      quota.take('origin', 'NaN');
    }
    return count;
  };

  test('all but stops investigating when every step is bad', () => expect(investigations(100_000, 0)).toBeLessThan(25));
  test('investigates every rare one', () => expect(investigations(50, 10_000)).toBe(50));
});

describe('a task that is still open when its step ends', () => {
  /** Each step has a task that ends in the next step. */
  function overlapping(dump, results: number[]) {
    let finish = () => {};
    for (const result of results) {
      dump.record('before', f32(1));
      const task = dump.beginTask('slow', { inputs: { x: f32(2) } });
      dump.nextStep();
      finish();
      finish = () => task.end({ y: f32(result) });
    }
    finish();
  }

  test('has its step judged once, as it ends, and then let go', () => {
    const seen = [];
    recordRun(
      (dump) => {
        overlapping(dump, [5, 6, 7]);
        expect(seen).toEqual([5, 6, 7]);
      },
      { ...WATCH, when: ({ y }) => void seen.push(y?.data[0]) },
    );
    expect(seen).toHaveLength(3);
  });

  test('has the whole of its step kept if it goes wrong', () => {
    const path = recordRun((dump) => overlapping(dump, [5, Number.NaN, 7]), WATCH);
    expect(contents(path).tensors.map(({ name, step }) => name + step)).toEqual(['before1', 'x1', 'y1']);
  });

  /** The first two go wrong. */
  const openAtOnce = (count: number, x = f32(1)) =>
    recordRun((dump) => {
      const tasks = Array.from({ length: count }, () => {
        const task = dump.beginTask('t', { inputs: { x } });
        dump.nextStep();
        return task;
      });
      for (const [i, task] of tasks.entries()) task.end({ y: f32(i < 2 ? Number.NaN : 1) });
    }, WATCH);

  test('keeps its inputs among thousands of others', () => {
    expect(checkDump(openAtOnce(3000))).toMatchObject({ nanOrigin: { kind: 'born', task: { step: 0 } }, notes: [] });
  });

  test('lets go of its inputs if too many never end, and is still looked at', () => {
    const path = openAtOnce(1025, new Float32Array(2 ** 16));
    expect(contents(path).tensors.map(({ name, step }) => name + step)).toEqual(['y0', 'x1', 'y1']);
    expect(checkDump(path)).toMatchObject({ unfinished: [], notes: [expect.stringContaining('tasks were open')] });
    expect(checkDump(path).nanOrigin.kind).not.toBe('born');
  });
});

test('a step is kept whole whatever label is current when it is judged', () => {
  const path = recordRun(
    (dump) => {
      withLabel('asked for', () => dump.record('wanted', f32(1)));
      dump.nextStep();
      const task = withLabel('bad', () => {
        dump.record('x', f32(1));
        return dump.beginTask('t');
      });
      withLabel('another', () => task.end({ y: f32(Number.NaN) }));
    },
    { ...WATCH, when: ({ wanted }) => wanted !== undefined },
  );
  const kept = contents(path).tensors.map(({ name, label }) => `${name}: ${label}`);
  expect(kept).toEqual(['wanted: asked for', 'x: bad', 'y: bad']);
});

test('an Inf in every step does not hide a later NaN, or its line', () => {
  const program = (bad: number) => (dump) => {
    for (let i = 0; i < 10; i++) {
      dump.record('mask', f32(0, -Infinity));
      const logs = f32(-Infinity);
      dump.beginTask('log', { op: 'Log', inputs: { x: f32(0) } }).end({ logs });
      dump.beginTask('scale', { op: 'Mul', inputs: { logs } }).end({ y: f32(i === bad ? Number.NaN : -Infinity) });
      dump.nextStep();
    }
  };
  for (const bad of [1, 8]) {
    const path = recordRun(program(bad), WATCH);
    expect(recorded(path, bad)).toEqual(recorded(recordRun(program(bad)), bad));
    expect(checkDump(path).nanOrigin.source.file).toBe(import.meta.filename);
  }
});

test('the line that a task gives is its line at level watch too', () => {
  const source = { file: '/model.py', line: 7 };
  const path = recordRun((dump) => dump.beginTask('t', { source }).end({ y: f32(Number.NaN) }), WATCH);
  expect(checkDump(path).nanOrigin.source).toEqual(source);
});

test("a model's step and the program's step around it go wrong as one", () => {
  const path = recordRun((dump) => {
    for (const y of [f32(1), f32(Number.NaN), f32(1)]) {
      const model = dump.beginStep('model');
      model.beginTask('t').end({ y });
      model.end();
      dump.record('y', y);
      dump.nextStep();
    }
  }, WATCH);
  expect(contents(path)).toMatchObject({ watched: 3, wentWrong: 1, keptSteps: 1 });
});

test('when is not asked about a step that has gone wrong', () => {
  let calls = 0;
  const path = recordRun((dump) => [0, 0, 0, 0, 0].map((x) => step(dump, x)), { ...WATCH, when: () => ++calls > 0 });
  expect([calls, contents(path).keptSteps]).toEqual([0, 3]);
});

test('a when that is asynchronous counts as false, and its rejection does not end the program', () => {
  const path = recordRun((dump) => step(dump, 2), { ...WATCH, when: async ({ absent }) => absent.data });
  expect(contents(path)).toMatchObject({ wentWrong: 0, events: [{ message: expect.stringContaining('a promise') }] });
});

describe('when many origins have gone wrong', () => {
  const spoil = (dump, origins: number, times: number, finish) => {
    for (let i = 0; i < origins * times; i++, dump.nextStep()) finish(dump.beginTask(`task ${Math.floor(i / times)}`));
  };
  const withNaN = (task) => task.end({ y: f32(Number.NaN) });

  test('their repeats do not take the place of a new one', () => {
    const path = recordRun((dump) => spoil(dump, 100, 3, withNaN), WATCH);
    expect(new Set(contents(path).tensors.map(({ task }) => task)).size).toBe(100);
    expect(contents(path)).toMatchObject({ wentWrong: 300, keptSteps: 150 });
  });

  test('errors do not take the place of a NaN', () => {
    const path = recordRun((dump) => {
      spoil(dump, 120, 1, (task) => task.fail('no'));
      dump.record('y', f32(Number.NaN));
    }, WATCH);
    expect(checkDump(path)).toMatchObject({ firstNaN: { name: 'y' }, wentWrong: 121, keptSteps: 101 });
  });

  test('one that there is no room for is named and counted', () => {
    const { notes, findings } = checkDump(recordRun((dump) => spoil(dump, 101, 4, withNaN), WATCH));
    expect(notes).toEqual([
      'step 400 went wrong (y of task 100 holds a NaN). It is only counted, as 100 other origins are kept',
      'step 400 went wrong (y of task 100 holds a NaN), and so did 3 later steps',
    ]);
    expect(findings[0].text).toContain('Not all was looked at');
  });
});
