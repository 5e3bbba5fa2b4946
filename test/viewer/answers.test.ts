import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { npy, safetensors, saved } from '../support/files.js';
import { f32, recordRun } from '../support/record.js';
import { job, logRun, numbers, snapshot } from './viewing.js';

const ofTensor = (tensor) => recordRun((dump) => dump.record('t', tensor));
const places = (links) => links.map(({ label, row }) => [label, row?.at]);

test('starts on the first NaN, and names the tensor that holds it', () => {
  const { statements, tensors, steps } = snapshot(logRun()).overview;
  expect({ tensors, steps }).toEqual({ tensors: 12, steps: { first: 0, last: 2 } });
  expect(statements[0]).toEqual({
    severity: 'error',
    text: 'NaN born in log (Log) at step 2, in logged[0, 2]: log of a negative number',
    refs: [{ at: 10, name: 'logged', step: 2, id: expect.stringMatching(/:10$/) }],
  });
});

test('lists a suspect, with the tensor where it begins and the one where it shows', () => {
  const hidden = f32(0, 0);
  const run = recordRun((dump) => {
    dump.beginTask('relu', { inputs: { x: f32(-1, -2) } }).end({ hidden });
    dump.beginTask('double', { inputs: { hidden } }).end({ y: f32(0, 0) });
  });
  expect(snapshot(run).overview.statements[1]).toMatchObject({
    severity: 'warning',
    text: 'Suspect: y is all zeros at step 0. It begins in relu',
    refs: [{ at: 1 }, { at: 3 }],
  });
});

test('links the names that a task reads to the tensors of its own step', () => {
  const { task, inputs, consumers } = snapshot(logRun()).tensor({ at: 6 }).links;
  expect(task.label).toBe('log (Log)');
  expect(places(inputs)).toEqual([['shifted', 5]]);
  expect(places(consumers)).toEqual([['sum (ReduceSum)', 7]]);
});

test("links a task's own copy of an input to the tensor that it is a copy of, and to no other", () => {
  const run = snapshot(
    recordRun((dump) => {
      dump.beginTask('make').end({ made: f32(1, 2, 6), alike: f32(1, 3, 6) });
      dump.beginTask('use', { inputs: { x: f32(1, 2, 6), w: f32(7) }, reads: ['bias'] }).end({ y: f32(9) });
      dump.beginTask('reuse', { inputs: { x: f32(1, 2, 6) } }).fail(new Error('no room'));
    }),
  );
  expect(run.tensor({ at: 4 }).links.inputs.map(({ label, row, source }) => [label, row?.at, source?.name])).toEqual([
    ['bias', undefined, undefined],
    ['x', 2, 'made'],
    ['w', 3, undefined],
  ]);
  expect(places(run.tensor({ at: 0 }).links.consumers)).toEqual([
    ['use', 4],
    ['reuse', 5],
  ]);
  expect(run.tensor({ at: 1 }).links.consumers).toEqual([]);
  expect(run.tensor({ at: 5 }).links.task.ending).toBe('failed: no room');
});

test('links large tensors too, however they were cut into pieces', () => {
  const run = snapshot(
    recordRun((dump) => {
      const layer = (n: number) => Float32Array.from({ length: 150_001 }, (_, i) => Math.sin(i) * n + n);
      for (let n = 1; n <= 12; n++) dump.beginTask(`layer${n}`, { inputs: { x: layer(n) } }).end({ y: layer(n + 1) });
    }),
  );
  const outputs = Array.from({ length: 11 }, (_, i) => 2 * i + 1);
  expect(outputs.map((at) => run.tensor({ at: at + 2 }).links.inputs[0].source?.at)).toEqual(outputs);
});

