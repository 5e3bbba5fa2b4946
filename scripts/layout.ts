// Writes lib/layout.ts from the layouts that the built addon describes. test/layout.test.ts fails until it has been run.
import { execFileSync } from 'node:child_process';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { ROOT } from './paths.js';

const constants: Record<string, { comment: string; value: unknown }> = require('node-gyp-build')(ROOT).layout();

const lines = ['// Written by `npm run layout` from native/binding/layout.cpp. Change the C++, not this file.'];
for (const [name, { comment, value }] of Object.entries(constants)) {
  if (comment) lines.push('', `/** ${comment} */`);
  const source = JSON.stringify(value).replace(/"(\w+)":/g, '$1:');
  lines.push(`export const ${name} = ${source}${typeof value === 'number' ? '' : ' as const'};`);
}

const file = join(ROOT, 'lib', 'layout.ts');
writeFileSync(file, `${lines.join('\n')}\n`);
execFileSync('npx', ['biome', 'format', '--write', file], { cwd: ROOT, stdio: 'inherit' });
