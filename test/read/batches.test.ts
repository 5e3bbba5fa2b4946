import { readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { checkDump, openDump } from '../../lib/index.js';
import { tensorTest } from '../../lib/read/filter.js';
import { f32, recordRun } from '../support/record.js';

const TENSORS = [
  f32(1, -3),
  f32(Number.NaN),
  f32(-Infinity, 2),
  f32(),
  Int32Array.of(7),
  new Float32Array(2 ** 19).fill(5),
];

const actions = fc.array(
  fc.record({
    kind: fc.nat(5),
    which: fc.nat(TENSORS.length - 1),
    name: fc.string({ minLength: 1 }),
    times: fc.constantFrom(1, 1, 1, 400),
  }),
  { maxLength: 25 },
);

function perform(dump, list) {
  const open = [];
  for (const { kind, which, name, times } of list) {
    const tensor = TENSORS[which];
    for (let i = 0; i < (tensor.length > 2 ? 1 : times); i++) {
      if (kind === 0) dump.record(name, tensor);
      else if (kind === 1) dump.beginTask(name, { inputs: { tensor } }).end({ tensor });
      else if (kind === 2) open.push(dump.beginTask(name, { outputs: { tensor } }));
      else if (kind === 3) open.shift()?.end();
      else if (kind === 4) open.pop()?.fail(new Error(name));
      else dump.nextStep();
    }
  }
}

const failedIn = (events) => events.filter((event) => event.kind === 'end' && event.error !== null).map(({ id }) => id);

/** What the columns and the events must agree on. */
function digestOfEvents(dump) {
  const events = [...dump.events()];
  const tensors = events.filter(({ kind }) => kind === 'tensor');
  const rows = tensors.map(({ name, step, sequence, stats, finite }) =>
    [name, step, sequence, stats.min ?? Number.NaN, stats.max ?? Number.NaN, finite].join(),
  );
  return { rows, failed: failedIn(events), summary: dump.summary() };
}

function digestOfBatches(dump, batches) {
  const [rows, failed] = [[], []];
  for (const batch of batches) {
    const { steps, sequences, min, max, traits } = batch.columns;
    failed.push(...failedIn(batch.highlights.map(({ event }) => event)));
    for (let row = 0; row < batch.count; row++)
      rows.push(
        [batch.tensor(row).name, steps[row], sequences[row], min[row], max[row], (traits[row] & 3) === 0].join(),
      );
  }
  return { rows, failed, summary: dump.summary() };
}

/** By the pass, and by seeking each batch afterwards. */
function expectBatchesToAgree(dump) {
  const reader = dump.reader();
  const digest = digestOfBatches(dump, reader.batches());
  const sought = dump.streams.flatMap((stream) => reader.index(stream).map((_, at) => reader.seek(stream, at)));
  expect(digest).toEqual(digestOfEvents(dump));
  expect(digestOfBatches(dump, sought)).toEqual(digest);
  return digest;
}

test('the columns have the same tensors, failures and summary as the events', () => {
  const property = fc.property(actions, (list) => {
    const dump = openDump(recordRun((collector) => perform(collector, list), { bufferBytes: 2 ** 20 }));
    expectBatchesToAgree(dump);
    dump.close();
  });
  fc.assert(property, { seed: 3, numRuns: 30 });
});

test('so they do where the index and the segment are both damaged, and a check still reports', () => {
  const tasks = TENSORS.slice(0, 3).map((_, which) => ({ kind: 1, which, name: 'log', times: 300 }));
  const path = recordRun((collector) => perform(collector, [...tasks, { ...tasks[0], kind: 2, times: 1 }]));
  const files = readdirSync(path, { recursive: true }).filter((name) => /\.(index|segment)$/.test(name));
  const clean = files.map((name) => readFileSync(join(path, name)));
  const property = fc.property(fc.nat(400_000), fc.boolean(), (at, cut) => {
    files.forEach((name, i) => {
      writeFileSync(
        join(path, name),
        cut ? clean[i].subarray(0, at) : Buffer.from(clean[i]).fill(255, at, at + 40_000),
      );
    });
    const dump = openDump(path);
    const { rows } = expectBatchesToAgree(dump);
    expect(checkDump(dump)).toMatchObject({ ok: false, checked: rows.length });
    dump.close();
  });
  fc.assert(property, { seed: 4, numRuns: 15 });
});

test('a filtered pass gives the tensors and the summary that filtering a full one does', () => {
  const property = fc.property(actions, fc.nat(), fc.nat(4), (list, which, kind) => {
    const dump = openDump(recordRun((collector) => perform(collector, list), { bufferBytes: 2 ** 20 }));
    const all = [...dump.events()].filter((event) => event.kind === 'tensor');
    const summary = dump.summary();
    const { name, task, step } = all[which % all.length] ?? { name: 'x', task: null, step: 0 };
    const filter = [{ name }, { name: `?${name.slice(1)}*` }, { task: task ?? name }, { step }, { name, step }][kind];
    const rows = (tensors) => [...tensors].map((tensor) => `${tensor.sequence} ${tensor.size}`);
    expect(rows(dump.tensors(filter))).toEqual(rows(all.filter(tensorTest(filter))));
    expect(dump.summary()).toEqual(summary);
    dump.close();
  });
  fc.assert(property, { seed: 5, numRuns: 40 });
});

test('the batches divide the tensors among them, and each can be read again by its position', () => {
  const dump = openDump(
    recordRun((collector) => {
      for (let i = 0; i < 60_000; i++) {
        if (i === 30_000) collector.nextStep();
        collector.record(`${i}`, f32(i === 50_000 ? Number.NaN : 1));
      }
    }),
  );
  const reader = dump.reader();
  const [stream] = dump.streams;
  const namesIn = (batch) => batch.entries().map(({ event }) => Number(event.name));
  let position = 0;
  for (const batch of reader.batches())
    if (batch.columns.traits.subarray(0, batch.count).some((traits) => traits & 1)) position = batch.position;
  expect(50_000 - namesIn(reader.seek(stream, position))[0]).toSatisfy((back) => back >= 0 && back < 1500);
  const names = reader.index(stream).map((_, at) => namesIn(reader.seek(stream, at)));
  expect(names.map(([first]) => first)).toEqual(reader.index(stream).map(({ firstSequence }) => firstSequence));
  expect(names.flat()).toEqual(Array.from({ length: 60_000 }, (_, i) => i));
  dump.close();
});

test('the tensors and tasks of a batch outlast it', () => {
  const dump = openDump(
    recordRun((collector) => {
      for (let i = 0; i < 6000; i++) collector.beginTask(`open${i}`, { inputs: { [`x${i}`]: f32(i) } });
    }),
  );
  const kept = Array.from(dump.reader().batches(), (batch) => [
    batch.firstSequence,
    batch.tensor(0),
    batch.highlights[1],
  ]);
  expect(kept.length).toBeGreaterThan(3);
  for (const [first, tensor, { event }] of kept) {
    expect([tensor.name, tensor.stats.max, [...tensor.read()]]).toEqual([`x${first}`, first, [first]]);
    expect(event.name).toBe(`open${event.id - 1}`);
  }
  dump.close();
});

test.each(['index', 'segments'])('a tensor whose pieces lie in several reads of the %s is one row', (from) => {
  const large = new Float32Array(2 ** 20).map((_, i) => i);
  const path = recordRun(
    (collector) => {
      for (let i = 0; i < 5; i++) collector.record(`large${i}`, large.fill(-i, 0, 1));
    },
    { bufferBytes: 2 ** 20, keepLastBytes: 2 ** 25 },
  );
  const indexes = readdirSync(path, { recursive: true }).filter((name) => name.endsWith('.index'));
  expect(indexes.length).toBeGreaterThan(2);
  if (from === 'segments') for (const name of indexes) rmSync(join(path, name));
  const dump = openDump(path);
  expect(expectBatchesToAgree(dump).rows).toEqual([0, 1, 2, 3, 4].map((i) => `large${i},0,${i},${-i},1048575,true`));
  dump.close();
});
