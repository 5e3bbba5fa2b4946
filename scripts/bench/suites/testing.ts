// The matchers and the set-up files, timed inside the real runners.
import { cpSync, mkdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from '../../paths.js';
import { execute, median, type Row, type Suite } from '../measure.js';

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
const COPY = 'a memory copy';

interface Labels {
  work: string;
  peer: string;
  limit?: string;
  target?: Row['target'];
}

const MATCHER_ROWS: Record<string, Labels> = {
  'close 16': { work: 'toBeCloseToTensor, 16 float32', peer: LOOP, limit: 'a matcher that does nothing' },
  'close 1e6': { work: 'toBeCloseToTensor, a million float32', peer: LOOP, target: { ahead: 4 } },
  'close 1e6 given': { work: 'the same with atol and rtol given', peer: LOOP, target: { ahead: 4 } },
  'close 1e7': { work: 'toBeCloseToTensor, 10 million float32', peer: LOOP },
  'finite 1e6': { work: 'toBeFiniteTensor, a million float32', peer: 'a JS loop' },
};

const SET_UP_ROWS = {
  idle: { work: 'a test that records nothing', under: 1 },
  recording: { work: 'each of 800 tests that record 4 KiB and pass', under: 3 },
};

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
  const row = (costs: Race, { work, peer, limit = COPY, target }: Labels): Row => ({
    work: `${runner}: ${work}`,
    unit: 'µs',
    ours: 1000 * costs.ours,
    peer: { name: peer, cost: 1000 * costs.peer },
    limit: costs.limit === undefined ? undefined : { name: limit, cost: 1000 * costs.limit },
    target,
  });

  const matchers = run<Race>('matchers');
  for (const [key, labels] of Object.entries(MATCHER_ROWS)) yield row(matchers[key], labels);
  run('snapshots', true, ['-u']);
  const snapshot = { work: 'toMatchTensorSnapshot, 100,000 float32', peer: 'toMatchSnapshot' };
  yield row(run<Race>('snapshots')['snapshot 1e5'], snapshot);
  rmSync(join(folder, '__snapshots__'), { recursive: true });

  for (const [job, { work, under }] of Object.entries(SET_UP_ROWS)) {
    const pairs = [0, 1, 2].map(() => [run<number>(job)[job], run<number>(job, false)[job]]);
    yield {
      work: `${runner}: what the set-up file adds to ${work}`,
      unit: 'ms',
      ours: Math.max(0, median(pairs.map(([withSetUp, without]) => withSetUp - without))),
      limit: { name: 'the test without it', cost: median(pairs.map(([, without]) => without)) },
      target: { under },
    };
  }
}

export const suite: Suite = function* (folder) {
  install(folder);
  yield* rowsOf('vitest', folder);
  yield* rowsOf('jest', folder);
};
