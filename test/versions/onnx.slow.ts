// Each release of onnxruntime-node, with the transformers.js that is used with it.
import { beforeAll, describe, expect, test } from 'vitest';
import { expectNaNFound } from './jobs.js';
import { install, type Project } from './project.js';

describe.each([
  ['onnx-1.14', '@xenova/transformers', '2.'],
  ['onnx-1.21', '@huggingface/transformers', '3.'],
  ['onnx-1.24', '@huggingface/transformers', '4.'],
  ['onnx-1.31', '@huggingface/transformers', '4.'],
] as const)('%s', (name, transformers, major) => {
  let project: Project;
  beforeAll(async () => {
    project = await install(name);
  });

  test('is the runtime that transformers.js loads', async () => {
    const program = `import { createRequire } from 'node:module';
      const { env } = await import('${transformers}');
      const { version } = createRequire(import.meta.resolve('${transformers}'))('onnxruntime-node/package.json');
      console.log(JSON.stringify([env.version, version]));`;
    const { stdout, stderr } = await project.node('--input-type=module', '-e', program);
    expect(JSON.parse(stdout || 'null'), stderr).toEqual([
      expect.stringMatching(`^${major}`),
      expect.stringMatching(`^${name.replace('onnx-', '')}`),
    ]);
  });

  test('a NaN is found in the node that made it', () => expectNaNFound(project));
});