test('finds every tensor of a long run by its place, and hides no NaN, Inf or spike in the chart', () => {
  const special = { 12345: Number.NaN, 30001: -Infinity, 45678: 1e30 };
  const inPieces = new Float32Array(2 ** 20);
  const run = snapshot(
    recordRun((dump) => {
      for (let at = 0; at < 50_000; at++) {
        inPieces[0] = at;
        dump.record(`t${at % 100}`, at % 5000 === 4000 ? inPieces : f32(at, special[at] ?? 0));
        if (at % 100 === 99) dump.nextStep();
      }
    }),
  );
  const all = Array.from({ length: 50_000 }, (_, at) => at).filter((at) => at % 7 === 0 && !special[at]);
  expect(run.rowsAt(all.toReversed()).map(({ stats }) => stats.max)).toEqual(all.toReversed());

  const { buckets } = run.overview.chart;
  expect(buckets.length).toBeLessThanOrEqual(1024);
  const picks = (test) => buckets.filter(test).map(({ pick }) => pick.at);
  expect([picks(({ nan }) => nan), picks(({ inf }) => inf), picks(({ max }) => max > 1e29)]).toEqual([
    [12345],
    [30001],
    [45678],
  ]);
  expect(run.chart({ from: 12344, to: 12347 }).buckets.map(({ nan, pick }) => [pick.name, nan])).toEqual([
    ['t44', 0],
    ['t45', 1],
    ['t46', 0],
  ]);

  const history = run.history({ at: 0, name: 't45', step: 400 });
  expect(history).toMatchObject({ count: 500, previous: 39945, next: 40145 });
  expect(history.buckets.filter(({ nan }) => nan).map(({ pick }) => pick.step)).toEqual([123]);
});

test('follows the second tensor of a name in each step, or every one where there is a single step', () => {
  const maxima = (stepEvery: number) => {
    const program = (dump) => {
      for (let i = 0; i < 6; i++) {
        dump.record('t', f32(i));
        if ((i + 1) % stepEvery === 0) dump.nextStep();
      }
    };
    return snapshot(recordRun(program))
      .history({ at: 3 })
      .buckets.map(({ max }) => max);
  };
  expect([maxima(2), maxima(6)]).toEqual([
    [1, 3, 5],
    [0, 1, 2, 3, 4, 5],
  ]);
});

test('pages through any search and order as a plain stable sort would', () => {
  const made = Array.from({ length: 450 }, (_, at) => ({
    at,
    name: `Layer${(at * 7) % 23}`,
    value: at % 41 === 0 ? Number.NaN : ((at * 13) % 5) - 2,
  }));
  const run = snapshot(recordRun((dump) => made.map(({ name, value }) => dump.record(name, f32(value)))));
  const keys = { at: 'at', name: 'name', max: 'value', mean: 'value' };
  const searches = { '': /./, YER1: /yer1/, 'l*2': /2$/, none: /^$/ };
  const choose = (table) => fc.constantFrom(...Object.keys(table));
  fc.assert(
    fc.property(choose(keys), fc.boolean(), choose(searches), fc.boolean(), (sort, descending, search, faults) => {
      const key = (row) => row[keys[sort]];
      const order = (a, b) =>
        Number(Number.isNaN(key(a))) - Number(Number.isNaN(key(b))) ||
        (Number(key(a) > key(b)) - Number(key(a) < key(b))) * (descending ? -1 : 1);
      const wanted = made
        .filter(({ name, value }) => searches[search].test(name) && (!faults || Number.isNaN(value)))
        .sort(order)
        .map(({ at }) => at);
      const listing = { sort, descending, search, only: faults ? 'faults' : undefined };
      const pages = Array.from({ length: Math.ceil(wanted.length / 100) || 1 }, (_, page) =>
        run.rows({ ...listing, page }),
      );
      expect(pages.flatMap(({ rows }) => rows.map(({ at }) => at))).toEqual(wanted);
      expect(run.rows({ ...listing, around: wanted.at(-1) }).page).toBe(pages.length - 1);
    }),
    { seed: 1, numRuns: 60 },
  );
});

test('gives any 2-D slice exactly, and starts on the plane with the NaN', () => {
  const data = Float32Array.from({ length: 24 }, (_, i) => (i === 17 ? Number.NaN : i));
  const run = snapshot(ofTensor({ data, shape: [2, 3, 4] }));
  expect(numbers(run.plane({ at: 0 }).a)).toEqual([...data.subarray(12)]);
  const plane = run.plane({ at: 0, slice: ':,2,::-2' });
  expect([plane.rows, plane.columns, numbers(plane.a)]).toEqual([2, 2, [11, 9, 23, 21]]);
  expect(() => run.plane({ at: 0, slice: '...' })).toThrow('at most two ranges');
});

