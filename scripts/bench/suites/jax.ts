import { createRequire } from 'node:module';
import { join } from 'node:path';
import { attach } from '../../../dist/index.js';
import { findTraces } from '../../../dist/runtimes/jax/traces.js';
import { ROOT } from '../../paths.js';
import { adapterRows, attachRemovably, type Workload } from '../adapter-rows.js';
import { noise, type Suite } from '../measure.js';

const jax = createRequire(join(ROOT, 'test', 'package.json'))('@jax-js/jax');
const { numpy: np, nn, grad, jit } = jax;
const evaluator = Object.getPrototypeOf(np.zeros([])._trace);

function workload(name: string, rounds: number, step: () => { dataSync(): unknown }): Workload {
  // jax-js computes nothing until a result is read.
  const run = () => void step().dataSync();
  const runSaving: Workload['runSaving'] = (save) => {
    const { processPrimitive } = evaluator;
    evaluator.processPrimitive = (...args: unknown[]) => {
      const outputs = processPrimitive(...args);
      for (const output of outputs) save(output.ref.dataSync());
      return outputs;
    };
    run();
    evaluator.processPrimitive = processPrimitive;
  };
  return { name, rounds, run, runSaving };
}

export const suite: Suite = async function* (folder) {
  const patched = [evaluator, jax.Array.prototype, jax.Jaxpr.prototype, ...Object.values(findTraces(jax))];
  const plainly = attachRemovably(patched, () => attach('jax', jax));
  const [x, w, v] = [
    [64, 256],
    [256, 128],
    [128, 10],
  ].map((shape, i) => np.array(noise(shape[0] * shape[1], i + 1), { shape }));
  const predict = (weights: unknown) => np.matmul(nn.relu(np.matmul(x.ref, weights)), v.ref);
  const gradient = grad((weights: unknown) => np.square(predict(weights)).mean());
  const steps = { eager: predict, grad: gradient, 'jit of grad': jit(gradient) };
  for (const [name, step] of Object.entries(steps)) {
    yield* adapterRows(
      folder,
      plainly,
      workload(`a perceptron, ${name}`, name === 'grad' ? 201 : 1201, () => step(w.ref)),
    );
  }
};
