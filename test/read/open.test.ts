import { cpSync, mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { basename, join } from 'node:path';
import { expect, test } from 'vitest';
import { writeSafetensors } from '../../lib/export/safetensors.js';
import { openDump, TensorDumpCollector } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { CLI, start } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const named = (name: string) => (dump) => dump.record(name, f32(1));

test('a folder of runs opens as the one that began last, whatever its name', () => {
  const dir = scratch();
  const paths = ['b', 'c', 'a'].map((runId) => {
    for (const now = Date.now(); Date.now() === now; );
    return recordRun(named(runId), { dir, runId });
  });
  expect(openDump(dir).path).toBe(paths[2]);
  expect(contents(paths[0]).tensors).toMatchObject([{ name: 'b' }]);
});

test('a project folder opens as its newest run, and a folder of tensor files as those files', () => {
  const project = scratch();
  recordRun(named('recorded'), { dir: join(project, 'tensor-dumps') });
  mkdirSync(join(project, 'data'));
  const save = (folder: string) => writeSafetensors(join(folder, 'a.safetensors'), []);
  save(join(project, 'data'));
  expect(openDump(project).kind).toBe('run');
  save(project);
  expect(openDump(project).kind).toBe('file');
});

test.each([
  ['written to one folder', (_rank, name) => name],
  ['copied side by side', (rank) => `machine-${rank}`],
  ['copied with their parents', (rank, name) => join(`machine-${rank}`, 'tensor-dumps', name)],
])('ranks that share a run id are one run when %s', (_how, placeOf) => {
  const gathered = scratch();
  for (const rank of [2, 0, 1]) {
    const run = recordRun(named(`from ${rank}`), { runId: 'job', rank });
    cpSync(run, join(gathered, placeOf(rank, basename(run))), { recursive: true });
  }
  const { streams, tensors, recorded } = contents(gathered);
  expect(streams.map(({ rank }) => rank)).toEqual([0, 1, 2]);
  expect([recorded, ...tensors.map(({ rank }) => rank)]).toEqual([3, 2, 0, 1]);
});

test('streams are merged in the order recorded, and the worst ending is that of the run', async () => {
  const options = { dir: scratch(), runId: 'job', bufferBytes: 1 };
  const dumps = [0, 1, 2].map(() => new TensorDumpCollector(options));
  const order = [2, 0, 0, 1, 2, 1, 0];
  for (const [i, which] of order.entries()) {
    dumps[which].record(`${i}`, f32(1));
    await dumps[which].flush();
  }
  dumps[0].finalizeSync();
  dumps[1].finalizeSync({ status: 'aborted', reason: 'why' });
  expect(contents(options.dir).status).toBe('running');
  dumps[2].finalizeSync();
  expect(contents(options.dir)).toMatchObject({
    status: 'aborted',
    reason: 'why',
    tensors: order.map((_, i) => ({ name: `${i}` })),
  });
});

test('tensors takes the filters of ls', () => {
  const dump = openDump(
    recordRun((collector) => {
      for (; collector.step < 2; collector.nextStep())
        collector.beginTask('enc/mm', { inputs: { a: f32(1) } }).end({ b: f32(1) });
    }),
  );
  const found = (filter) => [...dump.tensors(filter)].map(({ name, step }) => `${name}${step}`).join(' ');
  expect([{ name: 'a' }, { step: 1 }, { role: 'output', task: 'enc*' }, { task: 'dec*' }].map(found)).toEqual([
    'a0 a1',
    'a1 b1',
    'b0 b1',
    '',
  ]);
  dump.close();
});

test.runIf(process.platform === 'linux')('close leaves no descriptor, though a tensor is read after it', () => {
  const run = recordRun(named('t'));
  const before = readdirSync('/proc/self/fd').length;
  expect(contents(run).tensors[0].read()).toEqual(f32(1));
  expect(readdirSync('/proc/self/fd')).toHaveLength(before);
});

test('a path that is not a dump gets a coded error', () => {
  const folder = scratch();
  mkdirSync(join(folder, 'sub'));
  writeFileSync(join(folder, 'sub', 'state'), 'of the union');
  expect(() => openDump(join(folder, 'none'))).toThrow(expect.objectContaining({ code: 'ERR_TENSORDUMP_NOT_FOUND' }));
  for (const path of [folder, join(folder, 'sub', 'state')]) {
    expect(() => openDump(path)).toThrow(expect.objectContaining({ code: 'ERR_TENSORDUMP_NOT_A_DUMP' }));
  }
});

test.each([64, 256])('more streams than ulimit -n %i allows files are read and compared', async (limit) => {
  const dir = scratch();
  for (let i = 0; i < limit + 20; i++) {
    const collector = new TensorDumpCollector({ dir, runId: 'many', bufferBytes: 1 });
    collector.record(`t${i}`, Float32Array.of(i));
    collector.finalizeSync({ status: 'complete', unsynced: true });
  }
  const copy = scratch();
  cpSync(dir, copy, { recursive: true });
  const script = `ulimit -n ${limit}; "$1" "$2" check --verify "$3" && "$1" "$2" diff "$3" "$4"`;
  expect(await start('sh', ['-c', script, 'sh', process.execPath, CLI, dir, copy]).ended).toMatchObject({
    code: 0,
    stdout: expect.stringContaining(`${limit + 20} pairs`),
  });
});
