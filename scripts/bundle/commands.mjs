// Replaces what tsc made of the quick commands with one file each. Loading over a hundred modules one by one takes longer
// than all else that such a command does on a small dump.
import { basename, join, relative } from 'node:path';
import { root } from '../steps.mjs';
import { bundle } from './esbuild.mjs';

const QUICK_COMMANDS = ['run', 'check', 'diff', 'ls', 'show', 'export'];

/** `main` tells errors by their class, so there must be one copy of those. `distPath` works only where it is. */
const SHARED = ['errors.js', 'dist-path.js'];

/** @type {import('esbuild').Plugin} */
const leaveOut = {
  name: 'leave-out',
  setup({ onResolve }) {
    onResolve({ filter: /^\./ }, ({ path, importer, resolveDir, kind }) => {
      if (!importer.startsWith(join(root, 'lib'))) return undefined;
      // `main` imports only the chosen command, and a `require` in lib is of something that is seldom needed.
      const isOnDemand = kind === 'require-call' || (kind === 'dynamic-import' && basename(importer) === 'main.ts');
      if (!isOnDemand && !SHARED.includes(basename(path))) return undefined;
      return { path: `./${relative(join(root, 'lib/cli'), join(resolveDir, path))}`, external: true };
    });
  },
};

await bundle({
  entryPoints: ['main', ...QUICK_COMMANDS].map((name) => `lib/cli/${name}.ts`),
  outdir: 'dist/cli',
  platform: 'node',
  external: ['commander'],
  // As `require`, which does not start Node's loader of ES modules.
  supported: { 'dynamic-import': false },
  plugins: [leaveOut],
});
