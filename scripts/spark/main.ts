// Usage: npx tsx scripts/spark/main.ts. Runs the SQL of docs/fleet.md on Spark, and compares the rows with `check`.
import assert from 'node:assert/strict';
import { execFileSync } from 'node:child_process';
import { mkdtempSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { exportDump } from '../../dist/index.js';
import { assertAnswers, documentedSql, type Rows, simulate } from './fleet.js';

const RANKS = 64;
const EXECUTORS = 2;
const LOOPBACK = '127.0.0.1';

const SETTINGS = {
  'spark.master': `local-cluster[${EXECUTORS},1,1024]`,
  'spark.driver.host': LOOPBACK,
  'spark.driver.bindAddress': LOOPBACK,
  'spark.ui.enabled': false,
  'spark.master.rest.enabled': false,
  'spark.log.level': 'ERROR',
  // Without these, the executor that starts first would do all the work.
  'spark.cores.max': EXECUTORS,
  'spark.scheduler.minRegisteredResourcesRatio': 1,
  'spark.scheduler.maxRegisteredResourcesWaitingTime': '120s',
};

function runOnSpark(folder: string, statements: string[]): { version: string; tasks: object; results: Rows[] } {
  writeFileSync(join(folder, 'statements.json'), JSON.stringify(statements));
  const settings = Object.entries(SETTINGS).flatMap(([key, value]) => ['--conf', `${key}=${value}`]);
  execFileSync('spark-submit', [...settings, join(__dirname, 'query.py'), 'statements.json', 'results.json'], {
    cwd: folder,
    // A local cluster cannot start its executors unless it is told the Scala version, which is that of Spark 4.
    env: { SPARK_SCALA_VERSION: '2.13', ...process.env, SPARK_LOCAL_IP: LOOPBACK, SPARK_LOCAL_HOSTNAME: LOOPBACK },
    stdio: 'inherit',
  });
  return JSON.parse(readFileSync(join(folder, 'results.json'), 'utf8'));
}

async function main(): Promise<void> {
  const folder = mkdtempSync(join(tmpdir(), 'tensordump-spark-'));
  try {
    const fleet = simulate(join(folder, 'dumps'), RANKS);
    for (const run of [fleet.healthy, fleet.faulty])
      await exportDump(run, { format: 'parquet', out: join(folder, 'fleet') });
    const sql = documentedSql(join(__dirname, '..', '..'));
    const { version, tasks, results } = runOnSpark(folder, [...sql.sparkView, sql.firstNaN, sql.drift]);
    const [firstNaN, drift] = results.slice(-2);
    console.table(firstNaN.slice(0, 3));
    console.table(drift);
    assertAnswers(fleet, firstNaN, drift);
    assert.equal(Object.values(tasks).filter((count) => count > 0).length, EXECUTORS);
    console.log(`Spark ${version} agrees with check on ${RANKS} ranks. Tasks by executor:`, tasks);
  } finally {
    rmSync(folder, { recursive: true, force: true });
  }
}

main().catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
