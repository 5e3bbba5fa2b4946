import { join } from 'node:path';
import { expect, test } from 'vitest';
import { node, ROOT } from '../support/process.js';
import { install, project } from './project.js';

install('@jest/globals', 'expect', '@types/node');

test("the matchers are typed for both runners' expect", async () => {
  const flags = '--noEmit --strict --skipLibCheck --module nodenext --types node'.split(' ');
  const tsc = join(ROOT, 'node_modules', 'typescript', 'bin', 'tsc');
  const { code, stdout } = await node([tsc, ...flags, 'typed.mts'], { cwd: project('typed.mts').folder });
  expect([code, stdout]).toEqual([0, '']);
});
