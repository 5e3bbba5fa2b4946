import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { DuckDBInstance } from '@duckdb/node-api';
import { expect, onTestFinished, test } from 'vitest';
import { exportDump } from '../../lib/index.js';
import { assertAnswers, documentedSql, simulate } from '../../scripts/spark/fleet.js';
import { npy, saved } from '../support/files.js';
import { cli, ROOT } from '../support/process.js';
import { recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const SQL = documentedSql(ROOT);

/** Queries the table `fleet` in a folder, through the documented view. */
async function database(folder: string) {
  const settings = { file_search_path: folder, autoinstall_known_extensions: 'false' };
  const instance = await DuckDBInstance.create(':memory:', settings);
  const connection = await instance.connect();
  onTestFinished(() => instance.closeSync());
  for (const statement of SQL.duckdbView) await connection.run(statement);
  return async (query: string) => {
    const rows = (await connection.runAndReadAll(query)).getRowObjectsJS();
    return JSON.parse(JSON.stringify(rows, (_, value) => (typeof value === 'bigint' ? Number(value) : value)));
  };
}

test('the documented SQL agrees with check, on runs that were exported at once', async () => {
  const folder = scratch();
  const fleet = simulate(join(folder, 'dumps'), 18);
  const options = ['--format', 'parquet', '--out', join(folder, 'fleet'), '--force'];
  const ends = await Promise.all(
    [fleet.healthy, fleet.faulty, fleet.faulty].map((run) => cli(['export', run, ...options])),
  );
  expect(ends).toMatchObject([{ code: 0 }, { code: 0 }, { code: 0 }]);
  const query = await database(folder);
  assertAnswers(fleet, await query(SQL.firstNaN), await query(SQL.drift));
  expect(await query('SELECT count(*) AS n FROM tensors')).toEqual([{ n: 2 * 18 * 24 }]);
});

test('exporting a run again, whole or a rank at a time, doubles no row and keeps no stale one', async () => {
  const folder = scratch();
  const { faulty } = simulate(join(folder, 'dumps'), 3);
  const options = { format: 'parquet', out: join(folder, 'fleet') };
  for (const rank of [0, 1, 2]) await exportDump(faulty, { ...options, rank });
  const query = await database(folder);
  const all = 'SELECT * FROM tensors ORDER BY rank, seq';
  const rows = await query(all);
  expect(rows.length).toBe(3 * 24);
  await exportDump(faulty, { ...options, force: true });
  expect(await query(all)).toEqual(rows);
  await exportDump(faulty, { ...options, force: true, step: 0 });
  expect(await query(all)).toEqual(rows.filter(({ step }) => step === 0));
});

test('rows hold what was recorded, across row groups', async () => {
  const folder = scratch();
  const count = 40_000;
  const run = recordRun(
    (dump) => {
      dump.beginTask("it's").end({ 层: { data: Float32Array.of(1, Number.NaN, 3, -Infinity), shape: [2, 1, 2] } });
      dump.record('scalar', { data: Float32Array.of(Number.NaN), shape: [] });
      for (let i = 2; i < count; i++) dump.record('i', Int32Array.of(i));
    },
    { runId: 'job', rank: 5, level: 'stats' },
  );
  await exportDump(run, { format: 'parquet', out: join(folder, 'fleet') });
  const query = await database(folder);
  expect(await query('SELECT * FROM tensors ORDER BY seq LIMIT 2')).toMatchObject([
    { run: 'job', rank: 5, step: 0, task: "it's", name: '层', role: 'output', dtype: 'float32', shape: [2, 1, 2] },
    { task: null, shape: [], stored: false, nan: 1, min: null, std: null, firstNaN: 0, firstInf: null },
  ]);
  expect(await query("SELECT nan, negInf, min, max, mean, std, firstInf FROM tensors WHERE name = '层'")).toEqual([
    { nan: 1, negInf: 1, min: 1, max: 3, mean: 2, std: 1, firstInf: 3 },
  ]);
  expect(await query('SELECT count(*) AS n FROM tensors WHERE max = seq')).toEqual([{ n: count - 2 }]);
});

test('the run is in the path alone, since pandas and Arrow refuse a column that is in the files too', async () => {
  const folder = scratch();
  const run = recordRun((dump) => dump.record('x', Uint8Array.of(1)), { runId: '007' });
  await exportDump(run, { format: 'parquet', out: join(folder, 'fleet') });
  const query = await database(folder);
  const stored = await query("SELECT * FROM read_parquet('fleet/*/*.parquet', hive_partitioning = false)");
  expect(stored).toMatchObject([{ name: 'x', rank: 0 }]);
  expect(stored[0]).not.toHaveProperty('run');
  expect(await query('SELECT run FROM tensors')).toEqual([{ run: '007' }]);
});

test('a file of tensors is a run by its name, which stays text in the path', async () => {
  const folder = scratch();
  const name = "a=b 层%2F'.npy";
  await exportDump(saved(name, npy('|u1', [1], Uint8Array.of(7))), { format: 'parquet', out: join(folder, 'fleet') });
  expect(readdirSync(join(folder, 'fleet'))).toEqual(['run=a%3Db%20%E5%B1%82%252F%27.npy']);
  const query = await database(folder);
  expect(await query('SELECT run, step, host, max FROM tensors')).toEqual([
    { run: name, step: null, host: null, max: 7 },
  ]);
});
