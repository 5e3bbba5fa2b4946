// What the calling thread pays while the arena has room.
import { rmSync } from 'node:fs';
import { type CollectorOptions, type Dtype, TensorDumpCollector } from '../../../dist/index.js';
import { median, noise, percentile, type Row, type Suite } from '../measure.js';
import { ScriptDump, statsInJs } from '../peers.js';

const KiB = 2 ** 10;
const MiB = 2 ** 20;
const ROUNDS = 9;
const NAMES = Array.from({ length: 64 }, (_, i) => `encoder/layer.${i}/out`);

const sizeName = (bytes: number): string =>
  bytes >= MiB ? `${bytes / MiB} MiB` : bytes >= KiB ? `${bytes / KiB} KiB` : `${bytes} B`;

type Call = (i: number) => unknown;

/** Microseconds a call: the mean of a burst or, with `each`, every call on its own, the clock's cost included. */
function burst(call: Call, count: number, each: boolean): number[] {
  if (!each) {
    const start = performance.now();
    for (let i = 0; i < count; i++) call(i);
    return [(1000 * (performance.now() - start)) / count];
  }
  return Array.from({ length: count }, (_, i) => {
    const start = performance.now();
    call(i);
    return 1000 * (performance.now() - start);
  });
}

interface Case {
  work: string;
  bytes: number;
  options?: CollectorOptions;
  ours(dump: TensorDumpCollector, name: string, data: Float32Array): unknown;
  peer?(script: ScriptDump, name: string, data: Float32Array): unknown;
  peerName?: string;
  target?: Row['target'];
  percentiles?: boolean;
}

/** Bursts that fill at most half of the arena, taking turns with the peer and with a copy into a ring as large. */
async function measure(folder: string, it: Case): Promise<Row> {
  const { bytes, options, ours, peer = (script, name, data) => script.record(name, data, [data.length]) } = it;
  const count = Math.min(20_000, Math.floor((32 * MiB) / (bytes + 300)));
  const pool = Array.from({ length: 4 }, (_, seed) => noise(bytes / 4, seed + 1));
  const ring = new Float32Array(16 * MiB).fill(1);
  const dump = new TensorDumpCollector({ dir: folder, ...options });
  const samples = { ours: [[], []], peer: [[], []], copy: [[], []] } as Record<string, number[][][]>;
  const rounds = it.percentiles ? 2 * Math.max(ROUNDS, Math.ceil(2000 / count)) : ROUNDS;
  for (let round = 0; round < rounds; round++) {
    const each = (it.percentiles ?? false) && round % 2 === 1;
    const script = new ScriptDump(folder);
    const calls: Record<string, Call> = {
      ours: (i) => ours(dump, NAMES[i & 63], pool[i & 3]),
      peer: (i) => peer(script, NAMES[i & 63], pool[i & 3]),
      copy: (i) => ring.set(pool[i & 3], (((round * count + i) * bytes) / 4) % (ring.length - bytes / 4)),
    };
    for (const [name, call] of Object.entries(calls)) {
      samples[name][Number(each)].push(burst(call, count, each));
      if (name === 'ours') await dump.flush();
    }
    script.remove();
  }
  rmSync((await dump.finalize()).path, { recursive: true });

  const tail = (name: string): string =>
    [0.5, 0.999]
      .map((fraction) => percentile(samples[name][1].slice(1).flat(), fraction).toPrecision(2))
      .map(Number)
      .join(' and ');
  return {
    work: `${it.work}, ${sizeName(bytes)}`,
    unit: 'µs',
    ours: median(samples.ours[0].flat()),
    peer: { name: it.peerName ?? 'script', cost: median(samples.peer[0].flat()) },
    limit: { name: 'copy', cost: median(samples.copy[0].flat()) },
    target: it.target,
    remark: it.percentiles ? `p50 and p99.9: ${tail('ours')}; the script's ${tail('peer')}` : undefined,
  };
}

const plain: Case['ours'] = (dump, name, data) => dump.record(name, { data, shape: [1, data.length] });
const raw = (data: Float32Array): Uint8Array => new Uint8Array(data.buffer);

const withStats: Pick<Case, 'peer' | 'peerName'> = {
  peerName: 'JS loop and a line',
  peer: (script, name, data) => script.writeLine({ name, stats: statsInJs(data) }),
};

/** The loop takes the bits of a 16-bit float for its value, so the peer is spared decoding them. */
const numbersIn = (dtype: Dtype, buffer: ArrayBufferLike): ArrayLike<number> =>
  dtype === 'int8' ? new Int8Array(buffer) : dtype === 'int32' ? new Int32Array(buffer) : new Uint16Array(buffer);

/** What a script does with a strided matrix before it can write it. */
function contiguous<Values extends Float32Array | Uint16Array>(
  data: Values,
  [rows, columns]: number[],
  [down, across]: number[],
): Values {
  const out = new (data.constructor as new (length: number) => Values)(rows * columns);
  for (let row = 0; row < rows; row++)
    for (let column = 0; column < columns; column++) out[row * columns + column] = data[row * down + column * across];
  return out;
}

