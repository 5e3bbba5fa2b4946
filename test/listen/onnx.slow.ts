// onnxruntime-web and transformers.js in real Chromium, on SwiftShader.
import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { checkDump } from '../../lib/index.js';
import { writeFiles } from '../runtimes/onnx/hazards.js';
import { chain, graph, model, op, T, value, weight } from '../runtimes/onnx/models.js';
import { recordRun, tensor } from '../runtimes/onnx/recording.js';
import { seeded } from '../support/dump.js';
import { cli, ROOT } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { CHROMIUM } from '../viewer/chromium.js';
import { listening } from './listening.js';
import { ortBuild, useChromium } from './programs.js';

const random = seeded(1);
const matrix = Float32Array.from({ length: 16 }, () => random() - 0.5);
const external = { name: 'w', dataType: T.float32, dims: [4n, 4n], dataLocation: 1 };

/** y = sqrt(tanh(x w) + x), which is NaN for an x below -1. The optimizer leaves it alone. */
const layer = (w = weight('w', matrix, [4, 4])) =>
  model(
    graph(
      [value('x', 'float32', [1, 4])],
      [op('MatMul', 'x w', 'm'), op('Tanh', 'm', 't'), op('Add', 't x', 's'), op('Sqrt', 's', 'y')],
      'y',
      [w],
    ),
  );
const FILES = {
  '/layer.onnx': layer({ ...external, externalData: [{ key: 'location', value: 'layer.data' }] }),
  '/layer.data': new Uint8Array(matrix.buffer),
  '/whole.onnx': layer(),
  '/chain.onnx': chain(),
};
const GOOD = [2, 3, 4, 5];
const BAD = [2, 3, -4, 5];

async function runEach(ort, { providers, inputs, path = '/layer.onnx' }) {
  const externalData = path === '/layer.onnx' ? [{ path: './layer.data', data: '/layer.data' }] : undefined;
  const session = await ort.InferenceSession.create(path, { executionProviders: providers, externalData });
  const results = [];
  for (const x of inputs) {
    results.push(String((await session.run({ x: new ort.Tensor(Float32Array.from(x), [1, 4]) })).y.data));
    await globalThis.afterRun?.();
  }
  await session.release();
  return results;
}

// `ort` has its WebGPU kernels in JavaScript, and `ort.webgpu` in WebAssembly.
const BACK_ENDS = [
  ['ort.wasm', 'wasm'],
  ['ort', 'webgpu'],
  ['ort.webgpu', 'webgpu'],
];

