import { mkdirSync, readdirSync, readSync, symlinkSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { zipSync } from 'fflate';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { rowMajor } from '../../../lib/read/files/fortran.js';
import { openFiles } from '../../../lib/read/files/open.js';
import { Workspace } from '../../../lib/read/files/workspace.js';
import { DTYPES } from '../../../lib/tensor/dtypes.js';
import { bytesOf } from '../../support/dump.js';
import { npy, rawNpy, safetensors, saved, tensorsOf } from '../../support/files.js';
import { PYTHON, python } from '../../support/python.js';
import { scratch } from '../../support/scratch.js';

const counting = (count) => Int32Array.from({ length: count }, (_, i) => i);
const scalar = (value) => npy('<i4', [], Int32Array.of(value));
const listed = (path, options) => tensorsOf(path, options).map((t) => [t.name, ...t.read()]);

test('column-major values come out row-major, whatever the shape, slab size and range', () => {
  const shapes = fc.array(fc.integer({ min: 1, max: 6 }), { minLength: 2, maxLength: 5 });
  const property = fc.property(shapes, fc.integer({ min: 1, max: 90 }), fc.nat(), (shape, slab, from) => {
    const size = shape.reduce((a, b) => a * b);
    // Each element holds its own row-major index.
    const stored = counting(size).map((position) => {
      let rest = position;
      return shape.reduce((flat, extent) => {
        const index = rest % extent;
        rest = (rest - index) / extent;
        return flat * extent + index;
      }, 0);
    });
    const source = { readInto: (target, at) => target.set(bytesOf(stored).subarray(at, at + target.length)) };
    const workspace = new Workspace();
    const values = rowMajor(workspace, source, DTYPES.int32, shape, 4 * slab);
    for (const first of [from % size, 0]) {
      const target = new Int32Array(size - first);
      values.readInto(bytesOf(target), 4 * first);
      expect(target.join()).toBe(counting(size).subarray(first).join());
    }
    workspace.close();
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

test('the first NaN of a Fortran-ordered tensor has its row-major index', () => {
  const [tensor] = tensorsOf(saved('f.npy', npy('<f4', [2, 3], Float32Array.of(0, NaN, 0, 0, NaN, -7), true)));
  expect(tensor).toMatchObject({ finite: false, maxAbs: 7, stats: { nan: 2, firstNaN: 2 } });
});

test.for([0, 6])('any range of bytes can be read, in any order, from an npz of level %i', (level) => {
  const values = bytesOf(counting(300_000));
  const archive = zipSync({ 'x.npy': npy('>i4', [300_000], Buffer.from(values).swap32()) }, { level });
  const [tensor] = tensorsOf(saved('x.npz', archive));
  const property = fc.property(fc.nat(values.length - 100_000), fc.nat(100_000), (offset, length) => {
    const target = Buffer.alloc(length);
    tensor.readInto(target, offset);
    return target.equals(values.subarray(offset, offset + length));
  });
  fc.assert(property, { seed: 1, numRuns: 30 });
  expect(tensor.stats).toMatchObject({ zeros: 1, max: 299_999, mean: expect.closeTo(149_999.5) });
  expect(() => tensor.readInto(new Uint8Array(8), values.length - 4)).toThrow(/a range within/);
});

test.for([
  ['>u2', 'swap16'],
  ['>f4', 'swap32'],
  ['>c8', 'swap32'],
  ['>i8', 'swap64'],
  ['>c16', 'swap64'],
])('big-endian %s is turned around, whatever its length', ([descr, swap]) => {
  for (const size of [1, 7, 1003]) {
    const stored = Buffer.from(Uint8Array.from({ length: size * descr.slice(2) }, (_, i) => i));
    const [tensor] = tensorsOf(saved('x.npy', npy(descr, [size], stored)));
    expect(bytesOf(tensor.read()).toString('hex')).toBe(stored[swap]().toString('hex'));
  }
});

test('extents are given exactly where the bytes lie as they are, with no checksum to test', () => {
  const values = counting(6);
  const plain = npy('<i4', [2, 3], values);
  const lyingAsTheyAre = [
    saved('a.npy', plain),
    saved('a.npy', npy('<i4', [1, 6], values, true)),
    saved('a.safetensors', safetensors({ a: { dtype: 'I32', shape: [6], data_offsets: [0, 24] } }, values)),
    saved('a.pb', Buffer.concat([Buffer.from('080610064a18', 'hex'), bytesOf(values)])),
  ];
  for (const path of lyingAsTheyAre) {
    const [{ fd, offset, bytes }] = tensorsOf(path)[0].extents();
    const found = new Int32Array(bytes / 4);
    readSync(fd, found, 0, bytes, offset);
    expect(found).toEqual(values);
  }
  const others = [
    saved('a.npy', npy('>i4', [2, 3], values)),
    saved('a.npy', npy('<i4', [2, 3], values, true)),
    saved('a.npz', zipSync({ 'a.npy': plain })),
    saved('a.npz', zipSync({ 'a.npy': plain }, { level: 0 })),
  ];
  expect(others.map((path) => tensorsOf(path)[0].extents())).toEqual([null, null, null, null]);
});

test('headers of Python 2 and of other writers are read', () => {
  const header = '{"shape":(2L, 1L),"fortran_order":False,"descr":"=i4"}';
  expect(tensorsOf(saved('x.NPY', rawNpy(header, counting(2))))).toMatchObject([{ name: 'x', shape: [2, 1] }]);
});

test('arrays saved one after another into one .npy are all read', () => {
  expect(listed(saved('x.npy', Buffer.concat([scalar(1), scalar(2)])))).toEqual([
    ['x', 1],
    ['x', 2],
  ]);
});

test.for([
  ['npy', scalar(1)],
  ['npz', zipSync({ 'x.npy': scalar(1) })],
])('bytes after the end of an .%s are ignored, as NumPy ignores them', ([extension, content]) => {
  expect(listed(saved(`x.${extension}`, Buffer.concat([content, Buffer.alloc(100)])))).toEqual([['x', 1]]);
});

test('safetensors keep the order of a writer that chose one, and F4 is unpacked', () => {
  const entry = (at) => ({ dtype: 'F4', shape: [2], data_offsets: [at, at + 1] });
  const file = safetensors({ z: entry(0), 10: entry(1), a: entry(2) }, Uint8Array.of(0x21, 0x43, 0x65));
  expect(listed(saved('x.safetensors', file)).flat()).toEqual(['z', 1, 2, '10', 3, 4, 'a', 5, 6]);
});

describe('a folder', () => {
  test('gives its files in natural order, by their paths, and passes over what is not a tensor', () => {
    const folder = scratch();
    for (const sub of ['block', 'node_modules', '.git']) mkdirSync(join(folder, sub));
    const names = ['layer10', 'layer2', 'block/out', 'node_modules/x', '.git/x', '._layer2'];
    for (const [i, name] of names.entries()) writeFileSync(join(folder, `${name}.npy`), scalar(i));
    writeFileSync(join(folder, 'model.onnx'), 'a model');
    writeFileSync(join(folder, 'more.npz'), zipSync({ 'w.npy': scalar(9), 'notes.txt': new Uint8Array(1) }));
    symlinkSync(folder, join(folder, 'loop'));
    symlinkSync('layer2.npy', join(folder, 'link.npy'));
    expect(listed(folder).flat()).toEqual(['block/out', 2, 'layer2', 1, 'layer10', 0, 'link', 1, 'w', 9]);
  });

  test('with no such files, a missing path and another kind of file are not ours', () => {
    const other = saved('notes.txt', 'text');
    for (const path of [other, join(other, '..'), `${other}.npy`]) expect(openFiles(path, {})).toBeUndefined();
  });

  test.runIf(process.platform === 'linux')('of many files holds few descriptors, and none once closed', () => {
    const folder = scratch();
    for (let i = 0; i < 600; i++) writeFileSync(join(folder, `${i}.npy`), scalar(i));
    const open = () => readdirSync('/proc/self/fd').length;
    const before = open();
    const dump = openFiles(folder, {});
    const tensors = [...dump.tensors()];
    expect(tensors.map((t) => t.read()[0])).toEqual([...counting(600)]);
    expect(open() - before).toBeLessThanOrEqual(40);
    dump.close();
    expect(open()).toBe(before);
    expect(() => tensors[0].read()).toThrow(/closed/);
  });
});

test('a tensor past 4 GiB opens, and its end can be read', () => {
  const header = npy('<i4', [2 ** 31]);
  const path = saved('sparse.npy', header);
  truncateSync(path, header.length + 2 ** 33 - 4);
  writeFileSync(path, Int32Array.of(7), { flag: 'a' });
  const last = new Int32Array(2);
  tensorsOf(path)[0].readInto(bytesOf(last), 2 ** 33 - 8);
  expect([...last]).toEqual([0, 7]);
});

describe.skipIf(!PYTHON)('files from Python', () => {
  test('the dtypes of ml_dtypes are read, with the dtype option where they are opaque', async () => {
    const folder = scratch();
    await python(
      `import numpy as np, ml_dtypes
for name in ['int4', 'int2', 'float8_e5m2', 'float8_e4m3fn', 'float4_e2m1fn', 'bfloat16']:
    np.save(name, np.array([-2, 1]).astype(getattr(ml_dtypes, name)))`,
      folder,
    );
    for (const dtype of ['int4', 'int2', 'float8_e4m3fn', 'float4_e2m1fn', 'float8_e5m2', 'bfloat16']) {
      const options = ['float8_e5m2', 'bfloat16'].includes(dtype) ? {} : { dtype };
      expect(tensorsOf(join(folder, `${dtype}.npy`), options)).toMatchObject([{ dtype, stats: { min: -2, max: 1 } }]);
    }
    expect([...tensorsOf(join(folder, 'int4.npy'), { dtype: 'int4' })[0].read()]).toEqual([-2, 1]);
  });

  test('a Fortran-ordered tensor of several slabs is read from a deflated npz', async () => {
    const folder = scratch();
    await python(
      `import numpy as np, zipfile
with zipfile.ZipFile('x.npz', 'w', zipfile.ZIP_DEFLATED, compresslevel=1) as z, z.open('x.npy', 'w') as f:
    np.save(f, np.asfortranarray((np.arange(3 * 1500 * 1500) % 1009).astype('<f8').reshape(3, 1500, 1500)))`,
      folder,
    );
    const values = tensorsOf(join(folder, 'x.npz'))[0].read();
    expect(values.length).toBe(3 * 1500 * 1500);
    expect(values.findIndex((value, i) => value !== i % 1009)).toBe(-1);
  });

  test("archives of Python's zipfile are read: with a comment, other extra fields, and members past 4 GiB", async () => {
    const folder = scratch();
    await python(
      `import numpy as np, zipfile
for name, start in [('near', 0), ('far', 2 ** 32)]:
    with open(name + '.npz', 'wb') as file:
        file.seek(start)
        with zipfile.ZipFile(file, 'w') as z:
            z.comment = b'c' * 65535
            for i, method in enumerate([zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED]):
                info = zipfile.ZipInfo(f'{name}{i}.npy')
                info.compress_type, info.extra = method, b'UT\\x01\\x00\\x00'
                with z.open(info, 'w', force_zip64=True) as f:
                    np.save(f, np.array([i, 7], 'i4'))`,
      folder,
    );
    expect(listed(folder).flat()).toEqual(['far0', 0, 7, 'far1', 1, 7, 'near0', 0, 7, 'near1', 1, 7]);
  });

  test('long ONNX fields of varints, and values in a file beside the tensor, are read', async () => {
    const folder = scratch();
    await python(
      `import numpy as np, onnx
from onnx import helper, numpy_helper, external_data_helper, TensorProto as T
values = np.arange(-30000, 30000)
for name, kind in [('a', T.INT64), ('b', T.INT32), ('c', T.INT16)]:
    onnx.save_tensor(helper.make_tensor(name, kind, [60000], values), name + '.pb')
t = numpy_helper.from_array(values.astype('f4'), 'd')
open('weights', 'wb').write(b'pad' + t.raw_data)
external_data_helper.set_external_data(t, 'weights', 3, len(t.raw_data))
t.ClearField('raw_data')
onnx.save_tensor(t, 'd.pb')
onnx.save_tensor(helper.make_tensor('e', T.INT4, [3], [-8, 7, -1]), 'e.pb')`,
      folder,
    );
    const [a, b, c, d, e] = tensorsOf(folder).map((t) => t.read().join());
    const expected = counting(60_000).map((i) => i - 30_000);
    expect([a, b, c, d].map((text) => text === expected.join())).toEqual([true, true, true, true]);
    expect(e).toBe('-8,7,-1');
  });
});

test('the members of a deflated npz share their inflaters, and a damaged one spoils no other', () => {
  const arrays = Array.from({ length: 200 }, (_, i) => [`${i}x.npy`, npy('<i4', [9000], counting(9000).fill(i, 0, 1))]);
  const archive = Buffer.from(zipSync(Object.fromEntries(arrays), { level: 1 }));
  archive.fill(0xff, 2000, 6000);
  // Each inflater that is closed leaves a callback, which holds on to it.
  const deferred = vi.spyOn(process, 'nextTick');
  onTestFinished(() => deferred.mockRestore());
  const [damaged, ...sound] = tensorsOf(saved('x.npz', archive));
  expect(() => damaged.read()).toThrow(/member 0x.npy/);
  expect(sound.map((tensor) => tensor.read()[0])).toEqual([...counting(200).subarray(1)]);
  expect(deferred.mock.calls.length).toBeLessThan(20);
});
