// The child process of a replay, as the program that starts it can notice it.
import { describe, expect, test } from 'vitest';
import { node } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { REGISTER } from '../captured.js';
import { graph, model, op } from './models.js';
import { contentsOf, saved } from './recording.js';

const logarithm = () => saved(model(graph('x', [op('Neg', 'x', 'a'), op('Log', 'a', 'y')], 'y')));

/** Defines `run`, which gives a NaN. */
const RUN = `const ort = require('onnxruntime-node');
  const run = async () => {
    const session = await ort.InferenceSession.create(process.env.MODEL);
    return (await session.run({ x: new ort.Tensor(Float32Array.of(1)) })).y.data[0];
  };`;

/** Runs a script at level watch, in a process group of its own. */
async function watch(script, flags = [], env = {}) {
  const dir = scratch();
  const { code, stdout, stderr } = await node([...flags, '--require', REGISTER, '-e', `${RUN} ${script}`], {
    cwd: import.meta.dirname,
    env: { MODEL: logarithm(), TENSORDUMP_DIR: dir, TENSORDUMP_LEVEL: 'watch', ...env },
    detached: true,
  });
  expect(code, stderr).toBe(0);
  return { stdout, stderr, dump: () => contentsOf(dir) };
}

describe('a replay whose process', () => {
  test('cannot start leaves the program running', async () => {
    const { stdout, dump } = await watch("process.execPath = '/nowhere/node'; run().then(console.log)");
    expect([stdout, Object.keys(dump().skipped)]).toEqual(['NaN\n', [expect.stringContaining('could not start')]]);
  });
});
