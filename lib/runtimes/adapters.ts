import type { RuntimeAdapter } from './adapter.js';

/** The first and the last version, both included. */
export type VersionRange = readonly [first: string, last: string];

/** What a runtime's exports say of its version. */
interface Versioned {
  readonly env?: { readonly versions?: { readonly node?: string; readonly web?: string } };
  readonly version_core?: string;
}

/** What must be known of an adapter before its package loads. */
export interface AdapterEntry {
  readonly name: string;
  readonly packages: readonly string[];
  /** Those of `packages` that have an ES module build, which Node loads without passing through `require`. */
  readonly esModules: readonly string[];
  /** The versions that the tests run, by package. Any other is recorded too, with a warning. */
  readonly tested?: Readonly<Record<string, VersionRange>>;
  /** The same packages' versions, for a bundled runtime, which has no package.json. */
  exportedVersions?(runtime: Versioned): Record<string, string | undefined>;
  /** Not an import: every process of a command runs the preload, and most would load 70 files that they never use. */
  load(): Pick<RuntimeAdapter, 'attach'>;
}

const ONNX_WEB = ['', '/wasm', '/webgpu', '/all'].map((entry) => `onnxruntime-web${entry}`);

const TFJS = ['', '-core', '-layers', '-converter'].map((part) => `@tensorflow/tfjs${part}`);

/** The runtimes that are captured with no change to the program. */
export const ADAPTERS: readonly AdapterEntry[] = [
  {
    name: 'onnx',
    packages: ['onnxruntime-node', ...ONNX_WEB],
    esModules: ONNX_WEB,
    tested: { 'onnxruntime-node': ['1.14', '1.31'], 'onnxruntime-web': ['1.14', '1.31'] },
    exportedVersions: ({ env }) => ({ 'onnxruntime-node': env?.versions?.node, 'onnxruntime-web': env?.versions?.web }),
    load: () => require('./onnx/adapter.js'),
  },
  {
    name: 'tfjs',
    packages: TFJS,
    esModules: [],
    tested: Object.fromEntries(TFJS.map((name) => [name, ['4.22', '4.22']])),
    exportedVersions: (tf) => ({ '@tensorflow/tfjs-core': tf.version_core }),
    load: () => require('./tfjs/adapter.js'),
  },
  {
    name: 'jax',
    packages: ['@jax-js/jax'],
    esModules: ['@jax-js/jax'],
    tested: { '@jax-js/jax': ['0.1.25', '0.1.25'] },
    load: () => require('./jax/adapter.js'),
  },
];
