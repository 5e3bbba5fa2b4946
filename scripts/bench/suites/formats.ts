// Reading and writing each file format, as whole commands beside the Python that does the same.
import { copyFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { constants, crc32, deflateRawSync } from 'node:zlib';
import { Zip, type ZipInputFile } from 'fflate';
import { CLI } from '../../paths.js';
import { npyHeader, peakMiB, record } from '../command-rows.js';
import { execute, noise, PYTHON, type Row, race, type Suite } from '../measure.js';

const ROUNDS = 3;
const RECORDS = 1_000_000;
const TENSORS_IN_A_FILE = 150_000;

const node = (...args: string[]) => execute(process.execPath, args, [0, 1]);
const python = (code: string, ...args: string[]) =>
  execute(PYTHON, ['-c', `import sys, numpy as np\n${code}`, ...args]);

const MAKE_FILES = `
import os, onnx, onnx.numpy_helper, safetensors.numpy as st
os.chdir(sys.argv[1])
x = np.random.default_rng(1).standard_normal((8192, 8192), dtype='f4')
np.save('plain.npy', x)
np.save('fortran.npy', x.T)
np.save('big-endian.npy', x.astype('>f4'))
np.save('small.npy', x[0, :16])
np.savez('stored.npz', x=x)
np.savez_compressed('deflated.npz', x=x[:1024])
st.save_file({'x': x}, 'x.safetensors')
onnx.save_tensor(onnx.numpy_helper.from_array(x, 'x'), 'x.pb')
os.mkdir('folder')
for i in range(1000): np.save(f'folder/{i}.npy', x[i])`;

const LOAD = {
  npy: 'arrays = [np.load(sys.argv[1])]',
  npz: 'arrays = np.load(sys.argv[1]).values()',
  safetensors: 'import safetensors.numpy as st; arrays = st.load_file(sys.argv[1]).values()',
  pb: 'import onnx, onnx.numpy_helper as h; arrays = [h.to_array(onnx.load_tensor(sys.argv[1]))]',
  folder: "import glob; arrays = map(np.load, glob.glob(sys.argv[1] + '/*'))",
};

const READ = [
  ['.npy of 256 MiB', 'plain.npy', LOAD.npy],
  ['Fortran-ordered .npy of 256 MiB', 'fortran.npy', LOAD.npy],
  ['big-endian .npy of 256 MiB', 'big-endian.npy', LOAD.npy],
  ['stored .npz of 256 MiB', 'stored.npz', LOAD.npz],
  ['deflated .npz of 32 MiB', 'deflated.npz', LOAD.npz],
  ['.safetensors of 256 MiB', 'x.safetensors', LOAD.safetensors],
  ['ONNX .pb of 256 MiB', 'x.pb', LOAD.pb],
  ['folder of 1,000 .npy of 32 KiB', 'folder', LOAD.folder],
  ['.npy of 64 B', 'small.npy', LOAD.npy],
];

const READ_ONLY = `
const path = process.argv[1], buffer = new Uint8Array(2 ** 19);
for (const file of fs.statSync(path).isFile() ? [path] : fs.readdirSync(path).map((name) => path + '/' + name)) {
  const fd = fs.openSync(file);
  while (fs.readSync(fd, buffer) > 0);
  fs.closeSync(fd);
}`;

async function* reading(folder: string): AsyncIterable<Row> {
  for (const [what, file, load] of READ) {
    const path = join(folder, file);
    const times = await race(
      {
        ours: () => node(CLI, 'check', path),
        peer: () => python(`${load}\nprint([np.isnan(a).any() for a in arrays])`, path),
        limit: () => node('-e', READ_ONLY, path),
      },
      ROUNDS,
    );
    yield {
      work: `\`check\`, ${what}`,
      unit: 'ms',
      ours: times.ours,
      peer: { name: 'Python load and `isnan`', cost: times.peer },
      limit: { name: 'Node only reading it', cost: times.limit },
    };
  }
}

const SAVE = {
  npy: 'np.save(sys.argv[2], x)',
  npz: 'np.savez(sys.argv[2], x=x)',
  safetensors: "import safetensors.numpy as st; st.save_file({'x': x}, sys.argv[2])",
};

async function* writing(folder: string): AsyncIterable<Row> {
  const path = record(folder, (dump) => dump.record('x', noise(2 ** 26)));
  const source = join(folder, 'plain.npy');
  for (const [format, save] of Object.entries(SAVE)) {
    const out = join(folder, `out.${format}`);
    const removing = (job: () => unknown) => () => [job(), rmSync(out)];
    const times = await race(
      {
        ours: removing(() => node(CLI, 'export', path, '--out', out)),
        peer: removing(() => python(`x = np.load(sys.argv[1])\n${save}`, source, out)),
        limit: removing(() => copyFileSync(source, out)),
      },
      ROUNDS,
    );
    yield {
      work: `\`export\` of 256 MiB to ${format}`,
      unit: 'ms',
      ours: times.ours,
      peer: { name: 'Python load and save', cost: times.peer },
      limit: { name: 'a file copy', cost: times.limit },
    };
  }
}

function timedMemoryRow(work: string, ...args: string[]): Row {
  const start = performance.now();
  const ours = peakMiB(args);
  const remark = `in ${((performance.now() - start) / 1000).toFixed(1)} s`;
  return { work: `peak memory, ${work}`, unit: 'MiB', ours, target: { under: 286 }, remark };
}

function smallRecords(folder: string, count: number): string {
  return record(folder, (dump) => {
    for (let i = 0; i < count; i++) {
      dump.record(`layer${i % 200}`, noise(16, i + 1));
      if (i % 200 === 199) dump.nextStep();
    }
  });
}

function* tables(folder: string): Iterable<Row> {
  const run = smallRecords(folder, RECORDS);
  for (const format of ['parquet', 'csv'])
    yield timedMemoryRow(`a million records to ${format}`, 'export', run, '--out', join(folder, `table.${format}`));
}

function* manyTensors(folder: string): Iterable<Row> {
  const run = smallRecords(folder, TENSORS_IN_A_FILE);
  for (const format of ['safetensors', 'npz']) {
    const out = join(folder, `many.${format}`);
    yield timedMemoryRow(`150,000 tensors to ${format}`, 'export', run, '--out', out);
    yield timedMemoryRow(`\`check\` of that ${format}`, 'check', out);
  }
}

/** The hardest tensor to stream: deflated, Fortran-ordered, and with NaNs, whose first must be found in row order. */
function writeHardArchive(path: string): void {
  const pieces: Uint8Array[] = [];
  const zip = new Zip((_, piece) => pieces.push(piece));
  const member: ZipInputFile = { filename: 'x.npy', compression: 8, size: 0, crc: 0 };
  zip.add(member);
  const add = (bytes: Uint8Array, times: number) => {
    const deflated = deflateRawSync(bytes, { finishFlush: constants.Z_FULL_FLUSH });
    for (let i = 0; i < times; i++) {
      member.size += bytes.length;
      member.crc = crc32(bytes, member.crc);
      member.ondata?.(null, deflated, false);
    }
  };
  add(Buffer.from(npyHeader([30_000, 25_000]).toString('latin1').replace('False', 'True '), 'latin1'), 1);
  add(new Uint8Array(new Float32Array(750_000).fill(Number.NaN, -1).buffer), 1000);
  member.ondata?.(null, deflateRawSync(''), true);
  zip.end();
  writeFileSync(path, Buffer.concat(pieces));
}

export const suite: Suite = async function* (folder) {
  if (PYTHON) {
    python(MAKE_FILES, folder);
    yield* reading(folder);
    yield* writing(folder);
  } else console.error('formats: the rows beside Python are skipped, since PYTHON_WITH_NUMPY is not set');
  yield* tables(folder);
  yield* manyTensors(folder);
  writeHardArchive(join(folder, 'hard.npz'));
  yield timedMemoryRow('`check` of a deflated, Fortran-ordered tensor of 3 GB', 'check', join(folder, 'hard.npz'));
};
