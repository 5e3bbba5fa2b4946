// The main path in a second engine. Playwright cannot drive a stock Firefox, so this goes through WebDriver BiDi.
import { join } from 'node:path';
import { pathToFileURL } from 'node:url';
import puppeteer from 'puppeteer-core';
import { expect, onTestFinished, test } from 'vitest';
import { cli } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { labelsOf, recordWriting } from './browsing.js';
import { findProgram } from './chromium.js';
import { layersRun } from './layers.js';
import { serve } from './viewing.js';

const FIREFOX = process.env.FIREFOX || findProgram('firefox-esr', 'firefox');

/** With no name lookups it reaches none of its own services. Fewer processes start sooner. */
const OFFLINE = { 'network.dns.disabled': true, 'fission.autostart': false, 'dom.ipc.processPrelaunch.enabled': false };

test.skipIf(!FIREFOX)('leads from the NaN through the graph, the values and the modules in Firefox', async () => {
  const run = await layersRun({ scales: [1, -1] });
  const report = join(scratch(), 'report.html');
  const [{ url }] = await Promise.all([serve(run), cli(['view', run, '--html', report])]);
  const browser = await puppeteer.launch({
    browser: 'firefox',
    executablePath: FIREFOX,
    extraPrefsFirefox: OFFLINE,
    env: { ...process.env, HOME: scratch() },
    defaultViewport: { width: 1400, height: 1000 },
    timeout: 100_000,
  });
  onTestFinished(() => browser.close());
  const [page] = await browser.pages();
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(String(error)));
  await page.evaluateOnNewDocument(recordWriting);
  const eventually = (read: () => Promise<unknown>) => expect.poll(read, { timeout: 60_000 });
  const text = (selector: string) =>
    eventually(() => page.$$eval(selector, (all) => all.map(({ textContent }) => textContent).join('|')));

  await page.goto(url);
  await text('h1').toContain('NaN born in /layers.0/mlp/Sqrt');
  await text('.notes').toBe('Marked: [1, 0, 5], the first NaN.');
  await page.click('.flow [title="/layers.0/attn/Mul_output_0"]');
  await eventually(() => page.$eval('[aria-label=Histogram] canvas', labelsOf)).toMatchObject({
    x: ['-60', '0', '96'],
  });
  await page.hover('.heatmap canvas');
  await text('.tip p').toMatch(/^\[1, 1, 3\]\|72$|^\[1, 1, 4\]\|74$/);
  await page.keyboard.press('[');
  await text('.facts').toContain('step 0');
  await page.click('.tree .entry');
  await text('.pager .muted').toBe('1–24 of 24');
  await page.evaluate(() => history.back());
  await text('.filters .chosen').toBe('');

  await page.goto(pathToFileURL(report).href);
  await text('.notes').toBe('Marked: [1, 0, 5], the first NaN.');
  expect(faults).toEqual([]);
});
