// Bundles what runs in a browser: the viewer's page, and the module of `tensordump listen`.
import { dirname, join, relative } from 'node:path';
import { root } from '../steps.mjs';
import { bundle } from './esbuild.mjs';

/** @type {Record<string, string>} The modules that need Node, and the files that stand in for them, from lib/browser/host. */
const STAND_INS = {
  'node:crypto': 'crypto.ts',
  'node:fs': 'absent.ts',
  'node:os': 'absent.ts',
  'node:path': 'path.ts',
  'node:timers': 'node.ts',
  'node:url': 'absent.ts',
  'node:util': 'node.ts',
  'node:worker_threads': 'node.ts',
  'lib/native/addon.js': 'addon.ts',
  'lib/native/comparison.js': 'absent.ts',
  'lib/record/current.js': 'current.ts',
  'lib/record/label-store.js': 'label-store.ts',
  'lib/record/say.js': 'say.ts',
  'lib/record/source-file.js': 'source-file.ts',
  'lib/runtimes/hooks.js': 'absent.ts',
  'lib/runtimes/jax/adapter.js': 'absent.ts',
  'lib/runtimes/onnx/adapter.js': '../onnx/adapter.ts',
  'lib/runtimes/onnx/optimizer/search.js': 'absent.ts',
  'lib/runtimes/package-entry.js': 'absent.ts',
  'lib/tensor/jax.js': 'absent.ts',
};
const HOST = join(root, 'lib/browser/host');

/** @type {import('esbuild').Plugin} */
const standIns = {
  name: 'stand-ins',
  setup({ onResolve }) {
    onResolve({ filter: /^(node:|\.)/ }, ({ path, importer }) => {
      const standIn = STAND_INS[path.startsWith('.') ? relative(root, join(dirname(importer), path)) : path];
      return standIn ? { path: join(HOST, standIn) } : undefined;
    });
  },
};

await bundle({
  minify: true,
  entryPoints: ['lib/viewer/page/main.tsx', 'lib/viewer/page/styles/main.css'],
  entryNames: '[name]',
  outdir: 'dist/viewer/page',
  // uPlot gives the language to Intl as it loads, which throws for the `en-US@posix` of some Linux systems.
  define: { navigator: '{"language":"en-US"}' },
});

await bundle({
  minify: true,
  entryPoints: ['lib/browser/index.mts'],
  outfile: 'dist/browser/index.mjs',
  format: 'esm',
  inject: [join(HOST, 'buffer.ts')],
  plugins: [standIns],
});
