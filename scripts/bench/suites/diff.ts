// diff as a whole process, with the files in the page cache.
import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { besideNode, command, GIGABYTE, memoryRow, npyHeader, record } from '../command-rows.js';
import { execute, NO_PYTHON, noise, PYTHON, type Row, race, type Suite } from '../measure.js';
import { isBuilt, pretrained } from '../onnx/models.js';

const TOKENS = join(__dirname, '..', 'onnx', 'tokens.cjs');
const [TENSORS, SIZE] = [264, 2 ** 20];

const ALLCLOSE = `import sys, numpy as np
a, b = (np.load(path, mmap_mode='r') for path in sys.argv[1:])
print([np.allclose(x, y, atol=1e-4, rtol=1e-4) for x, y in zip(a, b)])`;

/** The same values as a run and as an .npy file. Sides with another `factor` differ in nearly every value. */
function largeSide(folder: string, factor: number) {
  const file = join(folder, `${factor}.npy`);
  const fd = openSync(file, 'w');
  writeSync(fd, npyHeader([TENSORS, SIZE]));
  const run = record(folder, (dump) => {
    for (let i = 0; i < TENSORS; i++) {
      const data = noise(SIZE, i + 1);
      for (let at = 0; at < SIZE; at++) data[at] *= factor;
      dump.record(`t${i}`, data);
      writeSync(fd, data);
    }
  });
  closeSync(fd);
  return { run, file };
}

async function* largeValues(folder: string): AsyncIterable<Row> {
  const [a, b] = [1.000001, 1].map((factor) => largeSide(folder, factor));
  const works: [work: string, args: string[]][] = [
    ['two dumps of 1.1 GB, equal within the tolerance', [a.run, b.run]],
    ['the same, with nearly every value past it', [a.run, b.run, '--atol', '1e-9']],
    ['two .npy files of 1.1 GB', [a.file, b.file, '--match', 'order']],
  ];
  const jobs = Object.fromEntries(works.map(([work, args]) => [work, command('diff', ...args)]));
  const times = await race({
    ...jobs,
    numpy: () => PYTHON && execute(PYTHON, ['-c', ALLCLOSE, a.file, b.file]),
  } as typeof jobs);
  for (const [work] of works) {
    const row: Row = { work: `diff, ${work}`, unit: 'ms', ours: times[work] };
    if (PYTHON) yield { ...row, peer: { name: 'NumPy allclose', cost: times.numpy }, target: { ahead: 4 } };
    else yield { ...row, remark: NO_PYTHON };
  }
  yield memoryRow(['diff', a.file, b.file, '--match', 'order']);
  for (const path of [a.run, a.file, b.run, b.file]) rmSync(path, { recursive: true });
}

function manySides(folder: string, records: number, names: number): string[] {
  return [1.000001, 1].map((factor) =>
    record(folder, (dump) => {
      const x = noise(16).map((value) => value * factor);
      for (let i = 1; i <= records; i++) {
        dump.record(`tensor${i % names}`, x);
        if (i % 500 === 0) dump.nextStep();
      }
    }),
  );
}

async function* manyRecords(folder: string): AsyncIterable<Row> {
  yield await besideNode('diff, 200 records', ['diff', ...manySides(folder, 200, 200)], 15, { within: 4 });
  const [tenth, million] = [1e5, 1e6].map((records) => ['diff', ...manySides(folder, records, 500)]);
  const { ours, limit } = await race({ ours: command(...million), limit: command(...tenth) }, 1);
  yield {
    work: 'diff, a million records',
    unit: 'ms',
    ours,
    limit: { name: 'a tenth as many', cost: limit },
    target: { within: 11 },
  };
  yield memoryRow(million);
  yield { ...memoryRow(['diff', ...manySides(folder, 1e6, 1e6)], GIGABYTE), remark: 'every name distinct' };
}

/** A quantized decoder against its float32 form, so that nearly all pairs differ and their error is ranked. */
async function* decoderTokens(folder: string): AsyncIterable<Row> {
  const float = pretrained('distilgpt2');
  if (!isBuilt(float)) return;
  const [reference, ...quantized] = ['', '_quantized', '_q4'].map((suffix) => {
    const dir = join(folder, `decoder${suffix}`);
    const program = [TOKENS, float.replace(/\.onnx$/, `${suffix}.onnx`), '32'];
    command('run', '--dump-tensor', '--dir', dir, '--', process.execPath, ...program)();
    return dir;
  });
  for (const [i, bits] of [8, 4].entries()) {
    const work = `diff, 32 tokens of distilgpt2 in ${bits} bits against float32`;
    yield await besideNode(work, ['diff', quantized[i], reference], 5, { under: 2000 });
  }
}

export const suite: Suite = async function* (folder) {
  yield* largeValues(folder);
  yield* manyRecords(folder);
  yield* decoderTokens(folder);
};
