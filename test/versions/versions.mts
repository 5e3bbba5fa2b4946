// What the package is tested with. A new version is a row here.

/** The releases of Node.js. 24.9 is from before `module.registerHooks` was mended. */
export const NODES = {
  '20.19': '20.19.0',
  '22': '22.24.0',
  '24.9': '24.9.0',
  '24': '24.24.0',
  '26': '26.15.1',
};

/** The installers other than npm, with the npm package that has each. */
export const INSTALLERS = {
  pnpm: { pnpm: '10.34.11' },
  yarn: { '@yarnpkg/cli-dist': '4.19.0' },
};

export interface Manifest {
  dependencies: Record<string, string>;
  overrides?: Record<string, string>;
}

/** Without the override, transformers.js would bring the release that it pins. */
const onnx = (version: string, transformers: Record<string, string>, overrides = {}): Manifest => ({
  dependencies: { 'onnxruntime-node': version, ...transformers },
  overrides: { 'onnxruntime-node': version, ...overrides },
});

const TYPES = { typescript: '5.9.3', '@types/node': '22.19.0' };

/** Users' projects, as they are before tensordump is added. */
export const PROJECTS = {
  runtimes: {
    dependencies: {
      'onnxruntime-node': '1.30.0',
      '@jax-js/jax': '0.1.25',
      '@tensorflow/tfjs-core': '4.22.0',
      '@tensorflow/tfjs-backend-cpu': '4.22.0',
    },
  },
  // sharp 0.32 downloads its binary from outside the registry.
  'onnx-1.14': onnx('1.14.0', { '@xenova/transformers': '2.17.2' }, { sharp: '0.34.5' }),
  'onnx-1.21': onnx('1.21.0', { '@huggingface/transformers': '3.8.1' }),
  'onnx-1.24': onnx('1.24.3', { '@huggingface/transformers': '4.2.0' }),
  'onnx-1.31': onnx('1.31.1', { '@huggingface/transformers': '4.3.2' }),
  'jest-29': { dependencies: { jest: '29.7.0', '@types/jest': '29.5.14', ...TYPES } },
  'jest-30': { dependencies: { jest: '30.5.2', '@types/jest': '30.0.0', ...TYPES } },
  'vitest-3.0': { dependencies: { vitest: '3.0.9', ...TYPES } },
  'vitest-3.2': { dependencies: { vitest: '3.2.7', ...TYPES } },
  'vitest-4.0': { dependencies: { vitest: '4.0.18', ...TYPES } },
  'vitest-4.1': { dependencies: { vitest: '4.1.12', ...TYPES } },
  'vitest-5': { dependencies: { vitest: '5.1.2', ...TYPES } },
} satisfies Record<string, Manifest>;

/** The Node.js that each version of a test runner is run on. */
export const RUNNERS = {
  'jest-29': '20.19',
  'jest-30': '26',
  // On Node 20 its vm pools crash now and then while they load vitest itself: see docs/platforms.md.
  'vitest-3.0': '22',
  'vitest-3.2': '20.19',
  'vitest-4.0': '24',
  'vitest-4.1': '24',
  'vitest-5': '26',
} satisfies Partial<Record<ProjectName, NodeName>>;

export type NodeName = keyof typeof NODES;
export type ProjectName = keyof typeof PROJECTS;
