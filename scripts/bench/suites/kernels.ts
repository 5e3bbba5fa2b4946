// The numeric kernels, called from JavaScript on values that are in the cache, as a record's are.
import { compareTensors } from '../../../dist/analyze/compare.js';
import { checksum, gather, statistics } from '../../../dist/native/kernels.js';
import { DTYPES } from '../../../dist/tensor/dtypes.js';
import { execute, NO_PYTHON, noise, PYTHON, type Row, race, type Suite } from '../measure.js';
import { statsInJs } from '../peers.js';

const MIB = 2 ** 20;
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

  const halves = Uint16Array.from(noise(MIB / 2), (value) => 0x3000 + 0x800 * value);
  for (const [what, dtype, values] of [
    ['float32 near 1e6', DTYPES.float32, floats.map((value) => 1e6 + value)],
    ['float32, half of it -Inf', DTYPES.float32, floats.map((value) => (value < 0 ? -Infinity : value))],
    ['float64', DTYPES.float64, Float64Array.from(noise(MIB / 8))],
    ['float16', DTYPES.float16, halves],
    ['bfloat16', DTYPES.bfloat16, halves],
    ...(['int8', 'int16', 'int32', 'int64'] as const).map((name) => [name, DTYPES[name], floats] as const),
  ] as const) {
    yield row(`statistics of 1 MiB of ${what}`, (await perCall({ ours: () => statistics(dtype, values) })).ours);
  }
  yield row('checksum of 1 MiB', (await perCall({ ours: () => checksum(floats) })).ours);

  const near = floats.map((value) => value * 1.000001);
  const [a, b] = [near, floats].map((data) => ({ data, dtype: 'float32' as const, shape: [data.length] }));
  const compared = await perCall({
    ours: () => compareTensors(a, b),
    script: () => countFarInJavaScript(near, floats),
  });
  yield {
    ...row('comparison of 1 MiB of float32', compared.ours),
    peer: { name: 'a JS loop that only counts', cost: compared.script },
  };
}

function transposeInNumPy(rows: number, columns: number): number {
  const code = `import numpy, statistics, timeit
a = numpy.random.default_rng(1).random((${columns}, ${rows}), 'float32').T
print(statistics.median(timeit.repeat(lambda: numpy.ascontiguousarray(a), number=1, repeat=5)))`;
  return 1e6 * Number(execute(PYTHON as string, ['-c', code]));
}

async function* transposes(): AsyncIterable<Row> {
  for (const shape of [
    [256, 256],
    [1000, 1000],
    [1024, 1024],
    [4000, 3001],
    [768, 50_257],
    [50_176, 64],
  ]) {
    const source = noise(shape[0] * shape[1]);
    const out = new Uint8Array(source.byteLength);
    const layout = { shape, strides: [1, shape[0]], offset: 0 };
    const inPieces = () => {
      for (let at = 0; at < out.length; at += MIB)
        gather(DTYPES.float32, source, layout, out.subarray(at, at + MIB), at / 4);
    };
    const { ours, copy } = await perCall(
      { ours: inPieces, copy: () => out.set(new Uint8Array(source.buffer)) },
      Math.ceil((4 * MIB) / out.length),
    );
    yield {
      work: `a transposed float32 [${shape.join(', ')}], in pieces of 1 MiB`,
      unit: 'µs',
      ours,
      peer: PYTHON ? { name: 'ascontiguousarray', cost: transposeInNumPy(shape[0], shape[1]) } : undefined,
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
