import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import { checkDump, TensorDumpCollector, withLabel } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { node, ROOT } from '../support/process.js';
import { f32 } from '../support/record.js';
import { scratch } from '../support/scratch.js';

/** A tensor on a device, whose values come when `arrive` is called. The device then reuses its buffer. */
function onDevice(values: Float32Array) {
  let resolve: (values: Float32Array) => void;
  const promise = new Promise((settle) => {
    resolve = settle;
  });
  const arrive = async () => {
    const buffer = values.slice();
    resolve(buffer);
    await new Promise(setImmediate);
    buffer.fill(-99);
  };
  return { tensor: { readBack: () => promise, shape: [values.length], dtype: 'float32' }, arrive };
}

const never = { readBack: () => new Promise(() => {}), shape: [1], dtype: 'float32' };

const described = (path: string) =>
  contents(path).events.flatMap((event) => {
    if (event.kind === 'tensor') return [[event.name, event.step, event.task, event.label, [...event.read()]]];
    if (event.kind === 'begin') return [[event.name, event.details, event.edges]];
    return event.kind === 'end' ? [['end', event.error]] : [];
  });

test.each(['full', 'watch'])(
  'at level %s, values in any order give the dump of a program with no device',
  async (level) => {
    const program = (dump, tensorOf) => {
      for (const x of [4, -1, 9]) {
        withLabel(`x=${x}`, () => {
          const [given, root, buffer] = [tensorOf(f32(x)), tensorOf(f32(Math.sqrt(x))), f32(0)];
          const scalars = { power: 0.5 };
          dump.record('x', given);
          dump.beginTask('root', { op: 'Sqrt', inputs: { given }, scalars }).end({ root });
          scalars.power = 7;
          const task = dump.beginTask('double', { inputs: { root }, reads: ['x'], outputs: { buffer } });
          buffer[0] = 2 * Math.sqrt(x);
          task.end();
          buffer[0] = -99;
          dump.beginTask('fails').fail('no');
        });
        dump.nextStep();
      }
    };
    const plain = new TensorDumpCollector({ dir: scratch(), level });
    program(plain, (values) => values);
    await plain.finalize();
    expect(checkDump(plain.path).nanOrigin.task.name).toBe('root');

    const order = fc.shuffledSubarray([0, 1, 2, 3, 4, 5], { minLength: 6 });
    const property = fc.asyncProperty(order, fc.array(fc.boolean(), { minLength: 6 }), async (turns, isLate) => {
      const dump = new TensorDumpCollector({ dir: scratch(), level });
      const arrivals = [];
      program(dump, (values) => {
        const { tensor, arrive } = onDevice(values);
        return isLate[arrivals.push(arrive) - 1] ? tensor : values;
      });
      const finalized = dump.finalize();
      for (const turn of turns) await arrivals[turn]();
      await finalized;
      expect(described(dump.path)).toEqual(described(plain.path));
    });
    await fc.assert(property, { seed: 18, numRuns: 15 });
  },
);

test.each([
  ['never arrives', never, 'did not give their values in time'],
  ['is refused', { ...never, readBack: () => Promise.reject(new Error('lost')) }, 'could not give their values: lost'],
  ['has another size', { ...never, readBack: async () => f32(1, 2) }, 'shape of "late"'],
  ['is too large to wait for', { ...never, shape: [2 ** 29] }, '1 GiB was already waiting'],
])('a value that %s is counted, and finalize goes on with the rest', async (_, tensor, reason) => {
  const dump = new TensorDumpCollector({ dir: scratch(), stallTimeoutMs: 2000 });
  dump.record('late', tensor);
  dump.record('after', f32(1));
  await dump.finalize();
  const { tensors, holes, unfinished } = contents(dump.path);
  expect([tensors.map(({ name }) => name), unfinished]).toEqual([['after'], []]);
  expect(holes).toMatchObject([{ cause: 'skipped', count: 1, reason: expect.stringContaining(reason) }]);
});

test('finalize gives up on a value that never arrives, though later ones keep arriving', async () => {
  const dump = new TensorDumpCollector({ dir: scratch(), stallTimeoutMs: 2000 });
  dump.record('lost', never);
  const traffic = setInterval(() => dump.record('later', { ...never, readBack: async () => f32(1) }), 20);
  onTestFinished(() => clearInterval(traffic));
  await dump.finalize();
  expect(contents(dump.path).holes).toMatchObject([{ count: 1, reason: expect.stringContaining('in time') }]);
});

test('tensors that wait are not taken for those that the collector drops meanwhile', async () => {
  const dump = new TensorDumpCollector({ dir: scratch(), onFull: 'drop', bufferBytes: 2 ** 16 });
  const { tensor, arrive } = onDevice(new Float32Array(2 ** 16));
  dump.record('large', tensor);
  for (const name of ['a', 'b', 'c']) dump.record(name, f32(1));
  await arrive();
  await dump.finalize();
  expect(contents(dump.path)).toMatchObject({ recorded: 3, dropped: 1, holes: [{ count: 1 }] });
});

test('a tensor that is filtered out is not read back, and a wrong one is refused at once', async () => {
  const dump = new TensorDumpCollector({ dir: scratch(), exclude: 'hidden' });
  let reads = 0;
  const tensor = { ...never, readBack: async () => f32(++reads) };
  dump.beginTask('task', { inputs: { hidden: tensor, shown: tensor } }).end({ hidden: tensor });
  expect(() => dump.record('x', { ...tensor, dtype: 'real' })).toThrow(/dtype of tensor "x"/);
  await dump.flush();
  expect([reads, contents(dump.path).tensors.map(({ name }) => name)]).toEqual([1, ['shown']]);
  dump.finalizeSync();
});

test.each([
  ['', { status: 'complete', recorded: 1, dropped: 0, holes: [{ count: 1 }], unfinished: [] }],
  [
    "process.kill(process.pid, 'SIGKILL')",
    {
      status: 'killed',
      dropped: 2,
      holes: [{ cause: 'dropped', count: 2 }],
      unfinished: [{ name: 'reading back from the device, up to after' }],
    },
  ],
])(
  'a value that never arrives does not keep the program alive, and the dump shows it (%s)',
  async (ending, expected) => {
    const dir = scratch();
    const script = `const dump = new (require(process.argv[1]).TensorDumpCollector)({ dir: process.argv[2], stallTimeoutMs: 1e9 });
    dump.record('late', { readBack: () => new Promise(() => {}), shape: [1], dtype: 'float32' });
    dump.record('after', Float32Array.of(1)); ${ending}`;
    await node(['-e', script, ROOT, dir]);
    expect(contents(dir)).toMatchObject(expected);
  },
);
