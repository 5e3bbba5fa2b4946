// The browser module in real Chromium, with no runtime.
import { buildSync } from 'esbuild';
import { afterAll, beforeAll, describe, expect, onTestFinished, test, vi } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { contents } from '../support/dump.js';
import { ROOT } from '../support/process.js';
import { CHROMIUM, launchChromium } from '../viewer/chromium.js';
import { listening, site } from './listening.js';

describe.skipIf(!CHROMIUM)('a page', () => {
  let browser: Awaited<ReturnType<typeof launchChromium>>;
  beforeAll(async () => {
    browser = await launchChromium();
  });
  afterAll(() => browser?.close());

  /** Runs a program that has `dump` and `withLabel`. */
  async function open(url: string, program: string, files = {}) {
    const app = `import { currentCollector, withLabel } from '${url}';\nconst dump = currentCollector();\n${program}`;
    const origin = await site({ '/app.js': app, ...files });
    const page = await browser.newPage();
    onTestFinished(() => page.context().close());
    const said: string[] = [];
    page.on('console', (message) => message.text().includes('tensordump:') && said.push(message.text()));
    await page.goto(origin);
    await page.evaluate('import("/app.js").then((app) => void (globalThis.app = app))');
    return { page, origin, said };
  }

  const ended = (dir: string) =>
    vi.waitUntil(() => contents(dir).status !== 'running' && contents(dir), { timeout: 60_000, interval: 50 });

  test('is a stream of an ordinary run, which has all that came before a flush', async () => {
    const { url, dir, stop } = await listening('--exclude', 'hidden');
    await open(
      url,
      `const x = Float32Array.of(1, 2, 3, -4);
      dump.record('x.T', { data: x, shape: [2, 2], strides: [1, 2] });
      dump.record('hidden', x);
      dump.record('odd', Uint8Array.of(1, 2, 3));
      dump.record('large', new Float64Array(300_001).fill(7));
      dump.nextStep();
      withLabel('click', () => dump.beginTask('root', { op: 'Sqrt', inputs: { x } }).end({ y: x.map(Math.sqrt) }));
      await dump.flush();`,
    );
    const { tensors, status } = contents(dir);
    expect([status, ...tensors.map(({ name }) => name)]).toEqual(['running', 'x.T', 'odd', 'large', 'x', 'y']);
    expect([[...tensors[0].read()], tensors[2].stats.mean]).toEqual([[1, 3, 2, -4], 7]);
    const { code, stdout, stderr } = await stop();
    expect([code, stdout]).toEqual([0, `${url}\n`]);
    expect(stderr).toContain('NaN born in root (Sqrt) at step 1, in y[3]');
    expect(checkDump(dir)).toMatchObject({ status: 'complete', nanOrigin: { label: 'click' } });
  });

  test('keeps only the step that goes wrong at level watch, with its label and line', async () => {
    const { url, dir, stop } = await listening('--dump-tensor=watch');
    const { origin, said } = await open(
      url,
      `for (const bits of [0x3c00, 0x7e00, 0x3c00]) await withLabel('bits ' + bits, async () => {
        await null;
        const step = dump.beginStep('model');
        step.beginTask('cast', { inputs: { x: Float32Array.of(bits) } }).end({ y: { data: Uint16Array.of(bits), dtype: 'float16' } });
        step.end();
      });
      await dump.flush();`,
    );
    await stop();
    expect(said[0]).toContain('step 1 of model (bits 32256) went wrong');
    expect(checkDump(dir)).toMatchObject({
      watched: 3,
      recorded: 2,
      nanOrigin: { kind: 'born', label: 'bits 32256', source: { file: `${origin}/app.js`, line: 6 } },
    });
  });

  test('that bundles the module names no line, as it would be one of the module', async () => {
    const { url, dir, stop } = await listening('--dump-tensor=watch');
    const contents = `import { connect, currentCollector } from 'tensordump/browser';
      await connect('${url}');
      currentCollector().beginTask('root', { inputs: { x: Float32Array.of(-1) } }).end({ y: Float32Array.of(NaN) });
      await currentCollector().finalize();`;
    const [bundle] = buildSync({
      stdin: { contents, resolveDir: ROOT },
      bundle: true,
      format: 'esm',
      write: false,
    }).outputFiles;
    await open(url, `await import('/bundle.js');`, { '/bundle.js': bundle.contents });
    await stop();
    expect(checkDump(dir).nanOrigin).toMatchObject({ kind: 'born', source: null });
  });

  const INSIDE_A_TASK = `dump.beginTask('stuck', { inputs: { x: Float32Array.of(5) } }); await dump.flush();`;

  test('that is closed is complete', async () => {
    const { url, dir } = await listening();
    const { page } = await open(url, `dump.record('x', Float32Array.of(1)); await dump.flush();`);
    await page.close();
    expect(await ended(dir)).toMatchObject({ status: 'complete', recorded: 1 });
  });

  test("that comes back from the browser's cache records on, as a new stream", async () => {
    const { url, dir, stop } = await listening();
    await open(
      url,
      `dump.record('before', Float32Array.of(1));
      for (const type of ['pagehide', 'pageshow']) dispatchEvent(new PageTransitionEvent(type, { persisted: true }));
      while (currentCollector() === dump) await new Promise((resolve) => setTimeout(resolve));
      currentCollector().record('after', Float32Array.of(2));
      await currentCollector().flush();`,
    );
    await stop();
    expect(contents(dir).tensors.map(({ name, stream }) => `${name} ${stream.thread}`)).toEqual([
      'before 1',
      'after 2',
    ]);
  });

  test.each(['full', 'watch'])('that crashes is killed, inside its task, at level %s', async (level) => {
    const { url, dir, stop } = await listening(`--dump-tensor=${level}`);
    const { page } = await open(url, INSIDE_A_TASK);
    const session = await page.context().newCDPSession(page);
    session.send('Page.crash').catch(() => {});
    await ended(dir);
    // Held tensors are read only once the stream's files are closed.
    await stop();
    const { status, unfinished, tensors } = contents(dir);
    expect([status, unfinished[0].name, tensors[0].stats.max]).toEqual(['killed', 'stuck', 5]);
  });

  test('that is blocked when the listener ends is not called complete', async () => {
    const { url, dir, stop } = await listening();
    const program = `dump.record('x', Float32Array.of(1));
      await dump.flush();
      export function block() {
        dump.beginTask('stuck', { inputs: { last: Float32Array.of(2) } });
        console.log('blocked');
        for (;;);
      }`;
    const { page } = await open(url, program);
    const blocked = page.waitForEvent('console');
    page.evaluate('app.block()').catch(() => {});
    await blocked;
    await stop();
    const { status, reason, unfinished, tensors } = contents(dir);
    expect([status, reason]).toEqual(['aborted', expect.stringContaining('may be missing')]);
    // These left the page although it never yielded.
    expect([unfinished[0].name, ...tensors.map(({ name }) => name)]).toEqual(['stuck', 'x', 'last']);
  });

  test('labels a step only under the body that leads to it', async () => {
    const { url, dir, stop } = await listening();
    await open(
      url,
      `const pause = () => new Promise((resolve) => setTimeout(resolve));
      const run = (name) => dump.beginStep(name).record(name, Float32Array.of(1));
      const request = async (name) => { await pause(); await pause().then(() => run(name)); };
      const first = withLabel('a', () => request('under a'));
      run('beside a');
      await Promise.all([first, request('beside both'), withLabel('b', async () => {
        await withLabel('inner', () => request('under inner'));
        await Promise.all([request('under b')]);
      })]);
      await dump.flush();`,
    );
    await stop();
    expect(Object.fromEntries(contents(dir).tensors.map(({ name, label }) => [name, label]))).toEqual({
      'under a': 'a',
      'beside a': null,
      'beside both': null,
      'under inner': 'inner',
      'under b': 'b',
    });
  });

  test("ends a listener with --exit-on-nan at a model's NaN that nothing reads, and not at one that is guarded", async () => {
    const { url, dir, ended } = await listening('--exit-on-nan');
    await open(
      url,
      `for (const isGuarded of [true, false]) {
        const [step, y] = [dump.beginStep('model'), Float32Array.of(NaN)];
        step.beginTask('root', { op: 'Sqrt', inputs: { x: Float32Array.of(-1) } }).end({ y });
        await dump.flush();
        if (isGuarded) step.beginTask('guard', { op: 'Where', reads: ['y'] }).end({ z: Float32Array.of(0) });
        step.end();
      }`,
    );
    expect((await ended).code).toBe(1);
    expect(checkDump(dir)).toMatchObject({ status: 'aborted', firstNaN: { name: 'y', step: 1 } });
  });

  test('has a stream for each worker', async () => {
    const { url, dir, stop } = await listening();
    const worker = `import { currentCollector } from '${url}';
      currentCollector().record('in worker', Float32Array.of(2));
      await currentCollector().flush();
      postMessage('done');`;
    const program = `dump.record('in page', Float32Array.of(1));
      await dump.flush();
      const worker = new Worker('/worker.js', { type: 'module' });
      await new Promise((resolve) => { worker.onmessage = resolve; });
      worker.terminate();`;
    await open(url, program, { '/worker.js': worker });
    await stop();
    const { tensors, status } = contents(dir);
    expect([status, ...tensors.map(({ name, stream }) => [name, stream.thread])]).toEqual([
      'complete',
      ['in page', 1],
      ['in worker', 2],
    ]);
  });

  test('has a worker that is killed, if it is ended with tensors unsent', async () => {
    const { url, dir } = await listening();
    const worker = `import { currentCollector } from '${url}';
      currentCollector().record('sent', Float32Array.of(2));
      await currentCollector().flush();
      currentCollector().record('too large to leave at once', new Float32Array(2 ** 23));
      postMessage('done');
      for (;;);`;
    const program = `const worker = new Worker('/worker.js', { type: 'module' });
      await new Promise((resolve) => { worker.onmessage = resolve; });
      worker.terminate();`;
    await open(url, program, { '/worker.js': worker });
    expect(await ended(dir)).toMatchObject({ status: 'killed', reason: expect.stringContaining('may be missing') });
  });

  test('gives up a flush that a stopped listener does not answer, though it goes on sending', async () => {
    const { url, child } = await listening('--stall-timeout', '1');
    const program = `export function work() {
      setInterval(() => dump.record('x', Float32Array.of(1)), 20);
      return dump.flush();
    }`;
    const { page, said } = await open(url, program);
    child.kill('SIGSTOP');
    await page.evaluate('app.work()');
    expect(said).toEqual(['tensordump: the listener does not answer, so this page runs on unrecorded']);
  });

  test('may connect more often than the listener takes pages, as it does when a module is hot-reloaded', async () => {
    const { url } = await listening();
    const program = `import { connect } from '${url}';
      export async function work() {
        let count = 0;
        while (count < 80 && (await connect('${url}'))) count++;
        return count;
      }`;
    expect(await (await open(url, program)).page.evaluate('app.work()')).toBe(80);
  });

  test('says once that the listener is gone, and runs on', async () => {
    const { url, child, ended } = await listening();
    const program = `export async function work() {
      dump.record('x', Float32Array.of(1));
      dump.beginTask('t').end();
      await dump.flush();
      return dump.wants('x');
    }`;
    const { page, said } = await open(url, program);
    expect(await page.evaluate('app.work()')).toBe(true);
    child.kill('SIGKILL');
    await ended;
    expect([await page.evaluate('app.work()'), await page.evaluate('app.work()')]).toEqual([false, false]);
    expect(said).toEqual(['tensordump: the listener is gone, so this page runs on unrecorded']);
  });
});
