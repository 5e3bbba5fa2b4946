// Prints the figures of docs/tolerance.md: what the default tolerance makes of correct runs.
// Usage: npx tsx scripts/calibrate/main.ts [MODEL...]. With CALIBRATION_DIR, runs are kept there and used again.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { compareStatistics } from '../../dist/analyze/diff/compare/by-statistics.js';
import { formatCount, formatNumber } from '../../dist/format.js';
import { diffDumps, openDump, type PairReport } from '../../dist/index.js';
import { ruleFor } from '../../dist/native/tolerance.js';
import { PYTHON_ENV } from '../models/build.js';
import { PAIRINGS, type Pairing, type Run } from './pairs.js';

function pathOf(run: Run, folder: string): string {
  const path = join(folder, run.name);
  if (existsSync(path)) return path;
  const [command, ...args] = run.command(path, (other) => pathOf(other, folder));
  const { status, stderr } = spawnSync(command, args, { env: PYTHON_ENV, encoding: 'utf8' });
  if (status === 0) return path;
  rmSync(path, { recursive: true, force: true });
  throw new Error(`${run.name} failed:\n${stderr}`);
}

function rowOf({ kind, model, a, b, options = {} }: Pairing, folder: string): string[] {
  const dumps = [a, b].map((run) => openDump(pathOf(run, folder)));
  const pairs: PairReport[] = [];
  const { errorJump } = diffDumps(dumps[0], dumps[1], { ...options, onPair: (pair) => pairs.push(pair) });
  // A value that overflows is a true difference, and no matter of rounding.
  const finite = pairs.filter(({ sameShape, maxAbs }) => sameShape && maxAbs !== 'Infinity');
  const [inA, inB] = dumps.map((dump) => [...dump.tensors()]);
  const byStatistics = finite.filter(({ a, b }) => {
    return !compareStatistics(inA[a.position], inB[b.position], ruleFor(a.dtype, b.dtype, options)).equal;
  });
  for (const dump of dumps) dump.close();
  const counts = [
    pairs.length,
    pairs.length - finite.length,
    finite.filter(({ equal }) => !equal).length,
    byStatistics.length,
  ];
  const largest = Math.max(...finite.map(({ error }) => Number(error)));
  return [kind, model, ...counts.map(formatCount), formatNumber(largest, 2), errorJump?.task ?? ''];
}

const wanted = process.argv.slice(2);
const kept = process.env.CALIBRATION_DIR;
console.log('| A against B | model | pairs | overflow | differ | by statistics | largest error | error jump |');
for (const model of new Set(PAIRINGS.map(({ model }) => model))) {
  if (wanted.length > 0 && !wanted.includes(model)) continue;
  const folder = kept ?? mkdtempSync(join(tmpdir(), 'calibration-'));
  mkdirSync(folder, { recursive: true });
  try {
    for (const pairing of PAIRINGS)
      if (pairing.model === model) console.log(`| ${rowOf(pairing, folder).join(' | ')} |`);
  } finally {
    if (!kept) rmSync(folder, { recursive: true });
  }
}
