// Follows docs/tutorial.md as a reader would: saves its program, makes its edit, and runs its commands.
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { CLI, ROOT, start } from './support/process.js';
import { scratch } from './support/scratch.js';

/** Run ids are random. The size that follows one is left out too, as it depends on the stored format. */
const withoutRunIds = (text) => text.replace(/\d{8}-\d{6}-\w{6}( \(.*B\))?/g, 'RUN');

function applyDiff(source, diff) {
  const lines = (sign) => diff.match(new RegExp(`(?<=^[${sign}]).*\n`, 'gm')).join('');
  expect(source).toContain(lines('-'));
  return source.replace(lines('-'), lines('+'));
}

test("the tutorial's commands print what it shows", async () => {
  const page = readFileSync(join(ROOT, 'docs', 'tutorial.md'), 'utf8');
  const cwd = scratch();
  const program = join(cwd, 'train.cjs');
  const env = { NODE_PATH: join(ROOT, 'test', 'node_modules'), NODE: process.execPath, CLI };
  const blocks = [...page.matchAll(/^```(\w+)\n(.*?)^```$/gms)];
  expect(new Set(blocks.map(([, language]) => language))).toEqual(new Set(['js', 'diff', 'console']));

  for (const [, language, body] of blocks) {
    if (language === 'js') writeFileSync(program, body);
    else if (language === 'diff') writeFileSync(program, applyDiff(readFileSync(program, 'utf8'), body));
    else {
      const [, command, shown] = body.match(/^\$ (.*?)\n(.*)$/s);
      const line = command.replace('npx tensordump', 'node "$CLI"').replace(/\bnode\b/g, '"$NODE"');
      const { stdout } = await start('sh', ['-c', `${line} 2>&1`], { cwd, env }).ended;
      expect(withoutRunIds(stdout), command).toBe(withoutRunIds(shown));
    }
  }
});
