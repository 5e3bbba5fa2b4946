// What `listen` takes from outside, tried with a client that writes the protocol by hand.
import { once } from 'node:events';
import { get } from 'node:http';
import fc from 'fast-check';
import { expect, onTestFinished, test } from 'vitest';
import WebSocket from 'ws';
import { padded } from '../../lib/browser/protocol.js';
import { checkDump } from '../../lib/index.js';
import { DTYPE_NAMES } from '../../lib/layout.js';
import { decodeMessage } from '../../lib/listen/decode.js';
import { Page } from '../../lib/listen/page.js';
import { place } from '../../lib/record/placement.js';
import { Stream } from '../../lib/record/stream.js';
import { byteLengthOf } from '../../lib/tensor/dtypes.js';
import { contents, seeded } from '../support/dump.js';
import { f32 } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { listening } from './listening.js';

const SITE = { step: 0, model: '', taskId: 0, task: '', label: '' };
const tensor = (more = {}) => ({
  op: 'tensor',
  ...SITE,
  name: 'x',
  dtype: 'float32',
  shape: [2],
  role: 0,
  flags: 1,
  ...more,
});
const begin = (more = {}) => ({
  op: 'begin',
  ...SITE,
  taskId: 1,
  task: 't',
  details: '',
  traits: 0,
  edges: [],
  ...more,
});
const END = { op: 'end', taskId: 1, lacksOutputs: false };
const CLOSE = { op: 'close', status: 'complete', reason: '', stop: false };

function message(calls: unknown, ...values: ArrayBufferView[]): Buffer {
  const json = Buffer.from(JSON.stringify(calls));
  const head = Buffer.alloc(Math.ceil((4 + json.length) / 8) * 8);
  head.writeUInt32LE(json.length);
  json.copy(head, 4);
  return Buffer.concat([head, ...values.map(({ buffer }) => Buffer.from(buffer))]);
}

async function connect(url: string, protocol = 'tensordump.1', options = {}) {
  const socket = new WebSocket(new URL('page', url.replace('http', 'ws')), protocol, options);
  onTestFinished(() => socket.terminate());
  await once(socket, 'message');
  socket.on('message', (reply) => String(reply).includes('"ending"') && socket.send(message([{ op: 'caughtUp' }])));
  const send = async (data: Buffer | string) => {
    socket.send(data);
    return JSON.parse(String((await once(socket, 'message'))[0]));
  };
  return { socket, send };
}

const statusOf = (url: string, headers = {}) =>
  new Promise((resolve) => get(url, { headers }, (response) => resolve(response.resume().statusCode)));

test('it listens on loopback, and answers only with its token and a loopback Host', async () => {
  const { url } = await listening();
  expect(url).toMatch(/^http:\/\/127\.0\.0\.1:\d+\/[0-9a-f]{32}\/tensordump\.js$/);
  const guessed = url.replace(/[0-9a-f]{32}/, '0'.repeat(32));
  const others = [
    statusOf(guessed),
    statusOf(url, { Host: 'example.test' }),
    statusOf(new URL('%2e%2e%2fpackage.json', url).href),
  ];
  expect(await Promise.all([statusOf(url), ...others])).toEqual([200, 403, 403, 404]);
  await expect(connect(guessed)).rejects.toThrow('403');
  await expect(connect(url, undefined, { headers: { Host: 'example.test' } })).rejects.toThrow('403');
  await expect(connect(url, 'tensordump.0')).rejects.toThrow('429');
});

test('it takes 64 pages at once, and no more', async () => {
  const { url, printed } = await listening();
  await Promise.all(Array.from({ length: 64 }, () => connect(url)));
  await expect(connect(url)).rejects.toThrow('429');
  await printed('a page was refused, as 64 pages are connected');
});