test.each([
  [[1000, 1000], false],
  [[2100, 2100], true],
  [[5_000_000], true],
])('sends %j as a bounded grid that still shows its NaN, and counts all of it', async (shape, isSampled) => {
  const data = new Float32Array(shape.reduce((a, b) => a * b)).fill(1);
  data[777_777] = Number.NaN;
  data[data.length - 1] = 5;
  const run = snapshot(ofTensor({ data, shape }));
  const plane = run.plane({ at: 0 });
  const cells = numbers(plane.a);
  expect(cells.length).toBeLessThanOrEqual(256 * 256);
  expect([cells.filter(Number.isNaN).length, cells.includes(5), plane.isSampled]).toEqual([1, !isSampled, isSampled]);
  const { counts } = (await run.histogram({ at: 0 })).a;
  expect([counts[0], counts.at(-1)]).toEqual([data.length - 2, 1]);
});

test('compares two runs, starting on the first divergence, with both sides and their difference', () => {
  const run = snapshot(logRun({}, 0.25), logRun());
  expect(run.overview.statements[0]).toMatchObject({
    text: expect.stringMatching(/^First divergence: shifted.* at step 1$/),
    caveats: ['A is B plus 0.25', '6 of 6 values differ, in float32 [2, 3]'],
    refs: [{ at: 5 }],
  });
  expect(run.overview.chart.buckets.map(({ differing }) => differing).join('')).toBe('000001110000');
  expect(run.rows({ only: 'differing' }).rows.map(({ at }) => at)).toEqual([5, 6, 7]);
  const { b, difference } = run.plane({ at: 5 });
  expect([numbers(b), numbers(difference)]).toEqual([[3, 2, 0.5, 4, 1, 5], Array(6).fill(0.25)]);
  expect(numbers(run.plane({ at: 10 }).difference)).toEqual(Array(6).fill(0));
});

test('keeps the last digit of a 64-bit integer, and shows no difference between shapes', () => {
  const [a, b] = [1n, 0n].map((last) => ofTensor(BigInt64Array.of(2n ** 60n + last, 3n)));
  const plane = snapshot(a, b).plane({ at: 0 });
  expect([plane.a.exact, numbers(plane.difference)]).toEqual([
    ['1152921504606846977', 3],
    [1, 0],
  ]);
  const unlike = snapshot(a, ofTensor({ data: BigInt64Array.of(1n, 2n), shape: [2, 1] }));
  expect(unlike.overview.statements[0].caveats).toEqual(['the shapes differ: [2] in A, [2, 1] in B']);
  expect(unlike.plane({ at: 0 })).toMatchObject({ b: null, difference: null });
});

test('gives the distance between complex numbers of one magnitude, anywhere in a large slice', () => {
  const [a, b] = [1, -1].map((sign) => {
    const data = new Float32Array(2 * 300 * 300).fill(3);
    data[data.length - 1] *= sign;
    return ofTensor({ data, dtype: 'complex64', shape: [300, 300] });
  });
  const distances = numbers(snapshot(a, b).plane({ at: 0 }).difference);
  expect([distances.filter(Boolean), distances.at(-1)]).toEqual([[6], 6]);
});

test('lists a job rank by rank, and pairs each tensor with that of its own rank', () => {
  const losses = (odd: number, ranks: number[]) =>
    job(ranks, 3, (dump, rank, step) =>
      dump.record('loss', f32(10 * rank + step + (rank === 1 && step === 1 ? odd : 0))),
    );
  const run = snapshot(losses(0.5, [0, 1]), losses(0, [1, 0]));
  expect(run.rows({}).rows.map(({ at, stats }) => [stats.max, run.tensor({ at }).partner.stats.max])).toEqual([
    [0, 0],
    [1, 1],
    [2, 2],
    [10, 10],
    [11.5, 11],
    [12, 12],
  ]);
  expect(run.overview.statements[0].refs).toMatchObject([{ at: 4, name: 'loss', step: 1 }]);
});

