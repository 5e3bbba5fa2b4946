// The matchers and the set-up files, timed inside the real runners.
import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { execute, median, ROOT, type Row, type Suite } from '../measure.js';

const RUNNERS = {
  vitest: (folder: string, setUp: boolean) => {
    const config = { test: { globals: true, setupFiles: setUp ? ['tensordump/vitest'] : [] } };
    writeFileSync(join(folder, 'vitest.config.mjs'), `export default ${JSON.stringify(config)};`);
    return [join(ROOT, 'node_modules/vitest/vitest.mjs'), 'run', '--reporter=dot'];
  },
  jest: (folder: string, setUp: boolean) => {
    const config = {
      transform: {},
      cacheDirectory: join(folder, 'node_modules/.cache'),
      setupFilesAfterEnv: setUp ? ['tensordump/jest'] : [],
    };
    return [join(ROOT, 'test/node_modules/jest/bin/jest.js'), '--no-watchman', '--config', JSON.stringify(config)];
  },
};

type Race = { ours: number; peer: number; limit?: number };

const LOOP = 'a JS loop for the same figures';
const MATCHER_ROWS: [key: string, work: string, peer: string, target?: Row['target']][] = [
  ['close 16', 'toBeCloseToTensor, 16 float32', LOOP],
  ['close 1e6', 'toBeCloseToTensor, a million float32', LOOP, { ahead: 4 }],
  ['close 1e6 given', 'the same with atol and rtol given', LOOP, { ahead: 4 }],
  ['close 1e7', 'toBeCloseToTensor, 10 million float32', LOOP],
  ['finite 1e6', 'toBeFiniteTensor, a million float32', 'a JS loop'],
];

function install(folder: string): void {
  const installed = join(folder, 'node_modules', 'tensordump');
  mkdirSync(installed, { recursive: true });
  for (const part of ['dist', 'package.json']) cpSync(join(ROOT, part), join(installed, part), { recursive: true });
  for (const part of ['build', 'prebuilds', 'node_modules']) symlinkSync(join(ROOT, part), join(installed, part));
  cpSync(join(__dirname, '..', 'fixtures', 'runner.test.js'), join(folder, 'runner.test.js'));
  writeFileSync(join(folder, 'package.json'), '{}');
}

function* rowsOf(runner: keyof typeof RUNNERS, folder: string): Generator<Row> {
  const run = <Figure>(job: string, setUp = true, flags: string[] = []): Record<string, Figure> => {
    const command = [folder, job, process.execPath, ...RUNNERS[runner](folder, setUp), ...flags];
    execute('sh', ['-c', 'cd "$0" && export JOB="$1" && shift && exec "$@"', ...command]);
    return JSON.parse(readFileSync(join(folder, 'figures.json'), 'utf8'));
  };
  const row = (work: string, { ours, peer, limit }: Race, name: string, target?: Row['target']): Row => ({
    work: `${runner}: ${work}`,
    unit: 'µs',
    ours: 1000 * ours,
    peer: { name, cost: 1000 * peer },
    limit: limit !== undefined && limit > 0.001 ? { name: 'a memory copy', cost: 1000 * limit } : undefined,
    target,
  });

  const matchers = run<Race>('matchers');
  for (const [key, work, peer, target] of MATCHER_ROWS) yield row(work, matchers[key], peer, target);
  run('snapshots', true, ['-u']);
  yield row('toMatchTensorSnapshot, 100,000 float32', run<Race>('snapshots')['snapshot 1e5'], 'toMatchSnapshot');
  rmSync(join(folder, '__snapshots__'), { recursive: true });

  const pairs = [0, 1, 2].map(() => [run<number>('idle').idle, run<number>('idle', false).idle]);
  yield {
    work: `${runner}: what the set-up file adds to a test that records nothing`,
    unit: 'ms',
    ours: Math.max(0, median(pairs.map(([withSetUp, without]) => withSetUp - without))),
    limit: { name: 'an empty test without it', cost: median(pairs.map(([, without]) => without)) },
    target: { under: 1 },
  };
  yield {
    work: `${runner}: a test that records 4 KiB and passes`,
    unit: 'ms',
    ours: run<number>('recording').recording,
  };
}

export const suite: Suite = function* (folder) {
  install(folder);
  yield* rowsOf('vitest', folder);
  yield* rowsOf('jest', folder);
};
