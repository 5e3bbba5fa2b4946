// The numeric kernels, called from JavaScript on values that are in the cache, as a record's are.
import { compareTensors } from '../../../dist/native/comparison.js';
import { checksum, gather, statistics } from '../../../dist/native/kernels.js';
import { DTYPES } from '../../../dist/tensor/dtypes.js';
import { execute, NO_PYTHON, noise, PYTHON, type Row, race, type Suite } from '../measure.js';
import { statsInJs } from '../peers.js';

const MIB = 2 ** 20;
const PIECE_BYTES = 32 * MIB;
const CALLS = 20;

/** The median microseconds of one call of each job. */
async function perCall<Name extends string>(jobs: Record<Name, () => unknown>, calls = CALLS) {
  const repeated = Object.entries<() => unknown>(jobs).map(([name, job]) => [
    name,
    () => {
      for (let i = 0; i < calls; i++) job();
    },
  ]);
  const times = Object.entries(await race(Object.fromEntries(repeated), 9));
  return Object.fromEntries(times.map(([name, ms]) => [name, (1000 * ms) / calls])) as Record<Name, number>;
}

const rate = (bytes: number, microseconds: number) => `${(bytes / microseconds / 1000).toFixed(1)} GB/s`;

function countFarInJavaScript(a: Float32Array, b: Float32Array): number {
  let far = 0;
  for (let i = 0; i < a.length; i++) if (!(Math.abs(a[i] - b[i]) <= 1e-4 + 1e-4 * Math.abs(b[i]))) far++;
  return far;
}

async function* scans(): AsyncIterable<Row> {
  const floats = noise(MIB / 4);
  const spare = new Float32Array(floats.length);
  const { ours, script, copy } = await perCall({
    ours: () => statistics(DTYPES.float32, floats),
    script: () => statsInJs(floats),
    copy: () => spare.set(floats),
  });
  const limit = { name: 'a memory copy', cost: copy };
  const row = (work: string, cost: number): Row => ({ work, unit: 'µs', ours: cost, limit, remark: rate(MIB, cost) });
  const peer = { name: 'a JS loop', cost: script };
  yield { ...row('statistics of 1 MiB of float32', ours), peer, target: { ahead: 8, under: Math.floor(MIB / 10_000) } };

  const masked = floats.map((value) => (value < 0 ? -Infinity : value));
  const halves = Uint16Array.from(noise(MIB / 2), (value) => 0x3000 + 0x800 * value);
  for (const [what, dtype, values] of [
    ['float32, half of it zeros', DTYPES.float32, floats.map((value) => Math.max(value, 0))],
    ['float32 near 1e6', DTYPES.float32, floats.map((value) => 1e6 + value)],
    ['float32, half of it -Inf', DTYPES.float32, masked],
    ['float64', DTYPES.float64, Float64Array.from(noise(MIB / 8))],
    ['float16', DTYPES.float16, halves],
    ['bfloat16', DTYPES.bfloat16, halves],
    ['float8_e4m3fn', DTYPES.float8_e4m3fn, Uint8Array.from(noise(MIB), (value) => 0x38 + 0x30 * value)],
    ...(['int4', 'int8', 'int16', 'int32', 'int64'] as const).map((name) => [name, DTYPES[name], floats] as const),
  ] as const) {
    yield row(`statistics of 1 MiB of ${what}`, (await perCall({ ours: () => statistics(dtype, values) })).ours);
  }
  yield row('checksum of 1 MiB', (await perCall({ ours: () => checksum(floats) })).ours);

  for (const [what, expected] of [
    ['float32', floats],
    ['float32, half of it -Inf', masked],
  ] as const) {
    const near = expected.map((value) => value * 1.000001);
    const [a, b] = [near, expected].map((data) => ({ data, dtype: 'float32' as const, shape: [data.length] }));
    const compared = await perCall({
      ours: () => compareTensors(a, b),
      script: () => countFarInJavaScript(near, expected),
    });
    yield {
      ...row(`comparison of 1 MiB of ${what}`, compared.ours),
      peer: { name: 'a JS loop that only counts', cost: compared.script },
    };
  }
}

const TRANSPOSES = [
  ['float32', 256, 256],
  ['float32', 1000, 1000],
  ['float32', 1024, 1024],
  ['float32', 4000, 3001],
  ['float32', 768, 50_257],
  ['float32', 50_176, 64],
  ['uint8', 2000, 2000],
  ['float16', 1400, 1400],
  ['float64', 700, 700],
  // Images, from channels last to channels first and back.
  ['uint8', 3, 224 * 224],
  ['uint8', 224 * 224, 3],
  ['float32', 3, 224 * 224],
  ['float32', 224 * 224, 3],
  ['float32', 3, 1920 * 1080],
  ['float32', 1920 * 1080, 3],
] as const;

function transposeInNumPy(dtype: string, rows: number, columns: number, calls: number): number {
  const code = `import numpy, statistics, timeit
a = numpy.ones((${columns}, ${rows}), '${dtype}').T
print(statistics.median(timeit.repeat(lambda: numpy.ascontiguousarray(a), number=${calls}, repeat=5)))`;
  return (1e6 * Number(execute(PYTHON, ['-c', code]))) / calls;
}

async function* transposes(): AsyncIterable<Row> {
  for (const [name, rows, columns] of TRANSPOSES) {
    const dtype = DTYPES[name];
    const source = new Uint8Array(noise((rows * columns * dtype.bytes) / 4).buffer);
    const out = new Uint8Array(source.length);
    const layout = { shape: [rows, columns], strides: [1, rows], offset: 0 };
    // As `record` fills its frames.
    const inPieces = () => {
      for (let at = 0; at < out.length; at += PIECE_BYTES)
        gather(dtype, source, layout, out.subarray(at, at + PIECE_BYTES), at / dtype.bytes);
    };
    const calls = Math.ceil((16 * MIB) / out.length);
    const { ours, copy } = await perCall({ ours: inPieces, copy: () => out.set(source) }, calls);
    yield {
      work: `a transposed ${name} [${rows}, ${columns}]`,
      unit: 'µs',
      ours,
      peer: PYTHON ? { name: 'ascontiguousarray', cost: transposeInNumPy(name, rows, columns, calls) } : undefined,
      limit: { name: 'a memory copy', cost: copy },
      target: { ahead: 2 },
      remark: PYTHON ? undefined : NO_PYTHON,
    };
  }
}

export const suite: Suite = async function* () {
  yield* scans();
  yield* transposes();
};