test('opens a run that has lost its start, on the NaN that outlived it', () => {
  const program = (dump) => {
    for (let i = 0; i < 3000; i++) dump.record(`t${i}`, new Float32Array(2048).fill(i === 3 ? Number.NaN : i));
  };
  const run = snapshot(recordRun(program, { keepLastBytes: 2 ** 23 }));
  const { statements, tensors } = run.overview;
  expect(tensors).toBeLessThan(2000);
  expect(statements[0].refs).toMatchObject([{ at: 0, name: 't3', step: 0 }]);
  const kept = Array.from({ length: tensors - 1 }, (_, i) => i + 1);
  expect(run.rowsAt(kept).map(({ name }) => name)).toEqual(kept.map((at) => `t${3000 - tensors + at}`));
});

test('opens a file of tensors, a run of statistics and an empty run', () => {
  const file = snapshot(saved('logits.npy', npy('<f4', [2, 2], f32(1, 2, Number.NaN, 4))));
  expect(file.overview.statements[0].refs).toEqual([{ at: 0, name: 'logits', step: null }]);
  expect(numbers(file.plane({ at: 0, slice: '1' }).a)).toEqual([Number.NaN, 4]);

  const statistics = snapshot(logRun({ level: 'stats' }));
  expect(statistics.history({ at: 1 }).buckets.map(({ min }) => min)).toEqual([1.5, 0.5, -0.5]);
  expect(() => statistics.plane({ at: 1 })).toThrow('only the statistics of "shifted" were kept');
  expect(snapshot(recordRun(() => {})).overview).toMatchObject({ tensors: 0, statements: [{ severity: 'error' }] });
});

test('never draws values that fail their checksum', () => {
  const values = f32(1234.5, 6789.25);
  const path = ofTensor(values);
  const segment = join(
    path,
    readdirSync(path, { recursive: true }).find((name) => name.endsWith('.segment')),
  );
  const bytes = readFileSync(segment);
  bytes[bytes.indexOf(Buffer.from(values.buffer))] ^= 1;
  writeFileSync(segment, bytes);
  expect(() => snapshot(path).plane({ at: 0 })).toThrow('are damaged');
});

test('links an input to its true producer, though another tensor has the same statistics, and marks a guess as one', () => {
  const run = snapshot(
    recordRun((dump) => {
      const first = f32(1, 2, 3);
      dump.beginTask('make').end({ first });
      dump.beginTask('mirror').end({ second: f32(3, 2, 1) });
      dump.beginTask('use', { inputs: { x: first } }).end({ y: f32(4) });
      dump.beginTask('guess', { inputs: { x: f32(2, 1, 3) } }).end({ z: f32(5) });
    }),
  );
  const sourceOf = (at: number) => run.tensor({ at }).links.inputs.map((link) => [link.source.name, link.inferred]);
  expect([sourceOf(3), sourceOf(5)]).toEqual([[['first', false]], [['second', true]]]);
  expect(run.tensor({ at: 1 }).links.consumers).toMatchObject([{ label: 'guess', inferred: true }]);
  expect([3, 5].map((at) => run.tensor({ at }).flow.edges.map(({ inferred }) => inferred))).toEqual([[false], [true]]);
});

test('shows A, B and their difference at one element of each pooled cell, and says which', () => {
  const [a, b] = [0, 1].map((seed) => Float32Array.from({ length: 600 * 700 }, (_, i) => Math.sin(i * (1 + seed / 7))));
  a[5 * 700 + 5] = b[5 * 700 + 5] = Number.NaN;
  const [inA, inB] = [a, b].map((data) => ofTensor({ data, shape: [600, 700] }));
  const plane = snapshot(inA, inB).plane({ at: 0 });
  const [down, across] = plane.block;
  const indexes = numbers(plane.picks).map((pick, cell) => {
    const [row, column] = [Math.floor(cell / plane.columns) * down, (cell % plane.columns) * across];
    return (row + Math.floor(pick / across)) * 700 + column + (pick % across);
  });
  const differences = indexes.map((i) => a[i] - b[i] || 0);
  expect([numbers(plane.a), numbers(plane.b), numbers(plane.difference)].map(String)).toEqual(
    [indexes.map((i) => a[i]), indexes.map((i) => b[i]), differences].map(String),
  );
  expect(indexes).toContain(5 * 700 + 5);
  const firstBlock = [0, 700, 1400].flatMap((row) =>
    [0, 1, 2].map((column) => Math.abs(a[row + column] - b[row + column])),
  );
  expect([down, across, Math.abs(differences[0])]).toEqual([3, 3, Math.max(...firstBlock)]);
});

