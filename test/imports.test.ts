import { readFileSync } from 'node:fs';
import { join, relative, sep } from 'node:path';
import { expect, test } from 'vitest';
import { filesBelow } from './support/dump.js';
import { ROOT } from './support/process.js';

const LIB = join(ROOT, 'lib');

// As in docs/contributing.md. `top` is the files that lie in lib itself.
const LAYERS = [
  ['top'],
  ['tensor'],
  ['native'],
  ['onnx'],
  ['read', 'record'],
  ['analyze', 'export', 'runtimes'],
  ['viewer', 'testing', 'replay', 'browser'],
  ['listen'],
  ['cli'],
  ['index.ts'],
];

function partOf(path: string): string {
  const [first, ...rest] = relative(LIB, path).split(sep);
  return rest.length > 0 || first.startsWith('index.') ? first.replace(/\.js$/, '.ts') : 'top';
}

const layerOf = (path: string) => LAYERS.findIndex((parts) => parts.includes(partOf(path)));

const sources = filesBelow(LIB).filter((path) => /\.(m?ts|tsx)$/.test(path));

test('every folder of lib has a layer', () => {
  expect(new Set(sources.map(partOf))).toEqual(new Set(LAYERS.flat()));
});

test('a file imports only from its own folder and from lower layers', () => {
  const crossings = sources
    .flatMap((from) =>
      Array.from(readFileSync(from, 'utf8').matchAll(/(?:from |import[ (]|require\()'(\.[^']+\.m?js)'/g), (match) => ({
        from,
        to: join(from, '..', match[1]),
      })),
    )
    .filter(({ from, to }) => partOf(from) !== partOf(to));
  expect(crossings.length).toBeGreaterThan(100);
  expect(crossings.filter(({ from, to }) => layerOf(to) >= layerOf(from))).toEqual([]);
});