test('a malformed message is refused with its cause, and harms no other stream', async () => {
  const { url, dir, stop } = await listening();
  const healthy = await connect(url);
  healthy.socket.send(message([tensor({ name: 'before' })], f32(1, 2)));
  const deep = `{"scalars":{"a":${'['.repeat(5000)}${']'.repeat(5000)}}}`;
  const cases: [Buffer | string, string][] = [
    ['[]', 'it is text'],
    [Buffer.of(255, 255, 0, 0), 'shorter than its calls'],
    [message([tensor()]), "its tensors' shapes make it"],
    [message([tensor({ shape: [2 ** 40, 2 ** 40] })]), 'a tensor takes over'],
    [message([tensor({ dtype: 'real' })], f32(1, 2)), 'call 0.dtype'],
    [message([tensor({ flags: 8 })], f32(1, 2)), 'only known flags'],
    [message([tensor({ name: 'x'.repeat(5000) })], f32(1, 2)), 'at most 4096 bytes'],
    [message([begin({ details: '{"reads":7}' })]), 'call 0.details: reads'],
    [message([begin({ details: deep })]), 'less nesting'],
    [message([begin({ edges: [400] })]), 'a tensor that it has not sent'],
    [
      message([
        begin({ details: '{"session":{"runtime":{"name":"onnxruntime-web","version":null},"path":"model.onnx"}}' }),
      ]),
      'session.path',
    ],
    [message([{ op: 'compare', dtype: 'float32', shape: [2], inFloat16: false }], f32(1, 2)), 'nothing to compare'],
    [message([END]), 'task 1 is not open'],
    [message([{ op: 'release', held: 0 }]), 'no frame is held'],
  ];
  for (const [data, cause] of cases) {
    expect(await (await connect(url)).send(data)).toEqual({ op: 'refused', cause: expect.stringContaining(cause) });
  }
  expect(await healthy.send(message([tensor({ name: 'after' }), CLOSE, { op: 'flush' }], f32(3, 4)))).toEqual({
    op: 'flushed',
  });
  expect((await stop()).code).toBe(0);
  const { tensors, streams } = contents(dir);
  expect(tensors.map((found) => [found.name, ...found.read()])).toEqual([
    ['before', 1, 2],
    ['after', 3, 4],
  ]);
  expect(streams.find(({ thread }) => thread === 1).status).toBe('complete');
});

test('edges lead to the right tensors after the collector has dropped some', async () => {
  const { url, dir, stop } = await listening('--on-full', 'drop', '--buffer', '64KiB');
  const large = new Float32Array(2 ** 16);
  const calls = [
    tensor({ name: 'dropped', shape: [large.length] }),
    tensor({ name: 'kept' }),
    begin({ edges: [1 * 4, 2 * 4] }),
    END,
  ];
  await (await connect(url)).send(message([...calls, { op: 'flush' }], large, f32(1, 2)));
  await stop();
  const { events, dropped } = contents(dir);
  expect([dropped, events.find(({ kind }) => kind === 'begin').edges.map(({ source }) => source)]).toEqual([
    1,
    [null, 0],
  ]);
});

test('a task lacks outputs if the collector has dropped any of them, and not only the last', async () => {
  const { url, dir, stop } = await listening('--on-full', 'drop', '--buffer', '64KiB');
  const large = new Float32Array(2 ** 16);
  const taskOf = (taskId: number, firstLength: number) => [
    begin({ taskId }),
    tensor({ taskId, task: 't', role: 2, shape: [firstLength] }),
    tensor({ taskId, task: 't', role: 2 }),
    { ...END, taskId },
  ];
  const calls = [...taskOf(1, large.length), ...taskOf(2, 2), { op: 'flush' }];
  await (await connect(url)).send(message(calls, large, f32(1, 2), f32(1, 2), f32(1, 2)));
  await stop();
  const ends = contents(dir).events.filter(({ kind }) => kind === 'end');
  expect(ends.map(({ lacksOutputs }) => lacksOutputs)).toEqual([true, false]);
});

test.each([
  [['--exit-on-nan'], [tensor()], 1],
  [['--exit-after-step', '0'], [tensor(), { ...CLOSE, stop: true }], 0],
])('it ends by itself with %j', async (flags, calls, status) => {
  const { url, ended } = await listening(...flags);
  (await connect(url)).socket.send(message(calls, f32(1, Number.NaN)));
  expect(await ended).toMatchObject({ code: status, stderr: expect.stringContaining('NaN first seen in x[1]') });
});

test("an eager NaN ends it once the page is idle, but not while a guard's values may be on a GPU", async () => {
  const { url, dir, ended } = await listening('--exit-on-nan');
  const { socket, send } = await connect(url);
  const [idle, flush] = [{ op: 'idle' }, { op: 'flush' }];
  await send(message([tensor({ model: 'eager' }), { op: 'waiting', tensors: 1 }, idle, flush], f32(1, Number.NaN)));
  socket.send(message([{ op: 'waiting', tensors: 0 }, tensor({ name: 'later' }), idle], f32(1, 2)));
  expect((await ended).code).toBe(1);
  expect(contents(dir).tensors.map(({ name }) => name)).toEqual(['x', 'later']);
});

