// Usage: npx tsx scripts/make-golden.ts. Writes the golden dumps of a new format version, which then never change.
// It ends by killing itself, which is how the last of them is left unfinalized.
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { mock } from 'node:test';

const VERSION = 2;
const golden = join(__dirname, '..', 'test', 'golden', `v${VERSION}`);
if (existsSync(golden))
  throw new Error(`${golden} exists. What a release wrote must keep opening, so it is never rewritten.`);

mock.method(require('node:os'), 'hostname', () => 'golden');
const { TensorDumpCollector }: typeof import('../dist/index.js') = require('../dist/index.js');
const { DTYPES_BY_CODE }: typeof import('../dist/tensor/dtypes.js') = require('../dist/tensor/dtypes.js');

const ramp = (length: number): Float32Array => Float32Array.from({ length }, (_, i) => i);

function everyKindOfFrame(): void {
  const dump = new TensorDumpCollector({
    dir: golden,
    runId: 'complete',
    rank: 3,
    bufferBytes: 1,
    onFull: 'drop',
    exclude: 'secret',
  });
  for (const { name, bytes } of DTYPES_BY_CODE)
    dump.record(name, { data: new Uint8Array(2 * bytes).fill(1, bytes), dtype: name });
  dump.record('strided 层', { data: ramp(6), shape: [3, 2], strides: [-1, 3], offset: 2 }, { mark: true });
  dump.record('secret', ramp(1));
  dump.record('too large', ramp(20_000));
  dump.record('pieces', ramp(5000));
  dump.nextStep();
  const step = dump.beginStep('model');
  const weights = ramp(300);
  step
    .beginTask('layer', { op: 'Div', scalars: { by: 0 }, inputs: { w: weights, again: weights } })
    .end({ y: Float32Array.of(1, Number.NaN) });
  step.beginTask('broken', { outputs: { z: weights.subarray(0, 2) } }).fail(new Error('boom'));
  const constants = { k: { dtype: 'float32', shape: [4] } };
  step.beginTask('guard', { op: 'Where', reads: ['y', 'k'], constants, replayed: true }).end({ mended: ramp(2) });
  // The declarations leave out what only the adapters call.
  Reflect.get(step, 'disagree').call(step, { outputs: ['mended'], count: 1, cause: 'random' });
  dump.skip('a sequence', 2);
  dump.note('a note');
  dump.beginTask('open');
  dump.finalizeSync();
}

function killedWithFramesInItsArena(): void {
  const dump = new TensorDumpCollector({ dir: golden, runId: 'killed', bufferBytes: 1 });
  for (let i = 0; i < 20; i++) dump.record(`t${i}`, ramp(1000).fill(i, 999));
  dump.beginTask('hangs', { inputs: { x: ramp(3) } });
}

function evicted(): void {
  const dump = new TensorDumpCollector({ dir: golden, runId: 'evicted', keepLastBytes: 64_000 });
  dump.record('first NaN', Float32Array.of(Number.NaN));
  for (let i = 0; i < 30; i++) dump.record(`t${i}`, ramp(1000).fill(i, 999));
  dump.finalizeSync({ status: 'aborted', reason: 'exit code 1' });
}

for (const make of [everyKindOfFrame, evicted, killedWithFramesInItsArena]) make();
for (const run of ['complete', 'evicted', 'killed']) rmSync(join(golden, run, '.gitignore'));
process.kill(process.pid, 'SIGKILL');
