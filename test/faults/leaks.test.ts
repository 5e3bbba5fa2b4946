import { describe, expect, test } from 'vitest';
import { node } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { fixture } from './expect-numbered.js';

async function observe(work: string) {
  const { stdout, stderr } = await node(['--expose-gc', fixture('leaks.cjs'), work, scratch()]);
  expect(stderr).toBe('');
  return JSON.parse(stdout);
}

describe.runIf(process.platform === 'linux')('what the process holds', () => {
  test.each([
    ['100,000 tasks with several outputs, some never ended', 'tasks'],
    ['1,000 collectors one after another', 'collectors'],
  ])('stays flat over %s', async (_what, work) => {
    const [early, late] = await observe(work);
    expect([late.threads, late.descriptors]).toEqual([early.threads, early.descriptors]);
    expect(late.heapMiB - early.heapMiB).toBeLessThan(2);
    expect(late.rssMiB - early.rssMiB).toBeLessThan(48);
  });

  test("does not include the caller's tensors, which stay unchanged", async () => {
    expect(await observe('callers')).toEqual({
      unchanged: [true, true, true],
      collected: [true, true, true],
      controlCollected: false,
    });
  });

  test('has no thread and no addon at level off', async () => {
    expect(await observe('off')).toEqual({ threads: 0, addons: [] });
  });
});
