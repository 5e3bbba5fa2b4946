import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { runDemo } from '../../scripts/demo/demo.js';
import { CLI, cli, node, ROOT } from '../support/process.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { open, openReport, useChromium, visit } from './browsing.js';
import { CHROMIUM } from './chromium.js';
import { logRun, MARKUP, running, serve } from './viewing.js';

/** The colour near the corner of each cell of a 2 by 3 heatmap. */
const cellColors = (canvas) =>
  [0, 1, 2, 3, 4, 5].map((i) => {
    const [x, y] = [((i % 3) * canvas.width) / 3 + 3, (Math.floor(i / 3) * canvas.height) / 2 + 3];
    return canvas.getContext('2d').getImageData(x, y, 1, 1).data.join();
  });

describe.skipIf(!CHROMIUM)('in Chromium', () => {
  useChromium();

  test("starts on the node of a real ONNX model that made the NaN, and leads to that node's input", async () => {
    const folder = scratch();
    runDemo({ cli: CLI, folder, quiet: true });
    const { page, text, shows } = await open(join(folder, 'tensor-dumps'));
    await text('h1').toContain('NaN born in p2o.Div.7');
    await shows('hardswish_7.tmp_0');
    await text('tr[aria-current=true] .name').toBe('hardswish_7.tmp_0');
    await text('[aria-label=Inputs] li:last-child').toMatch(/constant 0$/);
    await page.click('[aria-label=Inputs] button');
    await shows('p2o.Mul.23');
    await text('[aria-label=Consumers] button').toBe('p2o.Div.7 (Div)');
  });

  test('opens in a browser whose language is not a valid tag, as on some Linux systems', async () => {
    const { page, shows } = await open(logRun());
    await page.addInitScript(() => Object.defineProperty(navigator, 'language', { value: 'en-US@posix' }));
    await page.reload();
    await shows('logged');
  });

  test('leads from the NaN of a real TensorFlow.js training run to what made its input, and back', async () => {
    const dir = scratch();
    await cli([
      'run',
      '--dir',
      dir,
      '--',
      process.execPath,
      join(ROOT, 'test/runtimes/fixtures/tfjs-train.cjs'),
      'cpu',
      '30',
    ]);
    const { page, text, shows } = await open(dir);
    await shows('hidden/fusedMatMul/grad/BatchMatMul');
    await page.waitForSelector('[aria-label="Over the steps"] canvas');
    await page.keyboard.press('i');
    await shows('hidden/fusedMatMul/grad/Reshape');
    await text('[aria-label=Consumers]').toContain('hidden (BatchMatMul, backward)');
  });

  test('draws NaN and Inf in colours of their own in both themes, and tells the value under the pointer', async () => {
    const data = f32(0.1, -2, Number.NaN, Infinity, -Infinity, 2);
    const { url } = await serve(recordRun((dump) => dump.record('t', { data, shape: [2, 3] })));
    const { page, eventually, text, shows, point } = await visit(url, { colorScheme: 'dark' });
    await shows('t');
    const colors = () => page.locator('.heatmap canvas').evaluate(cellColors);
    const dark = await colors();
    expect(await page.getAttribute('html', 'data-theme')).toBe('dark');
    await page.keyboard.press('t');
    await eventually(async () => new Set([...dark, ...(await colors())]).size).toBe(12);
    await page.mouse.move(...(await point('.heatmap canvas', 0.1, 0.2)));
    await text('.tip p').toBe('[0, 0]|0.1');
    await page.focus('.heatmap canvas');
    await page.keyboard.press('ArrowDown');
    await text('.tip p').toBe('[1, 0]|Infinity');
  });

  test('draws tensors of every awkward kind', async () => {
    const tensors = {
      scalar: [{ data: f32(7), shape: [] }, '7'],
      huge: [Float64Array.of(-Number.MAX_VALUE, Number.MAX_VALUE), '1.7976931348623157e+308'],
      tiny: [Float64Array.of(0, 5e-324), '5e-324'],
      widened: [Float64Array.of(0, Math.fround(0.1)), '0.10000000149011612'],
      flags: [{ data: Uint8Array.of(0, 1), dtype: 'bool' }, 'True'],
      wide: [BigUint64Array.of(0n, 2n ** 64n - 1n), '18446744073709551615'],
      complex: [{ data: f32(0, 0, 3, -4), dtype: 'complex64' }, '3.-4.j'],
      pooled: [new BigInt64Array(4096).fill(2n ** 60n + 1n), '1152921504606846977'],
      half: [{ data: Uint16Array.of(0, 0x2e66), dtype: 'float16' }, '0.1'],
    };
    const run = recordRun((dump) => {
      dump.record('empty', { data: f32(), shape: [0, 3] });
      for (const [name, [tensor]] of Object.entries(tensors)) dump.record(name, tensor);
    });
    const { page, text, shows, point, labels } = await open(run);
    await text('.detail .notice').toBe('It has no elements.');
    for (const [name, [, last]] of Object.entries(tensors)) {
      await page.click(`td [title=${name}]`);
      await shows(name);
      await page.mouse.move(...(await point('.heatmap canvas', 0.9, 0.5)));
      await text('.tip .exact').toBe(last);
      await text('.panes h3').toBe(name === 'complex' ? 'Magnitudes|Histogram of magnitudes' : 'Values|Histogram');
      if (name === 'flags') expect((await labels('Histogram')).x).toEqual(['False', 'True']);
    }
  });

  test('shows a lone spike wherever it lies, though cells share a pixel', async () => {
    const spike = (at: number) => new Float32Array(1000).fill(1, at, at + 1);
    const places = [500, 501, 502, 503];
    const { page, shows } = await open(recordRun((dump) => places.map((at) => dump.record(`t${at}`, spike(at)))));
    await page.setViewportSize({ width: 480, height: 900 });
    for (const at of places) {
      await page.click(`td [title=t${at}]`);
      await shows(`t${at}`);
      const [width, colors] = await page.locator('.heatmap canvas').evaluate((canvas: HTMLCanvasElement) => {
        const { data } = canvas.getContext('2d').getImageData(0, 0, canvas.width, 1);
        return [canvas.width, new Set(new Uint32Array(data.buffer)).size];
      });
      expect([at, width < 500, colors]).toEqual([at, true, 2]);
    }
  });

  test('tells apart the ends of a narrow range of colours', async () => {
    const { text } = await open(recordRun((dump) => dump.record('t', f32(1.0001, 1.0002))));
    await text('.maps .key').toBe('1.00011.0002');
  });

  test('is driven by the keyboard, and keeps the selection in the URL', async () => {
    const { page, text, shows } = await open(logRun());
    await shows('logged', 2);
    for (const [key, name, step] of [
      ['i', 'shifted', 2],
      ['[', 'shifted', 1],
      ['k', 'x', 1],
      ['o', 'shifted', 1],
      ['ArrowDown', 'logged', 1],
    ] as const) {
      await page.keyboard.press(key);
      await shows(name, step);
    }
    await page.keyboard.type('/TOT');
    await page.click('th[data-column=max] button');
    await text('td[data-column=at]').toBe('3|7|11');
    await page.reload();
    await shows('logged', 1);
    await text('td[data-column=at]').toBe('3|7|11');
    await page.keyboard.press('a');
    await shows('logged', 2);
    await page.goBack();
    await shows('logged', 1);
  });

  test('selects and zooms in the chart, and steps from one page of the table to the next', async () => {
    const run = recordRun((dump) =>
      Array.from({ length: 5000 }, (_, i) => dump.record(`t${i}`, f32(i === 2499 ? 1e6 : 1))),
    );
    const { page, text, shows, point, drag } = await open(run);
    await shows('t0');
    await page.mouse.click(...(await point('.charts .u-over', 2497.5 / 5000, 0.5)));
    await shows('t2499');
    await page.keyboard.press('j');
    await shows('t2500');
    await text('.pager .muted').toBe('2,501–2,600 of 5,000');
    await drag(await point('.charts .u-over', 0.2, 0.5), await point('.charts .u-over', 0.3, 0.5));
    await text('.charts .hint').toBe('Click to select, drag to zoom.');
    expect(page.url()).toMatch(/at=2500&id=.*&from=(9[89]|10[01])\d&to=1(4[89]|5[01])\d$/);
  });

  test('shows any slice, by its controls, by typing and by dragging', async () => {
    const data = Float32Array.from({ length: 600 }, (_, i) => i);
    const { page, eventually, text, shows, point, drag } = await open(
      recordRun((dump) => dump.record('t', { data, shape: [6, 10, 10] })),
    );
    const corner = async (slice: string, tip: string) => {
      await eventually(() => page.inputValue('[aria-label=Slice]')).toBe(slice);
      await shows('t');
      await page.mouse.move(...(await point('.heatmap canvas', 0.99, 0.99)));
      await text('.tip p').toBe(tip);
    };
    await shows('t');
    const asked: string[] = [];
    page.on('request', (request) => asked.push(new URL(request.url()).pathname.split('/')[2]));
    await page.keyboard.press('.');
    await corner('1,:,:', '[1, 9, 9]|199');
    await drag(await point('.heatmap canvas', 0.25, 0.15), await point('.heatmap canvas', 0.55, 0.35));
    await corner('1,1:4,2:6', '[1, 3, 5]|135');
    await page.selectOption('[aria-label="Axes shown"]', '0,1');
    await corner(':,:,2', '[5, 9, 2]|592');
    await page.locator('[aria-label=Slice]').fill('9,:,:');
    await page.keyboard.press('Enter');
    await text('.values .notice').toContain('expected an index from -6 to 5');
    await page.locator('[aria-label=Slice]').fill('::-1,3,4');
    await page.keyboard.press('Enter');
    await corner('::-1,3,4', '[0, 3, 4]|34');
    expect(asked).not.toContain('histogram');
  });

  test('shows two runs side by side, and fits a narrow screen', async () => {
    const { page, eventually, text, shows, point } = await open(logRun({}, 0.25), logRun());
    await text('h1').toContain('First divergence: shifted');
    await shows('shifted', 1);
    await page.mouse.move(...(await point('.heatmap canvas', 0.1, 0.2)));
    await text('.tip p').toBe('[0, 0]|A3.25|B3|A − B0.25');
    expect(await page.locator('[aria-label="Error against B"] canvas').count()).toBe(1);
    await page.mouse.move(0, 0);
    await page.setViewportSize({ width: 360, height: 700 });
    await eventually(() => page.evaluate(() => document.documentElement.scrollWidth)).toBe(360);
  });

  test('follows a running dump to its end, and keeps the selection', async () => {
    const dump = running();
    const { page, text, shows } = await open(dump.path);
    await text('.status').toBe('running');
    dump.record('first', f32(1));
    dump.record('second', f32(2));
    await page.click('td [title=second]');
    dump.record('third', f32(Number.NaN));
    await text('h1').toContain('NaN first seen in third');
    dump.finalizeSync();
    await text('.status').toBe('complete');
    await text('td .name').toBe('first|second|third');
    await shows('second');
  });

  test('goes on following a running dump after an update has failed', async () => {
    const dump = running();
    const { page, text } = await open(dump.path);
    await text('.status').toBe('running');
    await page.route(/overview/, (route) => route.fulfill({ status: 400, body: 'not now' }));
    await text('[role=alert]').toBe('not now');
    await page.unroute(/overview/);
    dump.finalizeSync();
    await text('.status').toBe('complete');
    await text('[role=alert]').toBe('');
  });

  test('starts on the task inside which a run of statistics was killed', async () => {
    const dir = scratch();
    expect((await node([join(import.meta.dirname, 'fixtures/killed.cjs'), dir])).signal).toBe('SIGKILL');
    const { text, shows } = await open(dir);
    await text('h1').toMatch(/^The run was killed.* inside spin/);
    await shows('operand');
    await text('tr[aria-current=true] [data-column=at]').toBe('2');
    await text('.title .badge').toBe('never ended');
    await text('.detail .notice').toContain('Only its statistics were kept');
  });

  test.each(['served', 'saved'])('keeps names full of markup as text, when %s', async (how) => {
    const run = recordRun((dump) => {
      for (const [i, name] of MARKUP.entries()) {
        const task = dump.beginTask(name, { op: name, reads: MARKUP.slice(0, i), scalars: { [name]: name } });
        task.end({ [name]: f32(i, i === 1 ? Number.NaN : 0) });
      }
    });
    const { page, text, shows, point } = await (how === 'saved' ? openReport(run) : open(run));
    await text('h1').toContain(MARKUP[1]);
    await page.click('text=Full report');
    await text('pre').toContain(MARKUP[1]);
    await page.keyboard.press('Escape');
    for (const [i, name] of MARKUP.entries()) {
      await page.click(`tbody tr[aria-current]:nth-child(${i + 1})`);
      await shows(name);
    }
    await page.reload();
    await shows(MARKUP[4]);
    await text('.flow [aria-current=true] b').toContain(MARKUP[4]);
    await text('[aria-label=Inputs] button').toBe(MARKUP.slice(0, 4).join('|'));
    await page.mouse.move(...(await point('.heatmap canvas', 0.2, 0.5)));
    await text('.tip p').toBe('[0]|4');
    await page.fill('[type=search]', '<b>');
    await text('td .what > .name').toBe(MARKUP[3]);
    expect(await page.locator('img, .app b:not(.flow button > b), .app script').count()).toBe(0);
    expect(await page.title()).toMatch(/ · tensordump$/);
  });
});
