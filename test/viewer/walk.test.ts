// Random clicks and keys. After each, all that the page shows of its tensors is held against the reader.
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatNumber, formatShape } from '../../lib/format.js';
import { openDump } from '../../lib/index.js';
import { labelsOf, open, useChromium } from './browsing.js';
import { CHROMIUM } from './chromium.js';
import { job } from './viewing.js';

const MOVES = process.env.LONG_TESTS ? 3000 : 100;
const SEED = 19;

const KEYS = [...'jjkknp[]]io,.at'];
const TARGETS = [
  'tbody tr[aria-current]',
  'tbody tr[aria-current]',
  '.flow button',
  '.links .chip',
  '.verdict .chip',
  '.charts .u-over',
  '[aria-label="Over the steps"] .u-over',
  'th button',
  '.filters button',
  '[role=tab]',
  '.outlines .entry',
  'Back',
];

const SHAPES = [[2, 3, 4], [6, 4], [24], [2, 2, 2, 3]];

/** Two ranks of four layers. No two tensors have the same range, and in A rank 1 drifts and then meets a NaN. */
const layers = (isFaulty: boolean) =>
  job([0, 1], 9, (dump, rank, step) => {
    let data = Float32Array.from({ length: 24 }, (_, i) => Math.sin(i + step) * 3 ** step + rank);
    dump.record('x', data);
    for (const [layer, shape] of SHAPES.entries()) {
      for (const op of ['Mul', 'Add']) {
        const name = `layer${layer}/${op}`;
        const task = dump.beginTask(name, { op, inputs: { [`${name}:x`]: data } });
        data = data.map((value, i) => (op === 'Mul' ? value * (layer - 1.3) : value + i / 3));
        if (isFaulty && rank === 1 && layer === 1 && step > 4) data[17] = step > 6 ? Number.NaN : data[17] + 1;
        task.end({ [name]: { data, shape } });
      }
    }
  });

function tensorsOf(path: string) {
  const dump = openDump(path);
  onTestFinished(() => dump.close());
  return [...dump.tensors()].sort((a, b) => a.rank - b.rank);
}

/** Runs in the page. */
function shown() {
  const texts = (selector: string, root: ParentNode = document) =>
    Array.from(root.querySelectorAll(selector), ({ textContent }) => textContent);
  return {
    title: texts('.title .name')[0],
    facts: texts('.facts')[0],
    figures: Array.from(document.querySelectorAll('.figures tbody tr'), (row) => texts('td', row)),
    rows: Array.from(document.querySelectorAll('tbody tr[aria-current]'), (row) => ({
      cells: texts('[data-column=at], [data-column=step], .what > .name, [data-column=min], [data-column=max]', row),
      isCurrent: row.ariaCurrent === 'true',
    })),
    node: texts('.flow [aria-current=true] b')[0],
    slice: document.querySelector<HTMLInputElement>('[aria-label=Slice]').value,
    tip: texts('.tip p'),
    at: new URLSearchParams(location.hash.slice(1)).get('at'),
  };
}

const figuresOf = ({ stats }) => [
  ...[stats.min, stats.max, stats.mean, stats.std].map((value) => formatNumber(value)),
  ...[stats.zeros, stats.nan, stats.posInf + stats.negInf].map(String),
];

describe.skipIf(!CHROMIUM)('in Chromium', () => {
  useChromium();

  test(`shows what the reader gives after each of ${MOVES} random clicks and keys`, async () => {
    const paths = [layers(true), layers(false)];
    const [inA, inB] = paths.map(tensorsOf);
    const { page, settled, point } = await open(...paths);
    const fraction = fc.noBias(fc.nat(959));
    const move = fc.tuple(fc.noBias(fc.constantFrom(...KEYS, ...TARGETS, ...TARGETS)), fraction, fraction);
    const moves = fc.sample(move, { seed: SEED, numRuns: MOVES });
    const seen = new Set<number>();
    await page.waitForSelector('.heatmap canvas');

    for (const [turn, [action, ...thousandths]] of moves.entries()) {
      const [across, down] = thousandths.map((it) => 0.02 + it / 1000);
      const targets = TARGETS.includes(action) ? await page.locator(action).count() : 0;
      if (KEYS.includes(action)) await page.keyboard.press(action);
      else if (action === 'Back' && page.url().includes('#')) await page.goBack();
      else if (action.endsWith('.u-over') && targets > 0)
        await page.mouse.click(...(await point(action, across, down)));
      else if (targets > 0)
        await page
          .locator(action)
          .nth(Math.floor(across * targets))
          .dispatchEvent('click');
      await settled();
      await page.locator('.heatmap canvas').first().scrollIntoViewIfNeeded();
      await page.mouse.move(...(await point('.heatmap canvas', down, across)));

      const now = await page.evaluate(shown);
      const context = `move ${turn}, ${action}, at ${page.url()}`;
      const [, step, rank] = /step (\d+) · rank (\d)/.exec(now.facts).map(Number);
      const at = inA.findIndex((it) => it.name === now.title && it.step === step && it.rank === rank);
      const [a, b] = [inA[at], inB[at]];
      seen.add(at);
      expect(now.at ?? String(at), context).toBe(String(at));
      expect(now.facts, context).toContain(formatShape(a.shape));
      expect(now.figures, context).toEqual([a, b].map(figuresOf));
      expect(now.node, context).toBe(a.task?.split('/')[1] ?? 'x');
      for (const { cells, isCurrent } of now.rows) {
        const { step, name, stats } = inA[cells[0]];
        const range = [stats.min, stats.max].map((value) => formatNumber(value, 3));
        expect([...cells.slice(1), isCurrent].join(), context).toBe(
          [step, name, ...range, cells[0] === `${at}`].join(),
        );
      }

      const { x } = await page.locator('[aria-label=Histogram] canvas').evaluate(labelsOf);
      const ends = [Math.min(a.stats.min, b.stats.min), Math.max(a.stats.max, b.stats.max)];
      expect([x[0], x.at(-1)], context).toEqual(ends.map((value) => formatNumber(value, 3)));

      const position = JSON.parse(now.tip[0]);
      const index = position.reduce((flat, own, axis) => flat * a.shape[axis] + own, 0);
      const [valueA, valueB] = [a, b].map((tensor) => tensor.read()[index]);
      const values = now.tip.slice(1).map((line) => Math.fround(Number(line.replace(/^(A − B|A|B)/, ''))));
      expect(values, context).toEqual([valueA, valueB, Math.fround(valueA - valueB)]);
      const fixed = now.slice.split(',').map((part, axis) => (part === ':' ? position[axis] : Number(part)));
      expect(position, context).toEqual(fixed);
    }
    expect(seen.size).toBeGreaterThan(MOVES > 100 ? 100 : 25);
  });
});
