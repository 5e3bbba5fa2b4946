// Random programs with errors, concurrency, loading and disposal print the same and end the same when they are recorded.
import { describe, expect, test } from 'vitest';
import { rounds } from '../faults/expect-numbered.js';
import { node } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { contents, fixture, REGISTER } from './captured.js';
import { writeRandomProgramModels } from './onnx/hazards.js';

/** Each runs on cpu and on wasm. */
const PROGRAMS_PER_PROCESS = 12;
const FIRST_SEEDS = Array.from({ length: rounds(1, 25) }, (_, i) => i * PROGRAMS_PER_PROCESS);

const SETTINGS = [
  ['level full', { TENSORDUMP_LEVEL: 'full' }],
  ['level stats', { TENSORDUMP_LEVEL: 'stats' }],
  ['level watch', { TENSORDUMP_LEVEL: 'watch' }],
  ['sampling and a filter', { TENSORDUMP_EVERY: '2', TENSORDUMP_EXCLUDE: '*:*' }],
];

async function run(args: string[], env = {}) {
  const cwd = scratch();
  writeRandomProgramModels(cwd);
  const { code, signal, stdout, stderr } = await node(args, { env, cwd });
  return { code, signal, lines: stdout.split('\n'), uncaught: /^\w*Error: .*/m.exec(stderr)?.[0] };
}

describe.each([
  ['jax-js', 'jax-random.mjs', /remainder by zero/, 1],
  ['TensorFlow.js', 'tfjs-random.cjs', /not part of graph/, 7],
  ['ONNX Runtime', 'onnx-random.cjs', /out of data bounds/, 1],
])('%s', (_, program, lastError, code) => {
  describe.each(FIRST_SEEDS)('from seed %i', (seed) => {
    const args = [fixture(program), String(seed), String(PROGRAMS_PER_PROCESS)];
    let unrecorded: ReturnType<typeof run>;

    test.each(SETTINGS)('is the same with %s', async (_, settings) => {
      const dir = scratch();
      unrecorded ??= run(args);
      const recorded = await run(['--import', REGISTER, ...args], { TENSORDUMP_DIR: dir, ...settings });
      const plain = await unrecorded;
      expect(plain).toMatchObject({ code, uncaught: expect.stringMatching(lastError) });
      for (const kind of [' gave ', ' threw ', ' rejected ']) expect(plain.lines.join()).toContain(kind);
      if (seed === 0) expect(plain.lines.join()).toContain('unhandled ');

      // The lines around the first difference, as all that follows it differs too.
      const first = Math.max(
        0,
        plain.lines.findIndex((line, i) => line !== recorded.lines[i]),
      );
      const around = ({ lines }) => lines.slice(Math.max(0, first - 5), first + 5);
      const heading = plain.lines.slice(0, first + 1).findLast((line) => line.startsWith('program'));
      expect(around(recorded), heading).toEqual(around(plain));
      expect(recorded).toEqual(plain);
      if (settings.TENSORDUMP_LEVEL === 'watch') expect(contents(dir).errors).not.toEqual([]);
      else expect(contents(dir).outputs.length).toBeGreaterThan(5 * PROGRAMS_PER_PROCESS);
    });
  });
});