test('a page cannot end a listener that has no --exit-after-step', async () => {
  const { url, dir, stop } = await listening();
  const [first, second] = [await connect(url), await connect(url)];
  await first.send(message([tensor({ name: 'first' }), { ...CLOSE, stop: true }, { op: 'flush' }], f32(1, 2)));
  await second.send(message([tensor({ name: 'second' }), { op: 'flush' }], f32(3, 4)));
  await stop();
  expect(contents(dir).tensors.map(({ name }) => name)).toEqual(['first', 'second']);
});

test('whatever a page sends is refused in so many words, or leaves a dump that check can read', async () => {
  const calls = [
    tensor({ label: 'a' }),
    begin({
      details: '{"op":"Div","reads":["x"],"scalars":{"k":1},"constants":{"w":{"dtype":"int8","shape":[1]}}}',
      edges: [4, 1],
    }),
    tensor({ taskId: 1, task: 't', role: 1 }),
    tensor({ taskId: 1, task: 't', role: 2, name: 'y' }),
    { op: 'json', kind: 'source', json: '{"task":1,"file":"a.js","line":3}' },
    END,
    tensor({ held: 1 }),
    { op: 'release', held: 1 },
    { op: 'json', kind: 'disagreement', json: '{"step":0,"model":"m","outputs":["y"],"count":1,"cause":"unknown"}' },
    { op: 'remark', kind: 'skip', text: 'why', count: 1 },
    { op: 'count', count: 'watched' },
  ];
  const values = [f32(1, 2), f32(0, 1), f32(Number.NaN, Infinity), f32(1, 2)];
  const value = fc.oneof(
    fc.nat(9),
    fc.constantFrom(-1, 0.5, 2 ** 53, '', 'eager', [], [0], [2, 1], '{}', '{"op":"Where"}'),
    fc.jsonValue(),
  );
  const edit = fc.tuple(fc.nat(calls.length - 1), fc.nat(12), value);
  const flips = fc.oneof(
    { weight: 3, arbitrary: fc.constant([]) },
    fc.array(fc.tuple(fc.nat(), fc.nat(255)), { maxLength: 3 }),
  );
  const dir = scratch();
  const outcomes = { refused: 0, taken: 0 };
  const property = fc.asyncProperty(fc.array(edit, { maxLength: 2 }), flips, async (edits, flipped) => {
    const edited = structuredClone(calls);
    for (const [at, key, to] of edits)
      edited[at][Object.keys(edited[at]).at(-1 - (key % Object.keys(edited[at]).length))] = to;
    const bytes = message(edited, ...values);
    for (const [at, to] of flipped) bytes[at % bytes.length] = to;
    let page: Page | undefined;
    const placement = place({ dir }, {});
    try {
      for (const [call, given] of decodeMessage(bytes)) {
        page ??= new Page(new Stream({ level: 'watch' }, placement));
        page.apply(call, given);
      }
      outcomes.taken++;
    } catch (error) {
      expect(error.code).toBe('ERR_TENSORDUMP_FORMAT');
      outcomes.refused++;
    }
    if (!page) return;
    await page.finalize({ status: 'complete', unsynced: true });
    expect(checkDump(placement.runFolder).damaged).toBe(0);
  });
  await fc.assert(property, { seed: 18, numRuns: process.env.LONG_TESTS ? 20_000 : 400 });
  expect(Math.min(outcomes.refused, outcomes.taken)).toBeGreaterThan(50);
});

test('any two tensors can be compared, whatever their bytes', async () => {
  const { send } = await connect((await listening()).url);
  const described = fc.record({ dtype: fc.constantFrom(...DTYPE_NAMES), shape: fc.array(fc.nat(3), { maxLength: 3 }) });
  const property = fc.asyncProperty(described, fc.option(described), fc.nat(), async (expected, other, seed) => {
    const random = seeded(seed);
    const bytesOf = ({ dtype, shape }) =>
      Uint8Array.from({ length: padded(byteLengthOf(dtype, shape)) }, () => random() * 256);
    const value = other ?? expected;
    await send(message([{ op: 'expect', ...expected }], bytesOf(expected)));
    const { agreement } = await send(message([{ op: 'compare', ...value, inFloat16: seed % 2 === 0 }], bytesOf(value)));
    expect(agreement).toMatchObject(value.dtype === expected.dtype ? {} : { agrees: false, snr: '-Infinity' });
  });
  await fc.assert(property, { seed: 18, numRuns: 200 });
});
