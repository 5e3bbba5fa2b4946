import { describe, expect, test } from 'vitest';
import { diffDumps } from '../../lib/index.js';
import { saved } from '../support/files.js';
import { recordRun } from '../support/record.js';
import { fileOf, named } from './runs.js';

describe('pairs of names', () => {
  const runs = () => [named({ 'fc/out': 1, x: 2, same: 3 }), named({ 'fc.层': 1, y: 2, same: 3 })];

  test.each([
    ['names.json', '{"fc/out": "fc.层", "x": "y"}'],
    ['names.json', '\ufeff[["fc/out", "fc.层"], ["x", "y"]]'],
    ['names.csv', '\ufeffnode,torch\r\n"fc/out", fc.层\r\n,\r\nx,y,\r\n'],
    ['names.csv', 'fc/out;fc.层\nx;y'],
    ['names.txt', '# layers\nfc/out\tfc.层\n\nx   y\n'],
    ['names.csv', 'Layers of the model\nExported: Monday, by us\n\nnode,torch\nfc/out,fc.层\nx,y\nTotal: 2\n'],
    ['names.csv', 'sep=;\r\nnode;torch\r\nfc/out;fc.层\r\nx;y\r\n'],
    ['names.csv', ',node,,torch,note\n,fc/out,,fc.层,\n,x,,y,checked\n'],
    ['names.csv', '1,fc/out,fc.层\n2,x,y\n'],
    ['names.csv', 'torch,node\nfc.层,fc/out\ny,x\n'],
    ['names.json', '{"fc.层": "fc/out", "y": "x"}'],
    ['names.md', '| node | torch |\n| --- | --- |\n| fc/out | fc.层 |\n| x | y |\n'],
    ['names.txt', 'Names of the layers\nnode torch\nfc/out fc.层\nx y\n'],
  ])('are read from %s: %j', (file, text) => {
    expect(diffDumps(...runs(), { names: saved(file, text) })).toMatchObject({ equal: true, compared: 3, notes: [] });
  });

  test.each([
    ['first', (i) => i < 6],
    ['last', (i) => i >= 3],
  ])('are a finding if the %s six of nine are mistyped', (_, isMistyped) => {
    const nine = [...Array(9).keys()];
    const layers = (prefix) => Object.fromEntries(nine.map((i) => [prefix + i, i]));
    const rows = (typo) => `a,b\n${nine.map((i) => `node${i},${isMistyped(i) ? typo : 'layer'}${i}\n`).join('')}`;
    const sides = [named(layers('node')), fileOf(layers('layer'))];
    expect(diffDumps(...sides, { names: saved('names.csv', rows('layer')) })).toMatchObject({ ok: true, compared: 9 });
    const { equal, findings } = diffDumps(...sides, { names: saved('names.csv', rows('lyaer')) });
    expect(equal).toBe(false);
    expect(findings[0].text).toMatch(/^Not equal: 3 pairs agree.*6 pairs of names matched nothing/);
  });

  test.for([
    ['names.csv', 'gro\u0308ße,size\n'],
    ['names.txt', 'gro\u0308ße size\n'],
    ['names.json', '{"gro\u0308ße": " size "}'],
  ])('%s finds a name whose accent is encoded otherwise, or that has spaces around it', ([file, text]) => {
    const sides = ['größe', 'size'].map((name) => recordRun((dump) => dump.record(name, Float32Array.of(1))));
    expect(diffDumps(...sides, { names: saved(file, text) })).toMatchObject({ equal: true, compared: 1 });
  });

  test('are a finding if both of the first are mistyped, which is no heading', () => {
    const sides = [named({ '/fc1/Gemm': 1, logits: 2 }), fileOf({ 'layers.0': 9, head: 2 })];
    const namesWith = (first) => ({ names: saved('names.csv', `${first}\nlogits,head\n`) });
    expect(diffDumps(...sides, namesWith('fc1/Gemm,layer.0')).findings[0].text).toMatch(
      /1 pair of names matched nothing/,
    );
    expect(diffDumps(...sides, namesWith('node,torch')).notes).toEqual([]);
  });

  test('are not blamed for what a filter leaves out', () => {
    const names = { 'fc/out': 'fc.层', x: 'y' };
    expect(diffDumps(...runs(), { names, name: 'x' })).toMatchObject({ ok: true, compared: 1 });
  });

  test('may swap two names, or take one away from its namesake', () => {
    expect(diffDumps(named({ x: 1, y: 2 }), named({ x: 2, y: 1 }), { names: { x: 'y', y: 'x' } }).equal).toBe(true);
    expect(diffDumps(named({ x: 1 }), named({ x: 2, y: 1 }), { names: { x: 'y' } })).toMatchObject({
      different: 0,
      onlyInB: ['x'],
    });
  });

  test.each([
    [{ x: 'why' }, '1 pair of names matched nothing: B has no "why".'],
    [{ y: 'x' }, 'wrong way round'],
  ])('that match nothing are pointed out: %j', (names, note) => {
    expect(diffDumps(...runs(), { names }).notes[0]).toContain(note);
  });

  test.each([
    ['x,y\nx,z\n', 'line 2: "x" is paired with both "y" and "z"'],
    ['x,z\ny,z\n', 'line 2: "z" is paired with both "x" and "y"'],
    ['{"x": 1}', 'entry 1: expected two names'],
    ['{"x": ', 'is not valid JSON'],
    ['\n', 'it has no pair of names'],
    [Buffer.from('\ufeffx,y', 'utf16le'), 'Save it as UTF-8'],
  ])('are refused with the cause: %j', (text, message) => {
    expect(() => diffDumps('a', 'b', { names: saved('names.txt', text) })).toThrow(message);
  });
});
