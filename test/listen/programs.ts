// Runs a program of a runtime's in real Chromium, with and without recording.
import { existsSync } from 'node:fs';
import { afterAll, beforeAll, expect, onTestFinished } from 'vitest';
import { contentsOf } from '../runtimes/onnx/recording.js';
import { launchChromium, SOFTWARE_GPU } from '../viewer/chromium.js';
import { listening, site } from './listening.js';
import type { Files } from './serve.js';

/** The source of a module's start, which defines `runtime` and `adapter`. */
export const ortBuild = (build: string, more = '') =>
  `import * as runtime from '/node_modules/onnxruntime-web/dist/${build}.min.mjs'; const adapter = 'onnx'; ${more};`;

export function tfjsOn(backend: string, flags = {}) {
  const packages = [
    'tfjs/dist/tf',
    ...(backend === 'webgl' ? [] : [`tfjs-backend-${backend}/dist/tf-backend-${backend}`]),
  ];
  return `for (const name of ${JSON.stringify(packages)}) (0, eval)(await (await fetch('/node_modules/@tensorflow/' + name + '.min.js')).text());
    const [runtime, adapter] = [tf, 'tfjs'];
    tf.wasm?.setWasmPaths('/node_modules/@tensorflow/tfjs-backend-wasm/dist/');
    for (const [name, value] of Object.entries(${JSON.stringify(flags)})) tf.env().set(name, value);
    if (!(await tf.setBackend('${backend}'))) throw new Error('no ${backend}');`;
}

export interface Program {
  /** From `ortBuild` or `tfjsOn`. */
  runtime: string;
  /** Runs in the page, so it can use nothing from around it. */
  main(runtime, argument): unknown;
  argument?: unknown;
  files?: Files;
  inWorker?: boolean;
}

export function useChromium() {
  let browser: Awaited<ReturnType<typeof launchChromium>>;
  beforeAll(async () => {
    browser = await launchChromium(SOFTWARE_GPU);
  });
  afterAll(() => browser?.close());

  /** `exposed` are functions that the program can call. */
  async function run({ runtime, main, argument, files, inWorker }: Program, url?: string, exposed = {}) {
    const app = `${runtime}
      const tensordump = ${url ? `await import('${url}')` : 'undefined'};
      tensordump?.attach(adapter, runtime);
      globalThis.withLabel = tensordump?.withLabel;
      export const result = await (${main})(runtime, ${JSON.stringify(argument)});
      await tensordump?.currentCollector().flush();`;
    const worker = `import('/app.js').then(({ result }) => postMessage(result), (error) => postMessage(error.stack));`;
    const requests: string[] = [];
    const origin = await site({ '/app.js': app, '/worker.js': worker, ...files }, requests);
    const page = await browser.newPage();
    onTestFinished(() => page.context().close());
    const said: string[] = [];
    page.on('console', (message) => message.text().includes('tensordump:') && said.push(message.text()));
    page.on('pageerror', (error) => said.push(String(error)));
    for (const [name, callback] of Object.entries(exposed)) await page.exposeFunction(name, callback);
    await page.goto(origin);
    const result = await page.evaluate(
      inWorker
        ? `new Promise((resolve) => { new Worker('/worker.js', { type: 'module' }).onmessage = ({ data }) => resolve(data); })`
        : `import('/app.js').then((app) => app.result)`,
    );
    await page.close();
    return { result, said, requests, origin };
  }

  async function record(program: Program, ...flags: string[]) {
    const { url, dir, stop } = await listening(...flags);
    const ran = await run(program, url);
    const { stderr } = await stop();
    expect(existsSync(dir), `${stderr} ${ran.said} ${ran.result}`).toBe(true);
    return { ...ran, stderr, ...contentsOf(dir) };
  }

  return { run, record };
}
