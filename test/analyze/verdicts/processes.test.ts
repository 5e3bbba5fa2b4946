import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkDump, headline } from '../../../lib/index.js';
import { cli } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';

async function workers(...how) {
  const dir = scratch();
  const program = join(import.meta.dirname, 'fixtures', 'workers.cjs');
  const { stdout, stderr } = await cli([
    'run',
    '--dir',
    dir,
    '--buffer',
    '1MiB',
    '--',
    process.execPath,
    program,
    ...how,
  ]);
  return { dir, pid: Number(stdout), stderr, report: checkDump(dir) };
}

test('of two workers, the one with the NaN is named and can be selected', async () => {
  const { dir, pid, stderr, report } = await workers('nan');
  expect(headline(report)).toBe(`NaN first seen in y[0] at step 3 in process ${pid}`);
  expect(report.findings[0].process).toMatchObject({ pid, thread: 0 });
  expect(stderr).toContain(headline(report));
  const shown = await cli(['show', dir, 'y', '--step', '3', '--pid', String(pid), '--json']);
  expect(JSON.parse(shown.stdout).head).toEqual(['NaN']);
});

test('a rank that was killed is named', async () => {
  const { pid, report } = await workers('killed');
  expect(headline(report)).toBe('The run was aborted (exit code 1): rank 1 was killed at step 3');
  expect(report.findings[0].process).toMatchObject({ pid });
});

test('so it is if its launcher exits with 0', async () => {
  const { report } = await workers('killed', 'ignored');
  expect(headline(report)).toBe('The run completed, but rank 1 was killed at step 3');
});

test('each worker that died is named with its request, though the run completed', async () => {
  const dir = scratch();
  const program = join(import.meta.dirname, 'fixtures', 'dying-workers.cjs');
  const { stderr } = await cli(['run', '--dump-tensor=watch', '--dir', dir, '--', process.execPath, program]);
  const report = checkDump(dir);
  expect(headline(report)).toMatch(
    /^The run completed, but process \d+ was killed inside serve at step 0, with 1 other/,
  );
  expect(stderr).toMatch(/Also, process \d+ was killed, with 1 task open under the label "(first|second)"/);
  for (const label of ['first', 'second']) expect(stderr).toContain(`under the label "${label}"`);
  expect([report.ok, report.processes.filter(({ status }) => status === 'killed').length]).toEqual([true, 2]);
});
