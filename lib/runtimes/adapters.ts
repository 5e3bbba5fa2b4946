import type { RuntimeAdapter } from './adapter.js';

/** What must be known of an adapter before its package loads. */
export interface AdapterEntry {
  readonly name: string;
  readonly packages: readonly string[];
  /** Those of `packages` that have an ES module build, which Node loads without passing through `require`. */
  readonly esModules: readonly string[];
  /** Every Node process runs the preload, so an adapter's code is read only once its package has been. */
  load(): Pick<RuntimeAdapter, 'attach'>;
}

/** An entry's `packages` may name an export of one, as `onnxruntime-web/wasm` does. */
export const packageOf = (specifier: string): string =>
  specifier.split('/', specifier.startsWith('@') ? 2 : 1).join('/');

const ONNX_WEB = ['', '/wasm', '/webgpu', '/all'].map((entry) => `onnxruntime-web${entry}`);

/** The runtimes that are captured with no change to the program. */
export const ADAPTERS: readonly AdapterEntry[] = [
  {
    name: 'onnx',
    packages: ['onnxruntime-node', ...ONNX_WEB],
    esModules: ONNX_WEB,
    load: () => require('./onnx/adapter.js'),
  },
  {
    name: 'tfjs',
    packages: ['@tensorflow/tfjs', '@tensorflow/tfjs-core', '@tensorflow/tfjs-layers', '@tensorflow/tfjs-converter'],
    esModules: [],
    load: () => require('./tfjs/adapter.js'),
  },
  { name: 'jax', packages: ['@jax-js/jax'], esModules: ['@jax-js/jax'], load: () => require('./jax/adapter.js') },
];
