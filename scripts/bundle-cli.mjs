// Puts the modules of each command into one file, which lib/cli/main.ts starts. It behaves as program.js does.
import { createHash } from 'node:crypto';
import { mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { build } from 'esbuild';
import { root } from './steps.mjs';

const CLI = join(root, 'dist', 'cli');
const PROGRAM = join(CLI, 'program.js');
// The rows of its table of commands are the only places where it loads a module late.
const COMMANDS = [...readFileSync(PROGRAM, 'utf8').matchAll(/=> require\('\.\/(\w+)\.js'\)/g)].map(([, name]) => name);
const BUNDLED_PACKAGES = ['commander', 'node-gyp-build', 'wildcard-match'];

/** @type {(command: string) => import('esbuild').Plugin} */
const modulesOf = (command) => ({
  name: command,
  setup({ onResolve, onLoad }) {
    // commander loads this slow module for external subcommands, and there are none.
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes('commander') ? { path, namespace: 'unused' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {}' }));
    onResolve({ filter: /./ }, ({ path, resolveDir, importer, kind }) => {
      if (kind === 'entry-point' || BUNDLED_PACKAGES.includes(path)) return undefined;
      if (!path.startsWith('.')) return { path, external: true };
      const isOtherCommand = importer === PROGRAM && COMMANDS.some((it) => it !== command && path === `./${it}.js`);
      if (!isOtherCommand && !path.endsWith('.mjs')) return undefined;
      return { path: `./${relative(CLI, join(resolveDir, path))}`, external: true };
    });
  },
});

const licences = BUNDLED_PACKAGES.map(
  (name) => `${name}\n\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`,
);

mkdirSync(join(CLI, 'bundles'));
for (const command of COMMANDS) {
  const { outputFiles } = await build({
    absWorkingDir: root,
    entryPoints: [PROGRAM],
    write: false,
    bundle: true,
    minifyWhitespace: true,
    lineLimit: 200,
    platform: 'node',
    target: 'node20',
    plugins: [modulesOf(command)],
  });
  const body = outputFiles[0].text.replaceAll(/\bimport\((?=")/g, 'importModule(');
  const hash = createHash('sha256').update(body).digest('hex').slice(0, 12);
  writeFileSync(
    join(CLI, 'bundles', `${command}.js`),
    `// ${hash}\n(function (exports, require, __dirname, importModule) {${body}})\n/* This file includes:\n\n${licences.join('\n')}*/\n`,
  );
}