function strided(work: string, bytes: number, dtype: 'float32' | 'float16', shape: number[], strides: number[]): Case {
  const typed = (data: Float32Array) => (dtype === 'float32' ? data : new Uint16Array(data.buffer));
  return {
    work,
    bytes,
    ours: (dump, name, data) => dump.record(name, { data: typed(data), dtype, shape, strides }),
    peer: (script, name, data) => script.record(name, contiguous(typed(data), shape, strides), shape, dtype),
  };
}

const CASES: Case[] = [
  { work: '`record`', bytes: 64, ours: plain },
  { work: '`record`', bytes: 256, ours: plain, percentiles: true, target: { ahead: 10 } },
  { work: '`record`', bytes: 3 * KiB, ours: plain },
  { work: '`record`', bytes: 16 * KiB, ours: plain, percentiles: true, target: { ahead: 4 } },
  { work: '`record`', bytes: MiB, ours: plain, percentiles: true, target: { ahead: 2, within: 1.3 } },
  { work: '`record`', bytes: 24 * MiB, ours: plain },
  ...(['float16', 'bfloat16', 'int8', 'int64'] satisfies Dtype[]).map(
    (dtype): Case => ({
      work: `\`record\` of ${dtype}`,
      bytes: 256 * KiB,
      ours: (dump, name, data) => dump.record(name, { data: raw(data), dtype }),
    }),
  ),
  strided('`record`, transposed', 16 * KiB, 'float32', [64, 64], [1, 64]),
  strided('`record`, transposed', 4 * MiB, 'float32', [1024, 1024], [1, 1024]),
  strided('`record` of float16, transposed', 600 * KiB, 'float16', [640, 480], [1, 640]),
  strided('`record`, planes to pixels', 588 * KiB, 'float32', [224 * 224, 3], [1, 224 * 224]),
  strided('`record`, all but the last column', 1 * MiB, 'float32', [512, 511], [512, 1]),
  ...[256, MiB].map(
    (bytes): Case => ({
      work: '`record` at level `stats`',
      bytes,
      options: { level: 'stats' },
      ours: plain,
      ...withStats,
    }),
  ),
  {
    work: '`record` at level `stats`, transposed',
    bytes: MiB,
    options: { level: 'stats' },
    ours: (dump, name, data) => dump.record(name, { data, shape: [512, 512], strides: [1, 512] }),
    ...withStats,
  },
  ...(['float16', 'bfloat16', 'int8', 'int32'] satisfies Dtype[]).map(
    (dtype): Case => ({
      work: `\`record\` of ${dtype} at level \`stats\``,
      bytes: 256 * KiB,
      options: { level: 'stats' },
      ours: (dump, name, data) => dump.record(name, { data: raw(data), dtype }),
      peerName: withStats.peerName,
      peer: (script, name, data) => script.writeLine({ name, stats: statsInJs(numbersIn(dtype, data.buffer)) }),
    }),
  ),
  {
    work: '`record` at level `marked`, marked',
    bytes: 16 * KiB,
    options: { level: 'marked' },
    ours: (dump, name, data) => dump.record(name, data, { mark: true }),
  },
  ...(['full', 'stats', 'marked'] as const).flatMap((level) =>
    [256, 256 * KiB].map(
      (bytes): Case => ({
        work: `a task with one new output at level \`${level}\``,
        bytes,
        options: { level },
        ours(dump, name, data) {
          data[0]++;
          dump.beginTask(name, { mark: level === 'marked' }).end({ out: data });
        },
        ...(level === 'stats' && withStats),
      }),
    ),
  ),
];

function* unrecorded(folder: string): Generator<Row> {
  const data = noise(64);
  const cases: [string, CollectorOptions, number?][] = [
    ['level `off`', { level: 'off' }, 20],
    ['a step that is not sampled', { steps: '5' }, 20],
    ['level `marked`, not marked', { level: 'marked' }],
    ['a name that is excluded', { exclude: 'encoder/*' }],
  ];
  for (const [work, options, under] of cases) {
    const dump = new TensorDumpCollector({ dir: folder, ...options });
    const bursts = Array.from({ length: ROUNDS }, () => {
      // A loop of its own: through `burst`, the indirect call would cost more than what is measured.
      const start = performance.now();
      for (let i = 0; i < 1e6; i++) dump.record(NAMES[i & 63], data);
      return (performance.now() - start) / 1000;
    });
    yield {
      work: `\`record\` with ${work}`,
      unit: 'ns',
      ours: 1000 * median(bursts.flat()),
      target: under ? { under } : undefined,
    };
    dump.finalizeSync();
  }
}

export const suite: Suite = async function* (folder) {
  for (const it of CASES) yield await measure(folder, it);
  yield* unrecorded(folder);
};
