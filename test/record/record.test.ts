import { existsSync, readdirSync, readFileSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { runInNewContext } from 'node:vm';
import fc from 'fast-check';
import { describe, expect, test, vi } from 'vitest';
import { TensorDumpCollector } from '../../lib/index.js';
import { DTYPES_BY_CODE } from '../../lib/tensor/dtypes.js';
import { bytesOf, contents, seeded } from '../support/dump.js';
import { f32, readBack, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const tenValues = Float32Array.from({ length: 10 }, (_, i) => i);

describe('values', () => {
  test('are copied, so the caller may change or transfer the buffer at once', () => {
    const path = recordRun((dump) => {
      const values = f32(1, 2, 3);
      expect(dump.record('x', values)).toBe(true);
      values.fill(9);
      structuredClone(values.buffer, { transfer: [values.buffer] });
    });
    expect(contents(path).tensors[0].read()).toEqual(f32(1, 2, 3));
  });

  test.each([
    [{ shape: [5], strides: [2] }, [0, 2, 4, 6, 8]],
    [{ shape: [3, 2], strides: [1, 3] }, [0, 3, 1, 4, 2, 5]],
    [{ shape: [3], strides: [-4], offset: 9 }, [9, 5, 1]],
    [{ shape: [2, 2], strides: [0, 1], offset: 7 }, [7, 8, 7, 8]],
    [{ shape: [2], offset: 3 }, [3, 4]],
    [{ shape: [], offset: 6 }, [6]],
  ])('with the layout %j are stored in row-major order', (layout, expected) => {
    const tensor = readBack({ data: tenValues, ...layout });
    expect([...tensor.read()]).toEqual(expected);
    expect(tensor.shape).toEqual(layout.shape);
    expect(tensor.strides).toEqual('strides' in layout ? layout.strides : null);
  });

  test('with any strides match a plain loop, in values and in statistics', () => {
    const axis = fc.tuple(fc.integer({ min: 0, max: 14 }), fc.integer({ min: -40, max: 40 }));
    const layouts = fc.sample(fc.array(axis, { maxLength: 4 }), { seed: 1, numRuns: 200 });
    const data = Int32Array.from({ length: 5000 }, (_, i) => i);
    const program = (dump) => {
      for (const axes of layouts)
        dump.record('t', { data, shape: axes.map(([n]) => n), strides: axes.map(([, s]) => s), offset: 2500 });
    };
    const full = contents(recordRun(program, { bufferBytes: 65536 })).tensors;
    const stats = contents(recordRun(program, { level: 'stats' })).tensors;
    for (const [i, axes] of layouts.entries()) {
      const expected = axes.reduce(
        (at, [n, stride]) => at.flatMap((base) => Array.from({ length: n }, (_, k) => base + k * stride)),
        [2500],
      );
      expect(bytesOf(full[i].read()).equals(bytesOf(Int32Array.from(expected)))).toBe(true);
      if (expected.length > 0)
        expect(stats[i].stats.mean).toBeCloseTo(expected.reduce((a, b) => a + b) / expected.length, 8);
    }
  });

  const wasm = new Float32Array(new WebAssembly.Memory({ initial: 1 }).buffer, 64, 3).fill(1.5);
  test.each([
    ['a subarray', tenValues.subarray(3, 6), 'float32'],
    ['a Buffer from the pool', Buffer.from('pooled'), 'uint8'],
    ['shared memory', new Int16Array(new SharedArrayBuffer(8)).fill(-2), 'int16'],
    ['wasm memory', wasm, 'float32'],
    ['an empty array', new Float64Array(0), 'float64'],
    ['an array from another realm', runInNewContext('new BigInt64Array([-1n, 2n ** 62n])'), 'int64'],
    ['a DataView', new DataView(tenValues.buffer, 5, 7), 'uint8'],
  ])('of %s are exact', (_what, data, dtype) => {
    const tensor = readBack(data);
    expect(tensor.dtype).toBe(dtype);
    expect(bytesOf(tensor.read())).toEqual(bytesOf(data));
  });

  test.runIf('Float16Array' in globalThis)('of a Float16Array are exact', () => {
    expect(readBack(new globalThis.Float16Array([1, -2])).read()).toEqual(new Uint16Array([0x3c00, 0xc000]));
  });

  test('of every dtype are exact, also from raw bytes that are not aligned', () => {
    const bytes = new Uint8Array(49).map((_, i) => i % 2).subarray(1);
    const path = recordRun((dump) => {
      for (const { name } of DTYPES_BY_CODE) dump.record(name, { data: bytes, dtype: name });
    });
    const { tensors } = contents(path);
    expect(tensors).toHaveLength(25);
    for (const tensor of tensors) {
      expect(tensor.dtype).toBe(tensor.name);
      expect(bytesOf(tensor.read())).toEqual(bytesOf(bytes));
    }
  });

  test('narrower than a byte are taken packed or one to a byte', () => {
    for (const data of [new Uint8Array([0xf7, 0x08]), new Uint8Array([7, 15, 8]), new Int8Array([7, -1, -8])]) {
      const tensor = readBack({ data, dtype: 'int4', shape: [3] });
      expect([...tensor.read()]).toEqual([7, -1, -8]);
      expect(tensor.stats).toMatchObject({ min: -8, max: 7 });
    }
  });

  test('of a tensor three times the arena are whole, and its statistics span the pieces', () => {
    const random = seeded(1);
    const data = Float32Array.from({ length: 3 * 2 ** 16 }, () => 1e6 + random());
    data[150_001] = Number.NaN;
    const finite = data.filter(Number.isFinite);
    const mean = finite.reduce((a, b) => a + b, 0) / finite.length;
    const std = Math.sqrt(finite.reduce((a, b) => a + (b - mean) ** 2, 0) / finite.length);
    const tensor = readBack(data, { bufferBytes: 2 ** 18 });
    expect(bytesOf(tensor.read()).equals(bytesOf(data))).toBe(true);
    expect(tensor.stats).toMatchObject({ nan: 1, firstNaN: 150_001 });
    expect(tensor.stats.std).toBeCloseTo(std, 8);
    const part = new Uint8Array(70_001);
    tensor.readInto(part, 33_333);
    expect(bytesOf(data).subarray(33_333, 103_334).equals(part)).toBe(true);
  });

  test('of rank 64 keep their shape', () => {
    const shape = [...new Array(63).fill(1), 2];
    expect(readBack({ data: f32(1, 2), shape }).shape).toEqual(shape);
  });
});

describe('bad input', () => {
  const detached = f32(1, 2);
  structuredClone(detached.buffer, { transfer: [detached.buffer] });

  test.each([
    ['SHAPE', { data: tenValues, shape: [11] }],
    ['SHAPE', { data: tenValues, shape: [3, 3] }],
    ['SHAPE', { data: tenValues, shape: [8], offset: 3 }],
    ['SHAPE', { data: tenValues, shape: [-2, -5] }],
    ['SHAPE', { data: tenValues, shape: [2.5, 4] }],
    ['SHAPE', { data: tenValues, shape: '10' }],
    ['SHAPE', { data: f32(1), shape: new Array(65).fill(1) }],
    ['SHAPE', { data: tenValues, shape: [2 ** 32, 2 ** 32], strides: [0, 0] }],
    ['STRIDES', { data: tenValues, shape: [6], strides: [2] }],
    ['STRIDES', { data: tenValues, shape: [2], strides: [-1] }],
    ['STRIDES', { data: tenValues, shape: [2, 5], strides: [1] }],
    ['STRIDES', { data: tenValues, shape: [2], strides: [Number.NaN] }],
    ['STRIDES', { data: tenValues, shape: [1], offset: -1 }],
    ['SHAPE', { data: tenValues, dims: [5, 2] }],
    ['STRIDES', { data: tenValues, shape: [5, 2], stride: [1, 5] }],
    ['DTYPE', { data: tenValues, dtype: 'float33' }],
    ['DTYPE', { data: tenValues, dtype: 'constructor' }],
    ['DTYPE', { data: tenValues, dtype: 'int32' }],
    ['DTYPE', { data: new Uint8Array(6), dtype: 'float32' }],
    ['ARGUMENT', [1, 2, 3]],
    ['ARGUMENT', { data: [1, 2, 3] }],
    ['ARGUMENT', null],
  ])('gets ERR_TENSORDUMP_%s, and nothing is counted: %j', (code, tensor) => {
    const path = recordRun((dump) => {
      const error = { code: `ERR_TENSORDUMP_${code}`, message: expect.stringMatching(/"t": expected .*, received /) };
      expect(() => dump.record('t', tensor as never)).toThrow(expect.objectContaining(error));
    });
    expect(contents(path)).toMatchObject({ events: [], recorded: 0, dropped: 0 });
  });

  test('a buffer that has been transferred is called donated, even if that happens during the call', () => {
    recordRun((dump) => {
      expect(() => dump.record('t', detached)).toThrow(/donated/);
      expect(() => dump.record('t', { data: detached, shape: [2] })).toThrow(/donated/);
      const shrunk = new Float32Array(new ArrayBuffer(16, { maxByteLength: 16 }), 8, 2);
      shrunk.buffer.resize(4);
      expect(() => dump.record('t', shrunk)).toThrow(/donated/);
      const late = new Float32Array(100);
      const inputs = {
        late,
        get other() {
          structuredClone(late.buffer, { transfer: [late.buffer] });
          return f32(1);
        },
      };
      expect(() => dump.beginTask('task', { inputs })).toThrow(/donated/);
    });
  });

  test.each([[''], [7], ['层'.repeat(1366)]])('a name that is empty, too long or no string is refused', (name) => {
    recordRun((dump) => expect(() => dump.record(name as string, f32(1))).toThrow(/1 to 4096 bytes/));
  });
});

describe('a run', () => {
  test('keeps every name apart, and repeated ones in order', () => {
    const names = ['a/b', 'a_b', 'A_B', '../x', '层1', 'n'.repeat(1000), '层'.repeat(1365), 'a\0b', 'a/b'];
    const path = recordRun((dump) => names.map((name, i) => dump.record(name, f32(i))));
    expect(contents(path).tensors.map((tensor) => [tensor.name, tensor.read()[0]])).toEqual(
      names.map((name, i) => [name, i]),
    );
  });

  test.each(['block', 'drop'] as const)(
    'with %s accounts for every tensor of a producer that laps the arena',
    (onFull) => {
      const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 2 ** 18, onFull });
      const data = new Uint32Array(2500);
      const taken = Array.from({ length: 3000 }, (_, i) => i).filter((i) => dump.record('t', data.fill(i)));
      const summary = dump.finalizeSync();
      const { tensors, holes, dropped } = contents(dump.path, { verify: true });
      expect(summary).toMatchObject({ status: 'complete', recorded: taken.length, dropped: 3000 - taken.length });
      expect(tensors.map((tensor) => tensor.read().at(-1))).toEqual(taken);
      expect(holes.reduce((sum, hole) => sum + (hole.count ?? 0), 0)).toBe(dropped);
      expect(dropped).toBe(onFull === 'block' ? 0 : summary.dropped);
    },
  );

  test('marks a drop where it happened', () => {
    const program = (dump) => [10, 100_000, 10].map((length) => dump.record('t', new Float32Array(length)));
    const { events } = contents(recordRun(program, { bufferBytes: 2 ** 16, onFull: 'drop' }));
    expect(events).toMatchObject([
      { kind: 'tensor' },
      { cause: 'dropped', count: 1, reason: 'the buffer was full' },
      { kind: 'tensor' },
    ]);
  });

  test('does not mix with another in the same dir', () => {
    const dir = scratch();
    const dumps = [0, 1].map(() => new TensorDumpCollector({ dir, bufferBytes: 1 }));
    for (const [i, dump] of dumps.entries()) dump.record('t', f32(i));
    expect(dumps.map((dump) => contents(dump.finalizeSync().path).tensors.map((t) => t.read()[0]))).toEqual([[0], [1]]);
  });

  test('has its own folder and its true time under fake timers', async () => {
    const dir = scratch();
    vi.useFakeTimers({ now: 0 });
    try {
      const summaries = await Promise.all(
        [0, 1].map(() => new TensorDumpCollector({ dir, bufferBytes: 1 }).finalize()),
      );
      expect(summaries.map(({ status }) => status)).toEqual(['complete', 'complete']);
    } finally {
      vi.useRealTimers();
    }
    expect(readdirSync(dir).filter((name) => !name.startsWith('19'))).toHaveLength(2);
  });

  test('is private to its owner, ignored by git, and stays in dir whatever its id', () => {
    const dir = scratch();
    const path = recordRun(() => {}, { dir, runId: '../up' });
    expect(join(path, '..')).toBe(dir);
    expect(statSync(path).mode & 0o777).toBe(0o700);
    expect(readFileSync(join(path, '.gitignore'), 'utf8')).toBe('*\n');
  });

  test('gives one summary to every finalize, and takes nothing afterwards', async () => {
    const dump = new TensorDumpCollector({ dir: scratch() });
    dump.record('t', f32(1));
    const flushed = dump.flush();
    const pending = [dump.finalize(), dump.finalize({ status: 'aborted' })];
    expect(dump.record('late', f32(1))).toBe(false);
    const summary = dump.finalizeSync();
    expect(summary).toEqual({ path: dump.path, status: 'complete', recorded: 1, dropped: 0, overwritten: 0 });
    expect(await Promise.all([...pending, flushed, dump.flush()])).toEqual([summary, summary, undefined, undefined]);
  });

  test('at level off makes nothing', async () => {
    const dir = join(scratch(), 'dumps');
    const dump = new TensorDumpCollector({ dir, level: 'off' });
    expect(dump.record('t', f32(1))).toBe(false);
    dump.beginTask('task').end();
    expect(await dump.finalize()).toMatchObject({ status: 'complete', recorded: 0 });
    expect(existsSync(dir)).toBe(false);
  });
});

test.each([1, 2 ** 20, 2 ** 26])(
  'transposed tensors go whole through an arena of %i bytes, and read in turns',
  (bufferBytes) => {
    const [rows, columns] = [3, 400_001];
    const path = recordRun(
      (dump) => {
        for (const first of [0, 1, 2]) {
          const data = Int32Array.from({ length: rows * columns }, (_, i) => first + i);
          dump.record('t', { data, shape: [rows, columns], strides: [1, rows] });
        }
      },
      { bufferBytes },
    );
    const { tensors } = contents(path, { verify: true });
    expect(tensors.map((tensor) => tensor.stats.max)).toEqual([1_200_002, 1_200_003, 1_200_004]);
    const element = new Int32Array(1);
    for (let at = 0; at < rows * columns; at += 99_991) {
      for (const first of [0, 1, 0, 2]) {
        tensors[first].readInto(new Uint8Array(element.buffer), 4 * at);
        expect(element[0]).toBe(first + (at % columns) * rows + Math.floor(at / columns));
      }
    }
  },
);
