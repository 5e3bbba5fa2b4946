// Makes the command start quickly. Loading and compiling its 60 or so modules takes twice as long as Node takes to start,
// so they go into one file, with its bytecode for this version of Node beside it. Other versions compile it as usual.
// The bundle behaves as the compiled main.js does, and runs only the chosen command's modules.
import { readFileSync, renameSync, writeFileSync } from 'node:fs';
import { join, relative } from 'node:path';
import { setFlagsFromString } from 'node:v8';
import { Script } from 'node:vm';
import { build } from 'esbuild';
import { root } from './steps.mjs';

const CLI = join(root, 'dist', 'cli');
const BUNDLED_PACKAGES = ['commander', 'node-gyp-build', 'wildcard-match'];
// These modules, and ES modules, find files by their own place on disk.
const LEFT_IN_PLACE = /\/cli\/run\b|\/viewer\/document\.js$|\.mjs$/;

/** @type {import('esbuild').Plugin} */
const choose = {
  name: 'choose',
  setup({ onResolve, onLoad }) {
    // commander loads this slow module for external subcommands, and there are none.
    onResolve({ filter: /^node:child_process$/ }, ({ path, importer }) =>
      importer.includes('commander') ? { path, namespace: 'unused' } : undefined,
    );
    onLoad({ filter: /./, namespace: 'unused' }, () => ({ contents: 'module.exports = {}' }));
    onResolve({ filter: /./ }, ({ path, resolveDir, kind }) => {
      if (kind === 'entry-point' || BUNDLED_PACKAGES.includes(path)) return undefined;
      if (!path.startsWith('.')) return { path, external: true };
      const file = join(resolveDir, path);
      const stays = LEFT_IN_PLACE.test(`/${relative(root, file)}`);
      return stays ? { path: `./${relative(CLI, file)}`, external: true } : undefined;
    });
  },
};

const licences = BUNDLED_PACKAGES.map(
  (name) => `${name}\n\n${readFileSync(join(root, 'node_modules', name, 'LICENSE'), 'utf8')}`,
);

const { outputFiles } = await build({
  absWorkingDir: root,
  entryPoints: [join(CLI, 'main.js')],
  write: false,
  bundle: true,
  platform: 'node',
  target: 'node20',
  plugins: [choose],
});
// A script that comes from bytecode cannot import, so launch.js does that for it.
const body = outputFiles[0].text.replace(/^#!.*/, '').replaceAll(/\bimport\((?=")/g, 'importModule(');
const source = `(function (exports, require, __dirname, importModule) {${body}})\n/* This file includes:\n\n${licences.join('\n')}*/\n`;

// Every function is compiled now. The flag is then put back, since V8 refuses bytecode that was saved under other flags.
setFlagsFromString('--no-lazy');
const script = new Script(source, { filename: 'tensordump/dist/cli/bundle.js' });
setFlagsFromString('--lazy');

writeFileSync(join(CLI, 'bundle.js'), source);
writeFileSync(
  join(CLI, `bundle.${process.version}-${process.platform}-${process.arch}.cache`),
  script.createCachedData(),
);
renameSync(join(CLI, 'launch.js'), join(CLI, 'main.js'));
