// Drives the page in Chromium.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { cli } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { launchChromium } from './chromium.js';
import { serve } from './viewing.js';

type Browser = Awaited<ReturnType<typeof launchChromium>>;

/** A new window costs more than most tests do, so the tests of a file take turns in one. */
let page: Awaited<ReturnType<Browser['newPage']>>;

export function useChromium(): void {
  let browser: Browser;
  beforeAll(async () => {
    browser = await launchChromium();
    page = await browser.newPage({ permissions: ['clipboard-read', 'clipboard-write'] });
    await page.addInitScript(recordWriting);
  });
  afterAll(() => browser.close());
}

/** Runs in the page. Each canvas then has `written`: the texts that it shows now, and whether they fit in it. */
export function recordWriting() {
  const { prototype } = CanvasRenderingContext2D;
  const { fillText, clearRect, drawImage } = prototype;
  for (const original of [clearRect, drawImage]) {
    prototype[original.name] = function (...args) {
      this.canvas.written = [];
      return original.apply(this, args);
    };
  }
  prototype.fillText = function (text, x, y, ...rest) {
    const { width } = this.measureText(text);
    const left = x - width * { left: 0, center: 0.5, right: 1 }[this.textAlign];
    const axis = this.textAlign === 'right' ? 'y' : this.textBaseline === 'top' ? 'x' : 'inside';
    if (text)
      this.canvas.written.push({ text, left, axis, fits: left > -0.5 && left + width < this.canvas.width + 0.5 });
    return fillText.call(this, text, x, y, ...rest);
  };
}

/** Runs in the page. A label that the canvas cuts is marked so. */
export function labelsOf(canvas) {
  const along = (wanted) =>
    canvas.written
      .filter(({ axis }) => axis === wanted)
      .sort((a, b) => (wanted === 'x' ? a.left - b.left : 0))
      .map(({ text, fits }) => (fits ? text : `${text} (cut)`));
  return { x: along('x'), y: along('y') };
}

/** Opens a page. The test fails if the page throws, breaks its policy or asks anything of another address. */
export async function visit(url: string, { colorScheme = 'light' } = {}) {
  await page.setViewportSize({ width: 1280, height: 900 });
  await page.emulateMedia({ colorScheme });
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(String(error)));
  page.on('console', (message) => {
    if (message.type() === 'error' && !message.text().includes('status of 400')) faults.push(message.text());
  });
  page.on('request', (request) => request.url().startsWith(url.split('#')[0]) || faults.push(request.url()));
  onTestFinished(async () => {
    await page.removeAllListeners();
    await page.unrouteAll();
    await page.goto('about:blank');
    expect(faults).toEqual([]);
  });
  await page.goto(url);
  const eventually = (read: () => Promise<unknown>) => expect.poll(read, { timeout: 30_000 });
  const text = (selector: string) => eventually(async () => (await page.locator(selector).allTextContents()).join('|'));
  const settled = () => eventually(() => page.locator('[aria-busy=true]').count()).toBe(0);
  /** Waits until the panel shows the tensor, and all that goes with it. */
  const shows = async (name: string, step?: number) => {
    await text('.title .name').toBe(name);
    if (step !== undefined) await text('.title + .facts').toMatch(new RegExp(`step ${step}\\b`));
    await settled();
  };
  /** The point at these fractions of an element's width and height. */
  const point = async (selector: string, across: number, down: number): Promise<[number, number]> => {
    const { x, y, width, height } = await page.locator(selector).first().boundingBox();
    return [x + across * width, y + down * height];
  };
  const drag = async (from: [number, number], to: [number, number]) => {
    await page.mouse.move(...from);
    await page.mouse.down();
    await page.mouse.move(...to, { steps: 3 });
    await page.mouse.up();
  };
  /** What is drawn along the axes of a chart. */
  const labels = (chart: string) => page.locator(`[aria-label="${chart}"] canvas`).evaluate(labelsOf);
  return { page, eventually, text, settled, shows, point, drag, labels };
}

export const open = async (...args: string[]) => visit((await serve(...args)).url);

export async function openReport(...args: string[]) {
  const file = join(scratch(), 'report.html');
  await cli(['view', ...args, '--html', file]);
  return visit(pathToFileURL(file).href);
}
