import { join } from 'node:path';
import { attach } from '../../../dist/index.js';
import { ROOT } from '../../paths.js';
import { adapterRows, attachRemovably, type Workload } from '../adapter-rows.js';
import { execute, type Row, race, type Suite } from '../measure.js';

const models = require('../../../test/runtimes/fixtures/tfjs-models.cjs');
const { tf, random } = models;

function workload(name: string, rounds: number, step: () => unknown): Workload {
  const run = () => tf.tidy(() => void step());
  const engine = tf.engine();
  const runSaving: Workload['runSaving'] = (save) => {
    const { runKernel } = engine;
    engine.runKernel = (...args: unknown[]) => {
      const result = runKernel.apply(engine, args);
      for (const output of [result].flat()) save(output.dataSync());
      return result;
    };
    run();
    delete engine.runKernel;
  };
  return { name, rounds, run, runSaving, statsUnder: 15 };
}

async function preloadRow(folder: string): Promise<Row> {
  const program = `process.chdir(${JSON.stringify(folder)})`;
  const start = (...flags: string[]) => execute(process.execPath, [...flags, '-e', program]);
  const preload = join(ROOT, 'dist', 'runtimes', 'register.js');
  const ms = await race({ bare: () => start(), ours: () => start('--require', preload) }, 15);
  const limit = { name: 'a bare start', cost: ms.bare };
  return { work: 'start and end of Node with the preload', unit: 'ms', ours: ms.ours, limit };
}

export const suite: Suite = async function* (folder) {
  yield await preloadRow(folder);
  const classes = [
    tf.engine().constructor,
    tf.Tensor,
    tf.layers.Layer,
    tf.LayersModel,
    tf.GraphModel,
    tf.Optimizer,
    tf.AdamOptimizer,
  ];
  const plainly = attachRemovably(
    classes.map((type) => type.prototype),
    () => attach('tfjs', tf),
  );

  for (const [backend, side] of [
    ['wasm', 64],
    ['cpu', 8],
  ] as const) {
    await tf.setBackend(backend);
    const [esrgan, image] = [await models.loadEsrgan(), random([1, side, side, 3])];
    yield* adapterRows(
      folder,
      plainly,
      workload(`ESRGAN at ${side}×${side}, ${backend}`, 11, () => esrgan.predict(image)),
    );
  }

  await tf.setBackend('wasm');
  const [blazeFace, photo] = [await models.loadBlazeFace(), random([1, 256, 256, 3])];
  yield* adapterRows(
    folder,
    plainly,
    workload('BlazeFace, wasm', 41, () => blazeFace.predict(photo)),
  );

  const optimizer = tf.train.adam();
  const perceptron = models.perceptron({ inputs: 784, units: 128, optimizer });
  const [x, y] = [random([64, 784]), random([64, 1])];
  const train = () => optimizer.minimize(() => tf.losses.meanSquaredError(y, perceptron.apply(x)));
  yield* adapterRows(folder, plainly, {
    ...workload('a training batch of a perceptron, wasm', 101, train),
    watchUnder: 8,
  });
};