test('opens a pair on its worst difference, and not on a NaN that both have', () => {
  const [a, b] = [9, 1].map((last) => {
    const data = new Float32Array(5 * 4 * 4).fill(1);
    [data[0], data[79]] = [Number.NaN, last];
    return ofTensor({ data, shape: [5, 4, 4] });
  });
  const plane = snapshot(a, b).plane({ at: 0 });
  expect(plane.focus).toEqual({ position: [4, 3, 3], reason: 'the worst difference', cell: { row: 3, column: 3 } });
  expect(numbers(plane.difference).at(-1)).toBe(8);
  expect(snapshot(a, b).plane({ at: 0, slice: '0' }).focus.cell).toBeNull();
});

test("opens the input of a NaN on the NaN's channel", () => {
  const x = { data: new Float32Array(48).fill(1).fill(-1, 37, 38), shape: [3, 4, 4] };
  const run = snapshot(
    recordRun((dump) => {
      dump.beginTask('make').end({ x });
      dump.beginTask('log', { inputs: { x } }).end({ y: { ...x, data: x.data.map(Math.log) } });
    }),
  );
  for (const at of [0, 1])
    expect(run.plane({ at }).focus).toMatchObject({ position: [2, 1, 1], reason: 'where y has its first NaN' });
});

test('lists, searches and filters the tensors of a reference file under their own names', () => {
  const header = (names: string[]) =>
    Object.fromEntries(names.map((name, i) => [name, { dtype: 'F32', shape: [1], data_offsets: [4 * i, 4 * i + 4] }]));
  const spare = Array.from({ length: 7 }, (_, i) => `spare${i}`);
  const reference = saved('b.safetensors', safetensors(header(['theirs', ...spare]), f32(1, 2, 3, 4, 5, 6, 7, 8)));
  const own = recordRun((dump) => ['ours', 'extra'].map((name) => dump.record(name, f32(1))));
  const run = snapshot(own, reference, { names: { ours: 'theirs' } });
  const names = (listing) => run.rows(listing).rows.map(({ name, side = 'a' }) => `${side} ${name}`);
  expect(run.rows({ search: 'THEIR' }).rows).toMatchObject([{ name: 'ours', partnerName: 'theirs' }]);
  expect(names({ only: 'compared' })).toEqual(['a ours']);
  expect(names({ only: 'unpaired' })).toEqual(['a extra', ...spare.map((name) => `b ${name}`)]);
  expect(numbers(run.plane(run.rows({ search: 'spare6' }).rows[0]).a)).toEqual([8]);
});

test('filters by rank, and sets one rank against another', () => {
  const dir = job([0, 1, 2], 2, (dump, rank, step) => dump.record('loss', f32(step === 1 ? rank : 7)));
  expect(snapshot(dir).rows({ rank: 1 }).rows).toMatchObject([{ at: 2 }, { at: 3 }]);
  const run = snapshot(dir, dir, { rankA: 2, rankB: 0 });
  expect([run.overview.a.title, run.overview.b.title]).toEqual(['job, rank 2', 'job, rank 0']);
  expect(run.rows({}).rows.map(({ match, unpaired }) => unpaired ?? match?.equal)).toEqual([...Array(4), true, false]);
  expect(run.tensor({ at: 5 }).partner).toMatchObject({ rank: 0, step: 1 });
});

test('tells two files of one name apart by their folders', () => {
  const [a, b] = [1, 2].map((value) => saved('out.npy', npy('<f4', [1], f32(value))));
  const { overview } = snapshot(a, b);
  expect([overview.a.title, overview.b.title]).toEqual([a, b].map((path) => path.split('/').slice(-2).join('/')));
});
