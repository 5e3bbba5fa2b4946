import { readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { expect, test } from 'vitest';
import { cli } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { logRun } from './viewing.js';

const savedIn = (file: string) => JSON.parse(/id="saved">(.*)<\/script>/.exec(readFileSync(file, 'utf8'))[1]);

test('writes one private file that does not say where the dump lies, and replaces an earlier report', async () => {
  const run = logRun();
  const file = join(scratch(), 'new', 'report.html');
  expect(await cli(['view', run, '--html', file])).toMatchObject({ code: 0, stdout: '' });
  expect(readFileSync(file, 'utf8')).not.toContain(dirname(run));
  expect(statSync(file).mode & 0o777).toBe(0o600);

  expect((await cli(['view', run, run, '--html', file])).code).toBe(0);
  expect(savedIn(file).overview.statements[0].text).toBe(
    'Equal: 12 pairs agree exactly, but 1 of them is all NaN on both sides',
  );
  expect(readdirSync(dirname(file))).toEqual(['report.html']);
});

test('leaves alone whatever is not a report', async () => {
  const [run, folder] = [logRun(), scratch()];
  const page = join(folder, 'index.html');
  writeFileSync(page, '<!doctype html>\n<p>mine');
  for (const path of [page, folder]) {
    expect(await cli(['view', run, '--html', path])).toMatchObject({
      code: 2,
      stderr: expect.stringContaining('exists and is not a tensordump report'),
    });
  }
  expect(readFileSync(page, 'utf8')).toBe('<!doctype html>\n<p>mine');
});

test.runIf(process.platform === 'linux')('names the report that it cannot write', async () => {
  expect(await cli(['view', logRun(), '--html', '/proc/report.html'])).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('/proc/report.html cannot be written'),
  });
});

test('stays under 10 MB for a large dump with long names, and keeps what lies around the finding', async () => {
  const data = Float64Array.from({ length: 4096 }, (_, i) => Math.sin(i));
  const run = recordRun((dump) => {
    for (let i = 0; i < 3000; i++) {
      data[9] = i === 2500 ? Number.NaN : i;
      dump.record(`${'<'.repeat(2000)}${i}`, { data, shape: [64, 64] });
    }
  });
  const file = join(scratch(), 'report.html');
  expect((await cli(['view', run, '--html', file])).code).toBe(0);
  expect(statSync(file).size).toBeLessThan(10e6);
  const { overview, tensors } = savedIn(file);
  expect(overview.tensors).toBe(3000);
  for (const at of [2499, 2500, 2501])
    expect(Object.keys(tensors[at]).sort()).toEqual(['channels', 'histogram', 'history', 'plane', 'tensor']);
});

test('keeps what lies around every finding, and counts the tensors that it leaves out', async () => {
  const run = recordRun((dump) => {
    for (let i = 0; i < 9000; i++)
      dump.record(`t${i}`, f32(i === 10 ? Infinity : i >= 5000 && i % 10 === 0 ? Number.NaN : 1));
  });
  const file = join(scratch(), 'report.html');
  await cli(['view', run, '--html', file]);
  const { tensors, rows, totals } = savedIn(file);
  for (const at of [9, 10, 11, 4999, 5000, 5001]) expect(tensors[at].plane).toBeDefined();
  expect(totals).toMatchObject({ all: 9000, faults: 401 });
  expect(rows.filter(({ stats }) => stats.nan > 0)).toHaveLength(400);
});
