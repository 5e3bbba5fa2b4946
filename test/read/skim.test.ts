import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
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

/** What both kinds of pass must agree on. */
function digest(dump, events) {
  const [rows, failed] = [[], []];
  for (const event of events) {
    if (event.kind === 'end' && event.error !== null) failed.push(event.id);
    if (event.kind === 'tensor') rows.push([event.name, event.step, event.series, event.maxAbs, event.finite].join());
    for (let row = 0; event.kind === 'stretch' && row < event.count; row++) {
      const { steps, series, maxAbs, traits } = event;
      rows.push([event.tensor(row).name, steps[row], series[row], maxAbs[row], (traits[row] & 3) === 0].join());
    }
  }
  return { rows, failed, summary: dump.summary() };
}

test('a skim sees the same tensors, failures and summary as a full pass', () => {
  const property = fc.property(actions, (list) => {
    const dump = openDump(recordRun((collector) => perform(collector, list), { bufferBytes: 2 ** 20 }));
    expect(digest(dump, dump.skim().events)).toEqual(digest(dump, dump.events()));
    dump.close();
  });
  fc.assert(property, { seed: 3, numRuns: 30 });
});

test('so it does where the index and the segment are both damaged, and a check still reports', () => {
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
    const skimmed = digest(dump, dump.skim().events);
    expect(skimmed).toEqual(digest(dump, dump.events()));
    expect(checkDump(dump)).toMatchObject({ ok: false, checked: skimmed.rows.length });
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

test('reading again starts near the place, and the places divide the tensors among them', () => {
  const dump = openDump(
    recordRun((collector) => {
      for (let i = 0; i < 60_000; i++) {
        if (i === 30_000) collector.nextStep();
        collector.record(`${i}`, f32(i === 50_000 ? Number.NaN : 1));
      }
    }),
  );
  const skim = dump.skim();
  let place = 0;
  for (const event of skim.events) if (event.kind === 'tensor' && !event.finite) place = skim.place(event.stream);
  const firstOf = ([first]) => Number(first.name);
  expect(50_000 - firstOf(skim.reread(dump.streams[0], place))).toSatisfy((back) => back >= 0 && back < 500);
  const blocks = skim.tensorsBefore(dump.streams[0]).map((_, at) => [...skim.reread(dump.streams[0], at, at + 1)]);
  expect(blocks.map(firstOf)).toEqual(skim.tensorsBefore(dump.streams[0]));
  expect(blocks.flat().map(({ name }) => Number(name))).toEqual(Array.from({ length: 60_000 }, (_, i) => i));
  dump.close();
});