describe.skipIf(!CHROMIUM)('onnxruntime-web in a page', () => {
  const { run, record } = useChromium();
  const eachOf = (build: string, providers: string[], inputs: number[][]) => ({
    runtime: ortBuild(build),
    files: FILES,
    main: runEach,
    argument: { providers, inputs },
  });

  test.each(BACK_ENDS)('%s on %s is recorded in full and at level watch, with the same results', async (build, on) => {
    const program = eachOf(build, [on], [GOOD, BAD, GOOD]);
    const plain = await run(program);
    const full = await record(program);
    expect([full.result, full.said, full.skipped, full.disagreements]).toEqual([plain.result, [], {}, []]);
    expect(full.names).toEqual(Array(3).fill(['x', 'm', 't', 's', 'y']).flat());
    expect(full.values.y.map(String)).toEqual(plain.result);
    expect(full.tasks[0].session).toMatchObject({ options: { executionProviders: [on] }, weights: { bytes: 64 } });
    const adapter = on === 'wasm' ? null : expect.stringMatching(/swiftshader/i);
    expect(checkDump(full.path).backends).toEqual([{ runtime: 'onnxruntime-web', name: on, adapter }]);
    expect(full.tasks[0].name).toMatch(/^layer@/);

    const watched = await record(program, '--dump-tensor=watch');
    expect([watched.result, watched.names]).toEqual([plain.result, ['x', 'm', 't', 's', 'y']]);
    expect(checkDump(watched.path)).toMatchObject({ watched: 3, nanOrigin: { task: { op: 'Sqrt' } } });
  });

  test('a worker is recorded at level stats, and a provider that the browser lacks is not named', async () => {
    const program = { ...eachOf('ort', ['webgpu', 'wasm'], [GOOD]), inWorker: true };
    const runtime = ortBuild('ort', `Object.defineProperty(navigator, 'gpu', { value: undefined })`);
    const { tasks, tensors } = await record({ ...program, runtime }, '--dump-tensor=stats');
    expect(tasks[0].session.options.executionProviders).toEqual(['wasm']);
    expect([tensors.length, tensors[0].stats.max, tensors[0].data]).toEqual([5, 5, undefined]);
  });

  test('a session that lists wasm first still runs on the GPU, and the dump says so', async () => {
    const runtime = ortBuild(
      'ort',
      'const { createShaderModule } = GPUDevice.prototype; GPUDevice.prototype.createShaderModule = function (it) {' +
        ' return createShaderModule.call(this, { ...it, code: it.code.replaceAll("sqrt(", "abs(") }); }',
    );
    const { result, path } = await record({ ...eachOf('', ['wasm', 'webgpu'], [BAD]), runtime });
    expect(result[0]).not.toContain('NaN');
    expect(checkDump(path).backends).toMatchObject([{ name: 'webgpu' }]);
  });

  test("the runtime's proxy worker keeps none of the replay's buffers", async () => {
    const runtime = ortBuild('ort.wasm', 'runtime.env.wasm.proxy = true');
    const { said, names, values } = await record({ ...eachOf('', ['wasm'], [GOOD, GOOD]), runtime });
    expect([said, names.length, values.x]).toEqual([[], 10, [GOOD, GOOD]]);
  });

  test('a model that is not there fails in the words of the runtime', async () => {
    const { url } = await listening();
    const main = (ort) => ort.InferenceSession.create('/missing.onnx').catch(String);
    const { result } = await run({ runtime: ortBuild('ort.wasm'), main }, url);
    expect(result).toBe('Error: failed to load external data file: /missing.onnx');
  });

  test.each(['ort', 'ort.webgpu'])(
    '%s keeps feeds and outputs in GPU buffers, and records their values',
    async (build) => {
      const program = {
        runtime: ortBuild(build),
        files: FILES,
        argument: [GOOD, BAD],
        main: async (ort, inputs) => {
          const bytes = await (await fetch('/whole.onnx')).arrayBuffer();
          const options = { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' };
          const session = await ort.InferenceSession.create(bytes, options);
          const device = await ort.env.webgpu.device;
          const buffer = device.createBuffer({ size: 16, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST });
          const x = ort.Tensor.fromGpuBuffer(buffer, { dataType: 'float32', dims: [1, 4] });
          const results = [];
          for (const values of inputs) {
            device.queue.writeBuffer(buffer, 0, Float32Array.from(values));
            const { y } = await session.run({ x });
            results.push([x.location, y.location, String(await y.getData())]);
          }
          return results;
        },
      };
      const plain = await run(program);
      const full = await record(program);
      expect([full.result, full.said, full.skipped, full.values.x]).toEqual([plain.result, [], {}, [GOOD, BAD]]);
      expect(full.values.y.map((y) => ['gpu-buffer', 'gpu-buffer', String(y)])).toEqual(plain.result);
      const watched = await record(program, '--dump-tensor=watch');
      expect([watched.result, watched.values.x, watched.names.length]).toEqual([plain.result, [BAD], 5]);
    },
  );

  test.each(BACK_ENDS)(
    '%s on %s: calls that the program makes during a replay wait, with their feeds',
    async (build, on) => {
      const { result, said, values, disagreements, skipped } = await record({
        runtime: ortBuild(build),
        files: FILES,
        argument: on,
        main: async (ort, provider) => {
          const create = () => ort.InferenceSession.create('/chain.onnx', { executionProviders: [provider] });
          const session = await create();
          const data = new Float32Array(1);
          const call = (x) => {
            data[0] = x;
            return session.run({ x: new ort.Tensor(data) }).then(({ y }) => y.data[0]);
          };
          // The replay's first session is where the program's next calls would do harm.
          const calls = [];
          const prototype = Object.getPrototypeOf(session.handler);
          const { loadModel } = prototype;
          prototype.loadModel = function (...args) {
            prototype.loadModel = loadModel;
            const loading = loadModel.apply(this, args);
            calls.push(call(2), call(3));
            calls.push(create().then((other) => other.release()));
            data[0] = 99;
            return loading;
          };
          return [await call(1), ...(await Promise.all(calls))];
        },
      });
      expect([result, said, skipped, disagreements]).toEqual([[-3, -5, -7, undefined], [], {}, []]);
      expect(values).toMatchObject({ x: [[1], [2], [3]], b: [[3], [5], [7]] });
    },
  );

  test.each(['ort', 'ort.webgpu'])(
    '%s: a captured graph that has to wait runs on the feeds of its call',
    async (build) => {
      const program = {
        runtime: ortBuild(build),
        files: FILES,
        argument: [GOOD, [9, 8, 7, 6], [5, 5, 5, 5]],
        main: async (ort, inputs) => {
          const options = { executionProviders: ['webgpu'], preferredOutputLocation: 'gpu-buffer' };
          const session = await ort.InferenceSession.create('/whole.onnx', { ...options, enableGraphCapture: true });
          const other = await ort.InferenceSession.create('/chain.onnx', { executionProviders: ['webgpu'] });
          const device = await ort.env.webgpu.device;
          const buffer = device.createBuffer({ size: 16, usage: GPUBufferUsage.STORAGE | GPUBufferUsage.COPY_DST });
          const x = ort.Tensor.fromGpuBuffer(buffer, { dataType: 'float32', dims: [1, 4] });
          const fill = (values) => device.queue.writeBuffer(buffer, 0, Float32Array.from(values));
          fill(inputs[0]);
          await session.run({ x });
          fill(inputs[1]);
          // The call comes while the other session's replay has the instance, and the buffer is filled again meanwhile.
          let waiting: Promise<unknown>;
          const prototype = Object.getPrototypeOf(session.handler);
          const { loadModel } = prototype;
          prototype.loadModel = function (...args) {
            prototype.loadModel = loadModel;
            const loading = loadModel.apply(this, args);
            waiting = session.run({ x });
            fill(inputs[2]);
            return loading;
          };
          await other.run({ x: new ort.Tensor(Float32Array.of(1)) });
          await waiting;
          await session.run({ x });
        },
      };
      const { values, said, disagreements } = await record(program);
      const roots = values.s.map((sums) => sums.map((sum) => expect.closeTo(Math.sqrt(sum), 4)));
      expect([said, disagreements, values.x.filter(({ length }) => length === 4)]).toEqual([[], [], program.argument]);
      expect(values.y.filter(({ length }) => length === 4)).toEqual(roots);
    },
  );

  test.each(['ort', 'ort.webgpu'])('%s: level watch reads back a cache only if it holds a NaN', async (build) => {
    const nodes = [op('Abs', 'x', 'y'), op('Neg', 'x', 'present.0'), op('Sqrt', 'x', 'present.1')];
    const program = {
      runtime: ortBuild(build),
      files: { '/cache.onnx': model(graph('x', nodes, 'y present.0 present.1')) },
      main: async (ort) => {
        const preferredOutputLocation = { 'present.0': 'gpu-buffer', 'present.1': 'gpu-buffer' };
        const session = await ort.InferenceSession.create('/cache.onnx', {
          executionProviders: ['webgpu'],
          preferredOutputLocation,
        });
        const { mapAsync } = GPUBuffer.prototype;
        let largeReads = 0;
        GPUBuffer.prototype.mapAsync = function (...args) {
          if (this.size >= 4096) largeReads++;
          return mapAsync.apply(this, args);
        };
        await session.run({ x: new ort.Tensor(new Float32Array(1024).fill(4)) });
        const whenHealthy = largeReads;
        await session.run({ x: new ort.Tensor(new Float32Array(1024).fill(4).with(700, -4)) });
        return whenHealthy;
      },
    };
    const { result, path, said } = await record(program, '--dump-tensor=watch');
    // The one read is the program's own, of y.
    expect([result, said.length]).toEqual([1, 1]);
    expect(checkDump(path)).toMatchObject({ wentWrong: 1, notes: [], firstNaN: { name: 'present.1', step: 1 } });
  });

  // The optimizer folds the division into the product, which then rounds differently from the replay's.
  const scaled = [op('MatMul', 'x w', 'm'), op('Div', 'm divisor', 'y')];
  const DIVISOR = 1.9;
  const rounding = (inputs: number[][], more = [], outputs = 'y') => ({
    runtime: ortBuild('ort.wasm'),
    files: {
      '/scaled.onnx': model(
        graph([value('x', 'float32', [1, 4])], [...scaled, ...more], outputs, [
          weight('w', matrix, [4, 4]),
          weight('divisor', [DIVISOR], []),
        ]),
      ),
    },
    main: runEach,
    argument: { providers: ['wasm'], inputs, path: '/scaled.onnx' },
  });

  test('the listener tells rounding from a replay that really differs', async () => {
    const program = rounding([GOOD, BAD], [op('RandomUniformLike', 'x', 'r')], 'y r');
    const { result, values, disagreements } = await record(program, '--steps', '1');
    const replayed = values.m[0].map((m) => Math.fround(m / Math.fround(DIVISOR)));
    expect(String(replayed)).not.toBe(result[1]);
    expect([String(values.y[0]), disagreements]).toMatchObject([result[1], [{ outputs: ['r'], cause: 'random' }]]);
  });

  test.each(['SIGKILL', 'SIGSTOP'])('the results are the same after the listener gets %s', async (signal) => {
    const { url, child } = await listening('--stall-timeout', '5');
    const program = rounding([GOOD, BAD, GOOD]);
    const { result, said } = await run(program, url, { afterRun: () => void child.kill(signal) });
    expect(result).toEqual((await run(program)).result);
    expect(said).toEqual([expect.stringMatching(signal === 'SIGKILL' ? /is gone/ : /does not answer/)]);
  });

  test('diff against Node names the kernel whose shader is wrong, and nothing on a sound device', async () => {
    const cpu = await recordRun(layer(), { x: tensor(GOOD, [1, 4]) });
    const patch = `const { createShaderModule } = GPUDevice.prototype;
      GPUDevice.prototype.createShaderModule = function (shader) {
        return createShaderModule.call(this, { ...shader, code: shader.code.replaceAll('exp(-2 *', 'exp(-1.9 *') });
      }`;
    const program = {
      files: FILES,
      main: runEach,
      argument: { providers: ['webgpu'], inputs: [GOOD], path: '/whole.onnx' },
    };
    const sound = await record({ ...program, runtime: ortBuild('ort') });
    const faulty = await record({ ...program, runtime: ortBuild('ort', patch) });
    expect((await cli(['diff', sound.path, cpu.path])).code).toBe(0);
    const { code, stdout } = await cli(['diff', faulty.path, cpu.path]);
    expect([code, stdout.split('\n')[0]]).toEqual([1, 'First divergence: t from T at step 0']);
    expect(stdout).toContain('onnxruntime-web on webgpu');
  });

  test("reduce cuts a page's NaN down to its node, given the model's file", async () => {
    const { path } = await record(eachOf('ort', ['webgpu'], [BAD]), '--dump-tensor=watch');
    const folder = scratch();
    writeFiles(folder, { 'layer.onnx': FILES['/layer.onnx'], 'layer.data': FILES['/layer.data'] });
    const args = ['reduce', path, '--model', join(folder, 'layer.onnx'), '--out', join(folder, 'bug')];
    const { code, stdout, stderr } = await cli(args, { cwd: join(ROOT, 'test') });
    expect([code, stdout + stderr]).toEqual([0, expect.stringMatching(/Sqrt/)]);
    expect(stderr).toContain('it ran on wasm');
    expect(readFileSync(join(folder, 'bug/model.onnx'), 'latin1')).not.toContain('Tanh');
  });

  test.each(['wasm', 'webgpu'])('transformers.js with its own runtime on %s', async (device) => {
    const dist =
      '/node_modules/@huggingface/transformers/node_modules/onnxruntime-web/dist/ort-wasm-simd-threaded.asyncify';
    const nodes = [op('Cast', 'input_ids', 'f', { to: T.float32 }), op('Sqrt', 'f', 'last_hidden_state')];
    const program = {
      runtime: `import * as runtime from '/node_modules/@huggingface/transformers/dist/transformers.min.js';
        const adapter = 'onnx';
        Object.assign(runtime.env, { allowLocalModels: true, allowRemoteModels: false, useWasmCache: false });
        runtime.env.backends.onnx.wasm.wasmPaths = { mjs: '${dist}.mjs', wasm: '${dist}.wasm' };`,
      files: {
        '/models/tiny/config.json': '{ "model_type": "bert" }',
        '/models/tiny/onnx/model.onnx': model(graph([value('input_ids', 'int64')], nodes, 'last_hidden_state')),
      },
      argument: device,
      main: async ({ AutoModel, Tensor }, device) => {
        const bert = await AutoModel.from_pretrained('tiny', { device, dtype: 'fp32' });
        const embed = async (id) =>
          (await bert({ input_ids: new Tensor('int64', [id], [1, 1]) })).last_hidden_state.data[0];
        // Two requests at once, each of which awaits something before it calls the model.
        const pause = () => new Promise((resolve) => setTimeout(resolve));
        const request = (label, id) => globalThis.withLabel(label, () => pause().then(() => embed(id)));
        return Promise.all([request('good', 4n), request('bad', -4n)]);
      },
    };
    const full = await record(program);
    expect([full.result, full.said, full.values.f]).toEqual([[2, Number.NaN], [], [[4], [-4]]]);
    expect(full.tasks[0].session.options.executionProviders).toEqual([device]);
    expect(full.tensors.filter(({ name }) => name === 'f').map(({ label }) => label)).toEqual(['good', 'bad']);
    const watched = await record(program, '--dump-tensor=watch');
    expect(checkDump(watched.path)).toMatchObject({ watched: 2, nanOrigin: { task: { op: 'Sqrt' } } });
  });
});
