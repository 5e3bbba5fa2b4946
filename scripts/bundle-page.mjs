// Bundles the viewer's page into one script and one style sheet, with the licences of the libraries in them.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildSync } from 'esbuild';
import { root } from './steps.mjs';

const OUT = join(root, 'dist/viewer/page');

const { metafile } = buildSync({
  absWorkingDir: root,
  entryPoints: ['lib/viewer/page/main.tsx', 'lib/viewer/page/styles/main.css'],
  entryNames: '[name]',
  outdir: OUT,
  bundle: true,
  // uPlot gives the language to Intl as it loads, which throws for the `en-US@posix` of some Linux systems.
  define: { navigator: '{"language":"en-US"}' },
  minify: true,
  target: 'es2023',
  legalComments: 'none',
  metafile: true,
});

const folders = Object.keys(metafile.inputs).flatMap(
  (path) => /^.*node_modules\/(@[^/]+\/)?[^/]+/.exec(path)?.[0] ?? [],
);
const licences = [...new Set(folders)].sort().map((folder) => {
  const read = (/** @type {string} */ file) => readFileSync(join(root, folder, file), 'utf8').trim();
  const { name, version } = JSON.parse(read('package.json'));
  const file = readdirSync(join(root, folder)).find((entry) => /^licen[cs]e/i.test(entry));
  if (!file) throw new Error(`${name} has no licence file to ship with the page`);
  return `${name} ${version}\n\n${read(file)}`;
});

// They go in the script itself, so that each saved report carries them too.
const script = join(OUT, 'main.js');
const notice = licences.join('\n\n\n').replaceAll('\r', '');
writeFileSync(script, `${readFileSync(script, 'utf8')}/*! This page includes:\n\n${notice}\n*/\n`);
