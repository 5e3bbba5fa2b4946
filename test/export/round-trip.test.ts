import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { unzipSync } from 'fflate';
import { describe, expect, test } from 'vitest';
import { writeSafetensors } from '../../lib/export/safetensors.js';
import { diffDumps, exportDump, openDump } from '../../lib/index.js';
import { DTYPES_BY_CODE } from '../../lib/tensor/dtypes.js';
import { bytesOf } from '../support/dump.js';
import { tensorsOf } from '../support/files.js';
import { PYTHON, python } from '../support/python.js';
import { recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const FORMATS = ['npy', 'npz', 'safetensors'];
const NAMES = [
  ...['a/b', 'a_b', 'A_B', '../x', '层1', 'n'.repeat(1000), `${'n'.repeat(999)}m`, '层'.repeat(300)],
  ...['/etc/x', '..', '.hidden', '-rf', 'C:\\x', 'NUL', 'x', 'x.npy', 'x@0', 'x', 'x', 'x@0~2', '10', '2'],
  ...['__metadata__', '__proto__', 'tensordump.json', 'a\nb"\0', '\u00e9', 'e\u0301', 'ß', 'SS'],
];

function contents(path: string) {
  using dump = openDump(path);
  return Array.from(dump.tensors(), (tensor) => {
    const { name, step, model, task, role, rank, dtype, shape } = tensor;
    return { name, step, model, task, role, rank, dtype, shape, bytes: bytesOf(tensor.read()).toString('base64') };
  });
}

/** Every dtype, with three elements each so that the next is not aligned, and a scalar and an empty tensor. */
function everyDtype(dump) {
  for (const { name, kind, bits, bytes, array } of DTYPES_BY_CODE) {
    const narrow = kind === 'int' ? [1, -2, 0] : [1, 0, 1];
    const pattern = Uint8Array.from({ length: 3 * bytes }, (_, i) =>
      bits < 8 || kind === 'bool' ? narrow[i] : 37 * i + 5,
    );
    dump.record(name, { data: new array(pattern.buffer), dtype: name, shape: [3, 1] });
  }
  dump.record('scalar', { data: Float32Array.of(Number.NaN), shape: [] });
  dump.record('empty', { data: new Float32Array(0), shape: [0, 2] });
}

const withNames = (names) => (dump) => {
  for (const [i, name] of names.entries()) dump.record(name, Int32Array.of(i));
};

async function exported(run: string, format: string): Promise<string> {
  const out = join(scratch(), format === 'npy' ? 'out' : `out.${format}`);
  await exportDump(run, { format, out });
  return out;
}

describe.for(FORMATS)('%s', (format) => {
  test('every dtype, repeated names, tasks and steps read back as they were, and diff finds no difference', async () => {
    const run = recordRun(
      (dump) => {
        everyDtype(dump);
        withNames(NAMES)(dump);
        for (let step = 0; step < 3; step++, dump.nextStep()) {
          const x = Float32Array.from({ length: 300_000 }, (_, i) => i + step);
          dump.beginTask('double', { inputs: { x } }).end({ x: x.map((value) => 2 * value) });
        }
      },
      { rank: 3 },
    );
    const out = await exported(run, format);
    const original = contents(run);
    expect(original.length).toBe(DTYPES_BY_CODE.length + 2 + NAMES.length + 6);
    expect(contents(out)).toEqual(original);
    expect(diffDumps(run, out)).toMatchObject({ equal: true, compared: original.length, onlyInA: [], onlyInB: [] });
    expect(readdirSync(join(out, '..')).length).toBe(1);
  });

  test('thousands of tensors read back as they were', async () => {
    const run = recordRun((dump) => {
      for (let i = 0; i < 4500; i++) {
        dump.record(`t${i % 700}`, i % 3 ? Int32Array.of(i) : Int16Array.of(i, 1));
        if (i % 700 === 699) dump.nextStep();
      }
    });
    const out = await exported(run, format);
    expect(JSON.stringify(contents(out))).toBe(JSON.stringify(contents(run)));
    expect(new Set(tensorsOf(out).map(({ series }) => series)).size).toBe(700);
  });

  test('any names survive', async () => {
    const pieces = fc.constantFrom('a', 'A', '.', '/', '@0', '~2', '%2F', '.npy', '\\', '😀');
    const names = fc.array(fc.string({ unit: pieces, maxLength: 3 }), { minLength: 1, maxLength: 30 });
    const property = fc.asyncProperty(names, async (given) => {
      const source = join(scratch(), 'in.safetensors');
      const tensors = given.map((name, i) => ({ name, dtype: 'int32', shape: [1], data: Int32Array.of(i) }));
      writeSafetensors(source, tensors);
      const found = contents(await exported(source, format));
      expect(found.map(({ name, bytes }) => [name, bytes])).toEqual(
        tensors.map(({ name, data }) => [name, bytesOf(data).toString('base64')]),
      );
    });
    await fc.assert(property, { seed: 1, numRuns: 25 });
  });
});

test('an int4 that was recorded as its bare bits is written with its sign', async () => {
  const run = recordRun((dump) => dump.record('x', { data: Int8Array.of(0x0f, 0x07), dtype: 'int4' }));
  expect([...readFileSync(join(await exported(run, 'npy'), 'x.npy')).subarray(-2)]).toEqual([0xff, 7]);
});

test('the files of an npy export are plain, visible and distinct where case is not told apart', async () => {
  const files = readdirSync(await exported(recordRun(withNames(NAMES)), 'npy'));
  expect(new Set(files.map((file) => file.normalize().toUpperCase())).size).toBe(NAMES.length + 1);
  expect(files.filter((file) => /^[.-]|[\\/:"\n]|^nul\./i.test(file))).toEqual([]);
  expect(files).toEqual(expect.arrayContaining(['a_b.npy', 'a_b@0.npy', 'A_B@0~2.npy', '层1.npy', 'x.npy']));
});

test('no member of an npz would be unzipped outside its folder', async () => {
  const members = Object.keys(unzipSync(readFileSync(await exported(recordRun(withNames(NAMES)), 'npz'))));
  expect(members.length).toBe(NAMES.length);
  expect(members.filter((name) => /^\/|^.:|\\|(^|\/)\.\.\//.test(name))).toEqual([]);
  expect(members).toEqual(expect.arrayContaining(['a/b.npy', 'A_B.npy', '%2E%2E/x.npy']));
});

test('writeSafetensors makes its folder, replaces the file and refuses values that miss the shape', () => {
  const path = join(scratch(), 'new', 'x.safetensors');
  const tensor = { name: 'x', dtype: 'int16', shape: [2] };
  writeSafetensors(path, [{ ...tensor, data: Int16Array.of(7, 7) }]);
  writeSafetensors(path, [{ ...tensor, data: Int16Array.of(1, 2, 3).subarray(1) }]);
  expect(() => writeSafetensors(path, [{ ...tensor, data: Int16Array.of(1) }])).toThrow(/expected 4 bytes/);
  expect(tensorsOf(path).map((t) => [...t.read()])).toEqual([[2, 3]]);
});

describe.skipIf(!PYTHON)('in Python', () => {
  const LOADERS = {
    npy: `arrays = {f.stem: np.load(f) for f in pathlib.Path('out').glob('*.npy')}`,
    npz: `arrays = dict(np.load('out.npz'))`,
  };
  const OPAQUE = /bfloat16|float8|float4/;

  test.for(['npy', 'npz'])('NumPy reads %s exactly', async (format) => {
    const run = recordRun((dump) => {
      everyDtype(dump);
      withNames(NAMES)(dump);
    });
    const printed = await python(
      `import base64, json, pathlib, numpy as np
${LOADERS[format]}
print(json.dumps([[k, a.dtype.name, a.shape, base64.b64encode(a.tobytes()).decode()] for k, a in arrays.items()]))`,
      join(await exported(run, format), '..'),
    );
    const found = JSON.parse(printed);
    const expected = contents(run).map(({ name, dtype, shape, bytes }) => {
      const numpyName = OPAQUE.test(dtype) ? `void${dtype === 'bfloat16' ? 16 : 8}` : dtype.replace(/int[24]$/, 'int8');
      return [name, numpyName, shape, bytes];
    });
    expect(found).toEqual(expect.arrayContaining(expected.slice(0, -NAMES.length)));
    expect(found.map((row) => row[3]).sort()).toEqual(expected.map((row) => row[3]).sort());
  });

  test('the safetensors library reads safetensors exactly, and every tensor is aligned', async () => {
    const run = recordRun((dump) => {
      everyDtype(dump);
      withNames(NAMES)(dump);
    });
    const out = await exported(run, 'safetensors');
    const printed = await python(
      `import base64, json, safetensors
tensors = safetensors.deserialize(open('out.safetensors', 'rb').read())
print(json.dumps({k: [t['dtype'], t['shape'], base64.b64encode(t['data']).decode()] for k, t in tensors}))`,
      join(out, '..'),
    );
    const found = JSON.parse(printed);
    const original = contents(run);
    for (const { name, bytes } of original.slice(0, -NAMES.length)) expect(found[name][2], name).toBe(bytes);
    expect(
      Object.values(found)
        .map((row) => row[2])
        .sort(),
    ).toEqual(original.map(({ bytes }) => bytes).sort());
    expect(DTYPES_BY_CODE.map(({ name }) => found[name][0]).join(' ')).toBe(
      'BOOL I8 I8 I8 I16 I32 I64 U8 U8 U8 U16 U32 U64 F16 BF16 F32 F64 C64 F64 ' +
        'F8_E4M3 F8_E4M3FNUZ F8_E5M2 F8_E5M2FNUZ F8_E8M0 U8',
    );
    expect(['float32', 'complex128', 'scalar'].map((name) => found[name][1])).toEqual([[3, 1], [3, 1, 2], []]);
    const wide = tensorsOf(out).filter((tensor) => tensor.byteLength >= 2 * tensor.size && tensor.size > 0);
    expect(wide.filter((t) => t.extents()[0].offset % Math.min(8, t.byteLength / t.size) !== 0)).toEqual([]);
  });
});
