// Keys, fields and the browser's history.
import { describe, expect, test } from 'vitest';
import { recordRun } from '../support/record.js';
import { open, useChromium } from './browsing.js';
import { CHROMIUM } from './chromium.js';

/** 60 steps of `t0` to `t4`. */
const steps = () =>
  recordRun((dump) => {
    for (let i = 0; i < 300; i++) {
      dump.record(`t${i % 5}`, { data: Float32Array.from({ length: 12 }, (_, j) => j + (i % 7)), shape: [3, 2, 2] });
      if (i % 5 === 4) dump.nextStep();
    }
  });

describe.skipIf(!CHROMIUM)('in Chromium', () => {
  useChromium();

  test('loses no key while the server is slow, and takes none behind a dialog', async () => {
    const { page, shows } = await open(steps());
    await shows('t0', 0);
    let resume: () => void;
    const resumed = new Promise<void>((resolve) => {
      resume = resolve;
    });
    await page.route(/tensor\?/, (route) => resumed.then(() => route.continue()));
    await page.keyboard.type(']]]]]]]][]');
    resume();
    await shows('t0', 8);
    for (const opening of [() => page.keyboard.press('?'), () => page.click('text=Full report')]) {
      await opening();
      await page.waitForSelector('dialog[open]');
      const url = page.url();
      for (const key of ['j', 'ArrowDown', ']', 't']) await page.keyboard.press(key);
      expect(page.url()).toBe(url);
      await page.keyboard.press('Escape');
      await page.waitForSelector('dialog', { state: 'detached' });
    }
  });

  test('applies a typed slice on Tab, and keeps it over the steps', async () => {
    const { page, text, shows, point } = await open(steps());
    await shows('t0', 0);
    await page.fill('[aria-label=Slice]', '2');
    await page.keyboard.press('Tab');
    await text('.maps .key').toBe('811');
    await page.mouse.click(...(await point('[aria-label="Over the steps"] .u-over', 30.5 / 60, 0.5)));
    await shows('t0', 30);
    await text('.maps .key').toBe('1114');
  });

  test('goes back through moves and searches in turn, and keeps the page and the theme on a reload', async () => {
    const { page, text, shows, eventually } = await open(steps());
    const search = () => eventually(() => page.inputValue('[type=search]'));
    await shows('t0', 0);
    await page.keyboard.type('jj');
    await shows('t2', 0);
    await page.goBack();
    await shows('t0', 0);
    await page.keyboard.type('nn');
    await page.click('tbody tr:has([title=t4])');
    await shows('t4', 40);
    await page.keyboard.type('/t\n');
    await shows('t0', 0);
    await page.goBack();
    await page.goBack();
    await search().toBe('');
    await shows('t4', 40);
    await page.keyboard.type('pt');
    await page.reload();
    await text('.pager .muted').toBe('101–200 of 300');
    expect(await page.getAttribute('html', 'data-theme')).toBe('dark');
  });

  test('brings the values into view after a click on a narrow screen', async () => {
    const { page, shows } = await open(steps());
    for (const [width, name] of [
      [390, 't3'],
      [700, 't4'],
    ] as const) {
      await page.setViewportSize({ width, height: 700 });
      await page.click(`tbody tr:has([title=${name}])`);
      await shows(name);
      const { y, height } = await page.locator('.heatmap canvas').boundingBox();
      expect([y > 0, y + height < 700]).toEqual([true, true]);
    }
  });
});
