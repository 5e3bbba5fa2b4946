// Level watch in a server that makes its own calls, and never calls nextStep.
import { expect, test } from 'vitest';
import { checkDump, withLabel, withTensorDump } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { node, ROOT } from '../support/process.js';
import { f32 } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const turn = () => new Promise(setImmediate);
const IDS = Array.from({ length: 50 }, (_, id) => id);

function compute(dump, id: number) {
  const root = f32(Math.sqrt(id % 10 === 7 ? -1 : id));
  dump.beginTask('root', { inputs: { x: f32(id) } }).end({ root });
  dump.beginTask('copy', { inputs: { root } }).end({ y: root.slice() });
}

async function request(dump, id: number) {
  dump.record('id', f32(id));
  await turn();
  compute(dump, id);
}

async function served(serve, options = {}) {
  const dir = scratch();
  await withTensorDump({ dir, level: 'watch', bufferBytes: 2 ** 22, ...options }, serve);
  return contents(dir);
}

async function inTurns(handle) {
  for (const id of IDS) await handle(id).then(turn);
}

const SERVERS = {
  'one at a time, with no labels': (dump) => inTurns((id) => request(dump, id)),
  'all under one label': (dump) => inTurns((id) => withLabel('route', () => request(dump, id))),
  'all at once, with labels': (dump) => Promise.all(IDS.map((id) => withLabel(`${id}`, () => request(dump, id)))),
  'with labels, and with no turn between them': (dump) => {
    for (const id of IDS) withLabel(`${id}`, () => [dump.record('id', f32(id)), compute(dump, id)]);
  },
  'in callbacks of labels': (dump) => {
    const handle = (id, done) => () => done([dump.record('id', f32(id)), compute(dump, id)]);
    return Promise.all(
      IDS.map((id) => new Promise((done) => withLabel(`${id}`, () => setImmediate(handle(id, done))))),
    );
  },
};

test.each(Object.entries(SERVERS))('each request is a step, when they come %s', async (_, serve) => {
  const dump = await served(serve);
  expect(dump).toMatchObject({ watched: 50, wentWrong: 5, keptSteps: 3, recorded: 15 });
  expect(dump.tensors.flatMap((tensor) => (tensor.name === 'id' ? tensor.read()[0] : []))).toEqual([7, 17, 27]);
});

test.each(Object.entries(SERVERS))('when is asked about each request, when they come %s', async (_, serve) => {
  const asked = [];
  await served(serve, { when: ({ id, y }) => void asked.push([id.data[0], y.data[0]]) });
  expect(asked).toEqual(IDS.filter((id) => id % 10 !== 7).map((id) => [id, Math.fround(Math.sqrt(id))]));
});

test('the first step of a program that does call nextStep is whole, though it waits', async () => {
  const dump = await served((dump) => inTurns((id) => request(dump, id + 7).then(() => dump.nextStep())));
  expect(dump).toMatchObject({ watched: 50, wentWrong: 5 });
  expect(dump.tensors[0]).toMatchObject({ name: 'id', step: 0 });
});

test("what a request records beside a model's step, and what the program does as it starts, are no further steps", async () => {
  const handle = async (dump, id) => {
    dump.record('id', f32(id));
    const step = dump.beginStep('model');
    await turn();
    compute(step, id);
    step.end();
    dump.record('answer', f32(id % 10 === 7 ? Number.NaN : id));
  };
  const dump = await served((dump) => {
    dump.record('weight', f32(1));
    return Promise.all(IDS.map((id) => withLabel(`${id}`, () => handle(dump, id))));
  });
  expect(dump).toMatchObject({ watched: 50, wentWrong: 5 });
});

test('a loop that never waits still shows a new fault after an old one has used up its places', async () => {
  const { tensors } = await served(async (dump) => {
    await inTurns((id) => request(dump, id));
    for (const id of [7, 1]) compute(dump, id);
    dump.record('new', f32(Number.NaN));
  });
  expect(tensors.at(-1).name).toBe('new');
});

test("a label's body keeps its rejection, and waiting for a turn does not keep the program alive", async () => {
  await expect(withLabel('a', () => Promise.reject(new Error('no')))).rejects.toThrow('no');
  const dir = scratch();
  const program = `const dump = new (require('./dist/index.js').TensorDumpCollector)({ dir: process.argv[1], level: 'watch' });
    process.on('beforeExit', () => console.log(dump.record('x', Float32Array.of(1))));`;
  expect(await node(['-e', program, dir], { cwd: ROOT })).toMatchObject({ code: 0, stdout: 'true\n' });
  expect(checkDump(dir).watched).toBe(1);
});

test("a label's body hands on whatever is more than a plain promise", () => {
  class Request extends Promise {}
  const cancellable = Object.defineProperty(Promise.resolve(), 'cancel', { value() {} });
  for (const result of [Request.resolve(), cancellable]) expect(withLabel('a', () => result)).toBe(result);
});
