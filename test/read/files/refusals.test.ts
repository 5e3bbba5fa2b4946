import { truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { Zip, zipSync } from 'fflate';
import { expect, test } from 'vitest';
import { openFiles } from '../../../lib/read/files/open.js';
import { npy, rawNpy, safetensors, saved, tensorsOf } from '../../support/files.js';
import { scratch } from '../../support/scratch.js';

const hex = (text) => Buffer.from(text, 'hex');
const VALUES = Float32Array.of(1, 2, 3, 4, 5, 6);
const ARRAY = npy('<f4', [2, 3], VALUES);
const f32 = (shape, start, end) => ({ dtype: 'F32', shape, data_offsets: [start, end] });

/** As Git checks out a file that it takes for text, on Windows. */
const withCrLf = (bytes) => Buffer.from(Buffer.from(bytes).toString('latin1').replaceAll('\n', '\r\n'), 'latin1');

/** An archive of one member, whose directory says what it is told to. */
function claiming(claims, content: Uint8Array): Buffer {
  const pieces: Uint8Array[] = [];
  const zip = new Zip((_, piece) => pieces.push(piece));
  const member = { filename: 'x.npy', crc: 0, size: content.length, compression: 0, ...claims };
  zip.add(member);
  member.ondata(null, content, true);
  zip.end();
  return Buffer.concat(pieces);
}

/** Two entries of the directory that point at one member. */
function overlapping(): Buffer {
  const archive = Buffer.from(zipSync({ 'x.npy': npy('|u1', [999], new Uint8Array(999)) }, { level: 0 }));
  const end = archive.subarray(-22);
  end.writeUInt16LE(2, 10);
  return Buffer.concat([archive.subarray(0, -22), archive.subarray(end.readUInt32LE(16), -22), end]);
}

const external = (location) =>
  Buffer.concat([
    hex('080110016a'),
    Buffer.from([12 + location.length, 10, 8]),
    Buffer.from('location'),
    Buffer.from([18, location.length]),
    Buffer.from(location),
  ]);

test.for([
  ['opaque bytes', 'x.npy', npy('<V1', [1], new Uint8Array(1)), 'DTYPE', /--dtype.*float8_e4m3fn/],
  ['long doubles', 'x.npy', npy('<f16', [0]), 'DTYPE', /<f16/],
  ['a pickle in an npz', 'x.npz', zipSync({ 'meta.npy': npy('|O', [1]) }), 'DTYPE', /member meta.npy.*pickle/],
  ['an empty file', 'x.npy', '', 'FORMAT', /numpy.save/],
  ['more than the file holds', 'x.npy', npy('<f8', [2 ** 40], VALUES), 'DAMAGED', /cut short/],
  ['a shape past 2^53', 'x.npy', npy('<f8', [2 ** 40, 2 ** 40]), 'FORMAT', /shape/],
  ['a negative extent', 'x.npy', npy('<f8', [-1]), 'FORMAT', /shape/],
  ['rank 65', 'x.npy', npy('<f4', Array(65).fill(1), VALUES), 'LIMIT', /limit of 64/],
  ['a long npy header', 'x.npy', rawNpy(' '.repeat(70_000)), 'LIMIT', /limit of 65536/],
  ['a long safetensors header', 'x.safetensors', hex('01e1f505000000007b7d'), 'LIMIT', /limit of 100000000/],
  ['offsets that miss the shape', 'x.safetensors', safetensors({ a: f32([7], 0, 24) }, VALUES), 'DAMAGED', /28 bytes/],
  ['offsets past the end', 'x.safetensors', safetensors({ a: f32([7], 0, 28) }, VALUES), 'DAMAGED', /cut short/],
  [
    'shared bytes',
    'x.safetensors',
    safetensors({ a: f32([6], 0, 24), b: f32([1], 4, 8) }, VALUES),
    'DAMAGED',
    /overlap/,
  ],
  ['an .npy that was saved as text', 'x.npy', withCrLf(npy('|u1', [2], Uint8Array.of(1, 2))), 'DAMAGED', /line ends/],
  [
    'a snapshot that was saved as text',
    'x.safetensors',
    withCrLf(safetensors({ a: f32([1], 0, 4) }, Uint8Array.of(10, 0, 128, 63))),
    'DAMAGED',
    /longer than its header.*line ends/,
  ],
  ['an unknown dtype', 'x.safetensors', safetensors({ a: { dtype: 'F6_E2M3' } }), 'DTYPE', /F6_E2M3/],
  ['a header that is a list', 'x.safetensors', safetensors([]), 'FORMAT', /JSON/],
  ['damaged notes', 'x.safetensors', safetensors({ __metadata__: { tensordump: '[1]' } }), 'DAMAGED', /Export it/],
  ['a Git LFS pointer', 'x.safetensors', 'version https://git-lfs.github.com/spec/v1\n', 'FORMAT', /git lfs pull/],
  ['a cut archive', 'x.npz', zipSync({ 'x.npy': ARRAY }).subarray(0, -9), 'DAMAGED', /zip/],
  ['an archive of other things', 'x.npz', zipSync({ 'archive/data.pkl': ARRAY }), 'FORMAT', /data.pkl/],
  ['a wrong checksum', 'x.npz', claiming({ crc: 1 }, ARRAY), 'DAMAGED', /checksum/],
  ['bzip2', 'x.npz', claiming({ compression: 12 }, ARRAY), 'FORMAT', /deflate/],
  [
    'a size that deflate cannot reach',
    'x.npz',
    claiming({ compression: 8, size: 2 ** 31 }, ARRAY),
    'DAMAGED',
    /claims/,
  ],
  ['a zip bomb', 'x.npz', claiming({ compression: 8, size: 2 ** 35 }, ARRAY), 'LIMIT', /expand/],
  ['overlapping members', 'x.npz', overlapping(), 'DAMAGED', /overlap/],
  ['too few ONNX values', 'x.pb', hex('08ffffffff0f10073a020102'), 'DAMAGED', /but it has 16/],
  ['too many ONNX values', 'x.pb', hex('080110073a020102'), 'DAMAGED', /needs 8 bytes/],
  ['a model saved as .pb', 'x.pb', hex('080912026d653a00'), 'FORMAT', /tensordump run/],
  ['values outside the folder', 'x.pb', external('..'), 'NOT_FOUND', /in its folder/],
  ['a model', 'x.onnx', 'model', 'FORMAT', /tensordump run/],
  ['a .pt', 'x.pt', 'PK', 'FORMAT', /pickle.*save_file/],
  ['a .pth', 'x.pth', 'PK', 'FORMAT', /pickle.*save_file/],
  ['a .bin', 'x.bin', 'PK', 'FORMAT', /pickle.*save_file/],
])('%s: refused with the cause', ([, name, content, kind, cause]) => {
  const read = () => tensorsOf(saved(name, content)).map((tensor) => tensor.read());
  expect(read).toThrow(
    expect.objectContaining({ code: `ERR_TENSORDUMP_${kind}`, message: expect.stringMatching(cause) }),
  );
  expect(read).toThrow(name);
});

test('a file that shrinks after it is opened gives an error and not stale bytes', () => {
  const path = saved('x.npy', ARRAY);
  const [tensor] = tensorsOf(path);
  truncateSync(path, ARRAY.length - 1);
  expect(() => tensor.read()).toThrow(/shrank/);
});

const SOUND = [
  ['npy', npy('>f4', [2, 3], VALUES, true)],
  ['npz', zipSync({ 'a.npy': ARRAY, 'b.npy': [ARRAY, { level: 0 }] }, { mtime: '2020-01-01' })],
  ['safetensors', safetensors({ a: f32([2, 2], 0, 16), b: f32([2], 16, 24) }, VALUES)],
  ['pb', hex('0802080210073a0d0102ffffffffffffffffff0104420178')],
  ['pb', hex('080310164201784a0278f1')],
] as const;

test.for(SOUND)('a damaged .%s is read or gets a coded error, and never claims much memory', ([extension, sound]) => {
  const path = join(scratch(), `x.${extension}`);
  const byte = fc.oneof(fc.nat(255), fc.constantFrom(0, 0x39, 0x7f, 0x80, 0xff));
  const edits = fc.array(fc.tuple(fc.nat(sound.length - 1), byte), { maxLength: 4 });
  const outcomes = new Set();
  const property = fc.property(edits, fc.option(fc.nat(sound.length), { freq: 2 }), (changes, length) => {
    const bytes = Buffer.from(sound);
    for (const [at, value] of changes) bytes[at] = value;
    writeFileSync(path, bytes.subarray(0, length ?? undefined));
    let claimed = 0;
    try {
      using dump = openFiles(path, {});
      for (const tensor of dump.tensors()) {
        claimed += tensor.byteLength;
        if (claimed < 2 ** 20) outcomes.add(tensor.read() && tensor.stats && 'read');
      }
    } catch (error) {
      expect(error.code, error.stack).toMatch(/^ERR_TENSORDUMP_/);
      outcomes.add('refused');
    }
    return claimed < 2 ** 20;
  });
  fc.assert(property, { seed: 1, numRuns: 500 });
  expect([...outcomes].sort()).toEqual(['read', 'refused']);
});
