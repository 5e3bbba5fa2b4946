import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/process.js';
import { hasJest, home, install, node, project, RUNNERS, tsc } from './project.js';

install('@types/node', ...(hasJest ? ['@jest/globals', 'expect'] : []));

const usesOf = (declaration: string) => `${declaration}
const data = new Float32Array(2);
expect(data).toBeFiniteTensor();
expect(data).not.toBeCloseToTensor({ data, shape: [1, 2] }, { atol: 1 });
expect(data).toBeCloseToTensor([[1, 2]], 1e-3);
expect(data).toMatchTensorSnapshot('hint', { only: { role: 'output' } });
expect(data).toMatchTensorSnapshot({ atol: 1 });
await expect(Promise.resolve(data)).resolves.toMatchTensorSnapshot();
// @ts-expect-error: no such option
expect(data).toBeCloseToTensor(data, { tolerance: 1 });
export const settled: Promise<void> = expect(Promise.resolve(data)).resolves.not.toBeFiniteTensor();
`;

const hasGlobalTypes = existsSync(join(home, 'node_modules/@types/jest'));

const SOURCES = {
  vitest: [
    `${usesOf("import { expect } from 'vitest';")}
    expect({ data }).toEqual({ data: expect.toBeCloseToTensor([0, 0]) });`,
  ],
  jest: [usesOf("import { expect } from '@jest/globals';"), ...(hasGlobalTypes ? [usesOf('')] : [])],
};

test("the matchers are typed for each runner's expect", async () => {
  const { folder } = project();
  const files = RUNNERS.flatMap((runner) => SOURCES[runner]).map((source, index) => {
    writeFileSync(join(folder, `${index}.mts`), source);
    return `${index}.mts`;
  });
  const types = ['node', ...(hasGlobalTypes ? ['jest'] : []), ...RUNNERS.map((runner) => `tensordump/${runner}`)];
  const flags = `--noEmit --strict --skipLibCheck --module nodenext --types ${types}`.split(' ');
  const { code, stdout } = await start(node, [tsc, ...flags, ...files], { cwd: folder }).ended;
  expect([code, stdout]).toEqual([0, '']);
});
