// What the page draws and says, where that was once false or missing.
import { rmSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { f32, recordRun } from '../support/record.js';
import { open, openReport, useChromium } from './browsing.js';
import { CHROMIUM } from './chromium.js';
import { layersRun } from './layers.js';
import { logRun } from './viewing.js';

/** Runs in the page: the least contrast of these elements' text against all that lies behind it. */
function leastContrast(elements: Element[]) {
  const context = new OffscreenCanvas(1, 1).getContext('2d', { willReadFrequently: true });
  const luminance = (...layers: string[]) => {
    for (const fillStyle of layers) Object.assign(context, { fillStyle }).fillRect(0, 0, 1, 1);
    const [red, green, blue] = [...context.getImageData(0, 0, 1, 1).data].map(
      (c) => ((c / 255 + 0.055) / 1.055) ** 2.4,
    );
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue + 0.05;
  };
  const behind = (it) => (it ? [...behind(it.parentElement), getComputedStyle(it).backgroundColor] : []);
  const ratios = elements.map((it) => luminance(getComputedStyle(it).color) / luminance(...behind(it)));
  return Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio)));
}

describe.skipIf(!CHROMIUM)('in Chromium', () => {
  useChromium();

  test('gives each tensor in turn its own labels, whole', async () => {
    const run = recordRun((dump) => {
      for (const scale of [1, 1000]) {
        dump.record('small', f32(1, 3));
        dump.record('large', f32(10 * scale, 30 * scale));
        dump.record('huge', f32(-9.44e20, -7.72e20));
        dump.nextStep();
      }
    });
    const { page, shows, labels } = await open(run);
    for (const [key, name, step, expected] of [
      ['a', 'small', 0, ['1', '2', '3']],
      ['j', 'large', 0, ['10', '20', '30']],
      [']', 'large', 1, ['10000', '20000', '30000']],
      ['j', 'huge', 1, ['-9.44e+20', '-8.58e+20', '-7.72e+20']],
    ] as const) {
      await (key === 'a' ? page.click('tbody tr:has([title=small])') : page.keyboard.press(key));
      await shows(name, step);
      expect((await labels('Histogram')).x).toEqual(expected);
    }
    const { x, y } = await labels('Over the steps');
    expect(x).toEqual(['0', '1']);
    expect(y.join()).toMatch(/^(-[\d.]+e\+?\d+,)+0$/);
  });

  test('keeps a mask off the scales of the chart and of the heatmap, and cuts no name', async () => {
    const name = (layer: number) => `/model/decoder/transformer/layers.${layer}/self_attention/query_key_value/Add`;
    const run = recordRun((dump) => {
      for (const layer of [1, 2]) dump.record(name(layer), f32(-2, 5, layer === 1 ? -3.4028235e38 : 0));
    });
    const { page, text, shows, labels } = await open(run);
    await shows(name(1));
    expect((await labels('Value range by operation')).y).toEqual(['-2', '0', '2', '4']);
    await text('.maps .key').toBe('-25|mask');
    const isWhole = (all) =>
      all.map((it) => it.scrollWidth <= it.clientWidth && it.scrollHeight <= it.clientHeight + 1);
    expect(await page.locator('td .what > .name').evaluateAll(isWhole)).toEqual([true, true]);
  });

  test("shows B's name and values where the shapes differ, and every name that only B has", async () => {
    const a = recordRun((dump) => dump.record('ours', f32(1, 2)));
    const b = recordRun((dump) => [...'tuvwxyz!'].map((name) => dump.record(name, f32(7, 8, 9))));
    const { page, text, shows, point } = await open(a, b, '--match', 'order');
    await shows('ours');
    await text('.pairing').toMatch(/^In B it is t · B has the shape \[3\]/);
    await page.mouse.move(...(await point('.values + .values canvas', 0.9, 0.5)));
    await text('.tip p').toBe('[2]|9');
    await page.click('td [title="!"]');
    await text('.pairing').toBe('It has no partner in A.');
    await page.click('text=Full report');
    await text('pre').toMatch(/only in B:\n( {2}.\n){7}/);
    await text('pre').not.toContain('--all');
  });

  test('says what a report does not hold, how much it leaves out, and when it was saved', async () => {
    const [a, b] = [2, 1].map((value) =>
      recordRun((dump) => Array.from({ length: 2500 }, (_, i) => dump.record(`t${i}`, f32(value)))),
    );
    const { page, text, shows } = await openReport(a, b);
    await text('header').toMatch(/saved \d{4}-\d\d-\d\d \d\d:\d\d:\d\d UTC/);
    await page.click('button:text("Differs")');
    await text('.left-out').toMatch(/^This report lists [\d,]+ of the dump's 2,500 such tensors\.$/);
    await page.fill('[type=search]', 't1234');
    await page.keyboard.press('Enter');
    await shows('t1234');
    await text('.pairing').toMatch(/^1 value differs/);
    await text('.detail .notice').toMatch(/^This report holds only its row/);
  });

  test('opens on a task that never ended and has no tensor, and says when its run is gone', async () => {
    const run = recordRun((dump) => {
      dump.beginTask('load').end({ weights: f32(1) });
      dump.beginTask('wait', { reads: ['weights'] });
    });
    const { page, text, shows } = await open(run);
    await text('.title > *').toBe('wait|never ended');
    await page.click('[aria-label=Inputs] button');
    await shows('weights');
    await page.click('.verdict .chip');
    await shows('wait');
    rmSync(run, { recursive: true });
    await text('.card').toBe(`${run} is gone: it was deleted or moved.`);
    await text('.status').toBe('');
  });

  test('writes its badges and links with a contrast of 4.5 in both themes', async () => {
    const { page, shows, eventually } = await open(logRun({}, 0.25), logRun());
    await page.click('tbody tr:has(.inf)');
    await shows('logged');
    for (const theme of ['light', 'dark']) {
      await eventually(() => page.getAttribute('html', 'data-theme')).toBe(theme);
      const small = page.locator('.badge, .status, .tag, .chip, .letter, .muted');
      expect(await small.evaluateAll(leastContrast)).toBeGreaterThanOrEqual(4.5);
      await page.keyboard.press('t');
    }
  });

  test.each(['served', 'saved'])('leads through a model by error, module, graph and step, when %s', async (how) => {
    const runs = [await layersRun({ skews: [0, 0.5, 0], scales: [1, -1] }), await layersRun({ scales: [1, -1] })];
    const { page, text, shows } = await (how === 'saved' ? openReport : open)(...runs);
    await page.click('[aria-label="Error sources"] button');
    await shows('/layers.1/attn/Mul_output_0');
    await text('.channels').toBe('Channel 5 holds 100%, of 8 on axis 2.');
    await page.click('.flow button:has-text("Sqrt")');
    await shows('/layers.1/mlp/Sqrt_output_0');

    await page.click('[role=tab]:text("Modules")');
    await text('.branch[aria-current=true] .name').toBe('mlp');
    await page.click('.tree .entry:has-text("layers.2")');
    await text('.pager .muted').toBe('1–8 of 8');
    await page.click('button:text("Shapes")');
    await text('.pager .muted').toBe('1–10 of 10');

    await page.click('[role=tab]:text("Steps")');
    await page.click('[aria-label=Steps] button:has-text("request-1")');
    await shows('/layers.0/mlp/Sqrt_output_0', 1);
    await text('.facts').toContain('label request-1');
    await text('[aria-label=Source] code').toMatch(/layers\.ts:\d+$/);
    await text('.verdict code').toMatch(/^tensordump reduce \S+ --out reduced$/);
    const folder = how === 'saved' ? '[^/]+' : runs[0];
    const command = new RegExp(`^tensordump replay ${folder} --step 1 --of \\S+$`);
    await text('[aria-label=Replay] code').toMatch(command);
    if (how === 'saved') return;
    await page.click('[aria-label=Replay] button');
    await text('[aria-label=Replay] button').toBe('Copied');
    expect(await page.evaluate(() => navigator.clipboard.readText())).toMatch(command);
  });

  test('leads from each suspect to its tensor', async () => {
    const run = recordRun((dump) => {
      const hidden = f32(0, 0);
      dump.beginTask('relu', { inputs: { x: f32(-1, -2) } }).end({ hidden });
      dump.beginTask('double', { inputs: { hidden } }).end({ y: f32(0, 0) });
    });
    const { page, shows } = await open(run);
    await shows('hidden');
    await page.click('[aria-label=Suspects] .chip:last-child');
    await shows('y');
  });
});
