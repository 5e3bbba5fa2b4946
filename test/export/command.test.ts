import { existsSync, mkdirSync, readdirSync, readFileSync, truncateSync, watch, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { zipSync } from 'fflate';
import { expect, onTestFinished, test } from 'vitest';
import { exportDump, openDump } from '../../lib/index.js';
import { npy, saved, tensorsOf } from '../support/files.js';
import { CLI, cli, start } from '../support/process.js';
import { recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const OUTS = { npy: 'out', npz: 'out.npz', safetensors: 'out.safetensors', csv: 'out.csv', parquet: 'out' };

const twoSteps = (options = {}) =>
  recordRun((dump) => {
    for (let step = 0; step < 2; step++, dump.nextStep()) {
      dump.record('a', Float32Array.of(step));
      dump.record('b', Float32Array.of(10 + step), { mark: true });
    }
  }, options);

const valuesIn = (path) => tensorsOf(path).map((tensor) => tensor.read()[0]);
const failure = (kind, text) => ({ code: `ERR_TENSORDUMP_${kind}`, message: expect.stringContaining(text) });

test('the command takes the filters of ls and the format from the extension', async () => {
  const out = join(scratch(), 'new', 'folder', 'x.npz');
  const end = await cli(['export', twoSteps(), '--out', out, '--name', 'b', '--step', '1']);
  expect(end).toMatchObject({ code: 0, stdout: `1 tensor exported to ${out}\n`, stderr: '' });
  expect(valuesIn(out)).toEqual([11]);
});

test('tensors without stored values are counted and named', async () => {
  const out = join(scratch(), 'x.safetensors');
  const end = await cli(['export', twoSteps({ level: 'stats' }), '--out', out, '--json']);
  expect(JSON.parse(end.stdout)).toMatchObject({ exported: 2, notStored: 2, notStoredNames: ['a'] });
  expect(end).toMatchObject({ code: 0, stderr: expect.stringMatching(/left out 2 tensors .* such as a\n/) });
  expect(valuesIn(out)).toEqual([10, 11]);
});

test('tensors that damage has taken are not left out in silence', async () => {
  const run = recordRun((dump) => ['a', 'b'].map((name, i) => dump.record(name, new Int32Array(9999).fill(i))));
  const segment = readdirSync(run, { recursive: true }).find((file) => file.endsWith('.segment'));
  truncateSync(join(run, segment), 50_000);
  const end = await cli(['export', run, '--out', join(scratch(), 'x.npz')]);
  expect(end).toMatchObject({ code: 0, stdout: expect.stringMatching(/^1 tensor/) });
  expect(end.stderr).toContain('the dump is damaged');
});

test('a wrong call, or nothing to export, is an error that leaves nothing', async () => {
  const folder = scratch();
  const run = twoSteps({ level: 'stats' });
  const refused = (options) => expect(exportDump(run, { ...options, out: join(folder, 'new', options.out) })).rejects;
  await refused({ out: 'x' }).toMatchObject(failure('OPTION', 'one of npy, npz'));
  await refused({ out: 'x.npz', format: 'csv' }).toMatchObject(failure('OPTION', 'named as npz'));
  await refused({ out: 'x.npz', name: 'c' }).toMatchObject(failure('NOT_FOUND', 'tensordump ls'));
  await refused({ out: 'x', format: 'npy', name: 'a' }).toMatchObject(failure('NOT_STORED', 'csv'));
  await refused({ out: 'x.npy' }).toMatchObject(failure('ARGUMENT', 'one tensor'));
  expect(readdirSync(folder)).toEqual([]);
  expect((await cli(['export', run, '--format', 'npz'])).code).toBe(2);
});

test.for(Object.entries(OUTS))('%s replaces an earlier export only with force', async ([format, name]) => {
  const [run, out] = [twoSteps(), join(scratch(), name)];
  await exportDump(run, { format, out });
  await expect(exportDump(run, { format, out, step: 1 })).rejects.toMatchObject(failure('EXISTS', '--force'));
  const hasValues = format !== 'csv' && format !== 'parquet';
  if (hasValues) expect(valuesIn(out)).toEqual([0, 10, 1, 11]);
  expect(await exportDump(run, { format, out, step: 1, force: true })).toMatchObject({ exported: 2 });
  if (hasValues) expect(valuesIn(out)).toEqual([1, 11]);
});

test("force spares a folder's other files, whatever its manifest says, and never replaces a folder", async () => {
  const folder = scratch();
  const out = join(folder, 'out');
  mkdirSync(join(out, 'x.npz'), { recursive: true });
  for (const file of ['above.npy', 'out/mine.npy', 'out/notes.txt']) writeFileSync(join(folder, file), 'mine');
  const claims = ['../above.npy', 'notes.txt'].map((key) => ({ key, dtype: 'int8' }));
  writeFileSync(join(out, 'tensordump.json'), JSON.stringify(claims));
  const run = twoSteps();
  await exportDump(run, { format: 'npy', out, step: 0, force: true });
  expect(readdirSync(out).sort()).toEqual(['a.npy', 'b.npy', 'mine.npy', 'notes.txt', 'tensordump.json', 'x.npz']);
  expect(existsSync(join(folder, 'above.npy'))).toBe(true);
  const ontoFolder = exportDump(run, { out: join(out, 'x.npz'), force: true });
  await expect(ontoFolder).rejects.toMatchObject(failure('EXISTS', 'not a plain file'));
});

test.for(Object.entries(OUTS))(
  'an error half way through %s leaves the earlier export alone',
  async ([format, name]) => {
    const array = npy('|u1', [4], Uint8Array.of(1, 2, 3, 4));
    const archive = Buffer.from(zipSync({ 'a.npy': array, 'b.npy': array }, { level: 0 }));
    const source = saved('in.npz', archive);
    const folder = scratch();
    const out = join(folder, name);
    const listing = () => readdirSync(folder, { recursive: true, withFileTypes: true }).map((entry) => entry.name);
    await exportDump(source, { format, out, name: 'b' });
    const before = listing();

    archive[archive.lastIndexOf(array) + array.length - 1]++;
    writeFileSync(source, archive);
    for (const path of [out, join(folder, 'new', name)])
      await expect(exportDump(source, { format, out: path, force: true })).rejects.toThrow(/checksum/);
    expect(listing()).toEqual(before);
    if (format !== 'csv' && format !== 'parquet') expect(tensorsOf(out)).toMatchObject([{ name: 'b' }]);
  },
);

/** A dump whose second pass gives other tensors than its first, as a running one may. */
function changing(change) {
  const dump = openDump(twoSteps());
  onTestFinished(() => dump.close());
  const passes = [[...dump.tensors()]];
  passes.push(change(passes[0]));
  return {
    path: dump.path,
    streams: dump.streams,
    events: () => dump.events(),
    tensors: () => passes.shift().values(),
  };
}

test('safetensors holds what a dump had at first if it gains tensors, and is refused if it loses some', async () => {
  const out = join(scratch(), 'x.safetensors');
  await exportDump(
    changing((all) => [all[3], all[0], all[2], ...all.slice(1), all[0]]),
    { out },
  );
  expect(valuesIn(out)).toEqual([0, 10, 1, 11]);
  const shrinking = changing((all) => all.slice(1));
  await expect(exportDump(shrinking, { out, force: true })).rejects.toMatchObject(failure('DAMAGED', 'lost tensors'));
});

test.skipIf(process.platform === 'win32')('Ctrl-C ends the command by that signal, and leaves nothing', async () => {
  const header = npy('|u1', [2 ** 34]);
  const source = saved('sparse.npy', header);
  truncateSync(source, header.length + 2 ** 34);
  const folder = scratch();
  const { child, ended } = start(process.execPath, [CLI, 'export', source, '--out', join(folder, 'x.npz')]);
  const watcher = watch(folder).once('change', () => child.kill('SIGINT'));
  onTestFinished(() => watcher.close());
  expect(await ended).toMatchObject({ signal: 'SIGINT', stdout: '', stderr: '' });
  expect(readdirSync(folder)).toEqual([]);
});

test('csv has a row of statistics for each tensor, and no name is a formula', async () => {
  const run = recordRun(
    (dump) => {
      dump.record('=1+1', { data: Float32Array.of(-3, Number.NaN, -1, Infinity), shape: [2, 2] });
      dump.record('层,"1"\n', new Int8Array(0));
    },
    { runId: 'job', rank: 2, level: 'stats' },
  );
  const out = join(scratch(), 'x.csv');
  await exportDump(run, { out });
  expect(readFileSync(out, 'utf8').replace(/^job,[^,]+,2,[^,]+,/gm, '…')).toBe(
    '\ufeffrun,host,rank,stream,seq,step,place,model,task,name,role,dtype,shape,size,stored,partial,' +
      'nan,posInf,negInf,zeros,min,max,mean,std,firstNaN,firstInf,label\n' +
      `…0,0,0,,,'=1+1,value,float32,"[2,2]",4,false,false,1,1,0,0,-3,-1,-2,1,1,3,\n` +
      '…1,0,1,,,"层,""1""\n",value,int8,[0],0,false,false,0,0,0,0,,,,,,,\n',
  );
});
