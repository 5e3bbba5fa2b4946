// What a release wrote opens, whole, in every later one. scripts/make-golden.ts shows what went into these dumps.
import { cpSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { bytesOf, contents } from '../support/dump.js';
import { scratch } from '../support/scratch.js';

const ramp = (length: number) => Float32Array.from({ length }, (_, i) => i);

describe.each([
  [1, false],
  [1, true],
  [2, false],
  [2, true],
])('format version %i, with verify %s', (version, verify) => {
  const sinceVersion2 = (...items) => (version >= 2 ? items : []);

  function open(name: string) {
    const copy = scratch();
    cpSync(join(import.meta.dirname, '..', 'golden', `v${version}`, name), copy, { recursive: true });
    return contents(copy, { verify });
  }

  function expectRamps(tensors, first: number, count: number) {
    const expected = Array.from({ length: count }, (_, i) => [
      `t${first + i}`,
      bytesOf(ramp(1000).fill(first + i, 999)).toString('hex'),
    ]);
    expect(tensors.map((tensor) => [tensor.name, bytesOf(tensor.read()).toString('hex')])).toEqual(expected);
  }

  test('a complete dump has every dtype and every kind of frame', () => {
    const dump = open('complete');
    expect(dump).toMatchObject({
      status: 'complete',
      recorded: version >= 2 ? 32 : 31,
      dropped: 1,
      unfinished: [{ name: 'open', step: 1 }],
    });
    expect(dump.streams).toMatchObject([{ host: 'golden', rank: 3, level: 'full', format: version }]);
    for (const tensor of dump.tensors.slice(0, 25)) {
      const width = tensor.byteLength / 2;
      expect([tensor.dtype, bytesOf(tensor.read())]).toEqual([tensor.name, Buffer.alloc(2 * width).fill(1, width)]);
    }
    const inLayer = { step: 1, model: 'model', task: 'layer' };
    expect(dump.events.slice(25)).toMatchObject([
      { name: 'strided 层', shape: [3, 2], strides: [-1, 3], marked: true },
      { cause: 'filtered' },
      { cause: 'dropped', count: 1 },
      { name: 'pieces', stats: { zeros: 1, max: 4999, mean: 2499.5 } },
      { kind: 'begin', name: 'layer', details: { op: 'Div', scalars: { by: 0 } } },
      { name: 'w', role: 'input', ...inLayer },
      { name: 'again', role: 'input', ...inLayer },
      { name: 'y', role: 'output', stats: { nan: 1, firstNaN: 1 }, ...inLayer },
      { kind: 'end', error: null },
      { kind: 'begin', name: 'broken' },
      { name: 'z', partial: true },
      { kind: 'end', error: 'boom' },
      ...sinceVersion2(
        {
          kind: 'begin',
          replayed: true,
          nanUse: 'discards',
          edges: [
            { kind: 'named', source: 29 },
            { kind: 'named', source: null },
          ],
        },
        { name: 'mended', replayed: true },
        { kind: 'end' },
        { kind: 'disagreement', outputs: ['mended'], cause: 'random', step: 1, model: 'model' },
      ),
      { cause: 'skipped', count: 2, reason: 'a sequence' },
      { kind: 'note', message: 'a note' },
      { kind: 'begin', name: 'open' },
    ]);
    expect(dump.tensors.slice(25).map((tensor) => tensor.read())).toEqual([
      Float32Array.of(2, 5, 1, 4, 0, 3),
      ramp(5000),
      ramp(300),
      ramp(300),
      Float32Array.of(1, Number.NaN),
      ramp(2),
      ...sinceVersion2(ramp(2)),
    ]);
  });

  test('a killed dump goes on from its segment into its arena', () => {
    const dump = open('killed');
    expect(dump).toMatchObject({ status: 'killed', recorded: 21, holes: [], unfinished: [{ name: 'hangs' }] });
    expectRamps(dump.tensors.slice(0, 20), 0, 20);
  });

  test('an evicted dump has its end and its first NaN', () => {
    const { tensors, ...dump } = open('evicted');
    expect(dump).toMatchObject({ status: 'aborted', reason: 'exit code 1', recorded: 31, overwritten: 21 });
    expect(tensors[0].read()).toEqual(Float32Array.of(Number.NaN));
    expectRamps(tensors.slice(1), 21, 9);
  });
});

describe('format version 1 has no edges', () => {
  const check = (name: string) => checkDump(join(import.meta.dirname, '..', 'golden', 'v1', name));

  test('so they are inferred, by name in a graph and by statistics outside it', () => {
    expect(check('graph')).toMatchObject({
      discarded: { count: 1, first: [{ task: { op: 'Log' }, guard: 'Where' }] },
      nanOrigin: { kind: 'born', cause: '0 times Inf', fromInf: { task: { op: 'Exp' } } },
    });
  });

  test('and where two runs at once have a feed of one name, neither is taken for the other', () => {
    expect(check('concurrent').nanOrigin).toMatchObject({
      kind: 'seen',
      cause: null,
      task: { inputs: [{ tensor: null }, { tensor: null }] },
    });
  });
});
