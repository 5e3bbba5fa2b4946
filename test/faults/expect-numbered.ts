import { createRequire } from 'node:module';
import { join } from 'node:path';
import { expect } from 'vitest';
import { bytesOf } from '../support/dump.js';

export const fixture = (name: string) => join(import.meta.dirname, 'fixtures', name);

export const { numbered } = createRequire(import.meta.url)('./fixtures/numbered.cjs');

/** The tensors are t<first>, t<first + 1> and so on, each with exactly its values. */
export function expectNumbered(tensors, first = 0): void {
  const wrong = tensors.filter((tensor, i) => {
    const values = numbered(first + i);
    const isExact = tensor.name === `t${first + i}` && bytesOf(tensor.read()).equals(bytesOf(values));
    return !isExact || tensor.stats.max !== values.at(-1);
  });
  expect(wrong.map(({ name }) => name)).toEqual([]);
}

/** How many rounds a seeded test makes: few by default, and many under `npm run test:long`. */
export const rounds = (quick: number, long: number): number => (process.env.LONG_TESTS ? long : quick);
