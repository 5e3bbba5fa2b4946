// Random clicks and keys. After each, all that the page shows of its tensors is held against the reader.
import fc from 'fast-check';
import { describe, expect, onTestFinished, test } from 'vitest';
import { formatNumber, formatShape } from '../../lib/format.js';
import { openDump } from '../../lib/index.js';
import { labelsOf, open, useChromium } from './browsing.js';
import { CHROMIUM } from './chromium.js';
import { job } from './viewing.js';

const MOVES = process.env.LONG_TESTS ? 600 : 60;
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

/**
 * Runs in the page, where a move costs a fraction of what it does through the browser's own input. It makes the move,
 * waits for all answers, points at a cell of the heatmap, and tells what is shown.
 */
async function makeMove([action, across, down]: [string, number, number]) {
  const all = (selector: string, root: ParentNode = document) => [...root.querySelectorAll(selector)];
  const texts = (selector: string, root?: ParentNode) => all(selector, root).map(({ textContent }) => textContent);
  const send = (target: Element, type: string) => {
    const { left, top, width, height } = target.getBoundingClientRect();
    const [clientX, clientY] = [left + across * width, top + down * height];
    target.dispatchEvent(new PointerEvent(type, { bubbles: true, clientX, clientY }));
  };
  const settled = async () => {
    do await new Promise((resolve) => setTimeout(resolve, 10));
    while (all('[aria-busy=true]').length > 0);
  };

  if (action.length === 1) document.body.dispatchEvent(new KeyboardEvent('keydown', { key: action, bubbles: true }));
  else if (action !== 'Back') {
    const target = all(action)[Math.floor(across * all(action).length)];
    if (target) send(target, 'click');
  } else if (location.hash) {
    history.back();
    await new Promise((resolve) => addEventListener('popstate', resolve, { once: true }));
  }
  await settled();
  send(all('.heatmap canvas')[0], 'pointermove');
  await settled();
  return {
    title: texts('.title .name')[0],
    facts: texts('.facts')[0],
    figures: all('.figures tbody tr').map((row) => texts('td', row)),
    rows: all('tbody tr[aria-current]').map((row) => ({
      cells: texts('[data-column=at], [data-column=step], .what > .name, [data-column=min], [data-column=max]', row),
      isCurrent: row.ariaCurrent === 'true',
    })),
    node: texts('.flow [aria-current=true] b')[0],
    slice: all('[aria-label=Slice]')[0].value,
    tip: texts('.tip p'),
    histogram: all('[aria-label=Histogram] canvas')[0].written,
    hash: location.hash,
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
    const { page } = await open(...paths);
    const fraction = fc.noBias(fc.nat(959));
    const move = fc.tuple(fc.noBias(fc.constantFrom(...KEYS, ...TARGETS, ...TARGETS)), fraction, fraction);
    const moves = fc.sample(move, { seed: SEED, numRuns: MOVES });
    const seen = new Set<number>();
    await page.waitForSelector('.heatmap canvas');

    for (const [turn, [action, ...thousandths]] of moves.entries()) {
      const [across, down] = thousandths.map((it) => 0.02 + it / 1000);
      const now = await page.evaluate(makeMove, [action, across, down]);
      const context = `move ${turn}, ${action}, at ${now.hash}`;
      const [, step, rank] = /step (\d+) · rank (\d)/.exec(now.facts).map(Number);
      const at = inA.findIndex((it) => it.name === now.title && it.step === step && it.rank === rank);
      const [a, b] = [inA[at], inB[at]];
      seen.add(at);
      expect(/[#&]at=(\d+)/.exec(now.hash)?.[1] ?? String(at), context).toBe(String(at));
      expect(now.facts, context).toContain(formatShape(a.shape));
      expect(now.figures, context).toEqual([a, b].map(figuresOf));
      expect(now.node, context).toBe(a.task?.split('/')[1] ?? 'x');
      const rows = now.rows.map(({ cells: [own] }) => {
        const { step, name, stats } = inA[own];
        const range = [stats.min, stats.max].map((value) => formatNumber(value, 3));
        return { cells: [own, String(step), name, ...range], isCurrent: own === String(at) };
      });
      expect(now.rows, context).toEqual(rows);

      const { x } = labelsOf({ written: now.histogram });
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
    expect(seen.size).toBeGreaterThan(MOVES > 100 ? 100 : 15);
  });
});
