import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openDump } from '../../lib/index.js';
import { hasJest, listed, project, RUNNERS } from './project.js';

test.each(RUNNERS)('the matchers give the right verdicts and words under %s', async (runner) => {
  const { run, folder } = project('matchers.test.js');
  const { failures, passed, code } = await run(runner);
  expect({ failures, passed, code }).toEqual({ failures: {}, passed: 33, code: 0 });
  expect(listed(join(folder, '__snapshots__'))).toEqual([]);
});

test.each(RUNNERS)("snapshots follow %s's update flag and CI mode", async (runner) => {
  const { run, folder } = project('api.js', 'snapshots.test.js');
  const snapshots = join(folder, '__snapshots__', 'snapshots.test.js.tensors');
  const contents = () =>
    Object.fromEntries(listed(snapshots).map((name) => [name, readFileSync(join(snapshots, name), 'hex')]));
  const fileOf = (start: string) => join(snapshots, listed(snapshots).find((name) => name.startsWith(start)) as string);

  const first = await run(runner);
  expect(first, first.output).toMatchObject({ code: 0, snapshot: { added: 23 } });
  const written = contents();
  expect(Object.keys(written).filter((name) => /^[a-z0-9][a-z0-9.-]{0,120}\.safetensors$/.test(name))).toHaveLength(23);
  const values = openDump(fileOf('values-'));
  expect([...values.tensors()].map((tensor) => [tensor.shape, [...tensor.read()]])).toEqual([
    [
      [1, 2],
      [1, 2],
    ],
  ]);
  values.close();

  // In CI mode nothing is written, whether it is changed, missing or spoiled.
  const [missing, spoiled] = [fileOf('goes-'), fileOf('stops-early-')];
  rmSync(missing);
  writeFileSync(spoiled, 'version https://git-lfs.github.com/spec/v1\n');
  const before = contents();
  const ci = await run(runner, [], { CHANGE: '1', CI: 'true' });
  expect(ci.failures).toEqual({
    values: expect.stringMatching(/1 of 2 values differs, in float32 \[1, 2\].*> \[0, 1\] +3 +2\n/s),
    dtype: expect.stringContaining('the dtypes differ: received float64 [1], snapshot float32 [1]'),
    'an object': expect.stringMatching(/not in the snapshot: extra\n +mask:\n +1 of 1 value differs/),
    'a dump': expect.stringMatching(
      /First divergence: y from second at step 1\n.*3 of 12 pairs differ\n.*The dump is in/s,
    ),
    'a dump that lost a tensor': expect.stringContaining('only in the snapshot: lost'),
    goes: expect.stringContaining('is missing, and was not written'),
    'stops early': expect.stringContaining('git lfs pull'),
  });
  expect(ci.snapshot).toMatchObject({ added: 0, matched: 16, unmatched: 7, unchecked: 0 });
  expect(contents()).toEqual(before);

  // The update flag mends those two, and leaves alone what is within the tolerance.
  const mended = await run(runner, ['-u'], { NOISE: '1e-6' });
  expect(mended).toMatchObject({ code: 0, snapshot: { added: 1, updated: 1, matched: 21 } });
  expect(contents()).toEqual(written);

  // A test that is skipped or fails has not shown its snapshots to be obsolete.
  const obsolete = await run(runner, [], { GONE: '1' });
  expect(Object.keys(obsolete.failures)).toEqual(['stops early']);
  expect(obsolete.output).toMatch(/2 (snapshots )?obsolete/);
  expect(contents()).toEqual(written);

  writeFileSync(join(snapshots, 'reference.safetensors'), 'not ours');
  const updated = await run(runner, ['-u'], { GONE: '1', CHANGE: '1' });
  expect(updated.snapshot).toMatchObject({ updated: 5 });
  const now = contents();
  expect(Object.keys(written).filter((name) => !(name in now))).toEqual([
    expect.stringMatching(/^goes-/),
    expect.stringMatching(/^several-calls-\w+\.2\.safetensors$/),
  ]);
  expect(Object.keys(now).filter((name) => now[name] !== written[name])).toHaveLength(5 + 1);
});

test.runIf(hasJest)('a snapshot that is all NaN is written only under the update flag', async () => {
  const { run } = project('nan-snapshots.test.js');
  const unasked = await run('jest');
  expect(unasked.failures).toEqual({
    'a tensor': expect.stringMatching(/was not written.*with -u/s),
    'an object': expect.stringContaining('all NaN: broken\n'),
    'a dump': expect.stringContaining('all NaN: loss\n'),
  });
  expect(unasked.snapshot).toMatchObject({ added: 1 });
  expect(await run('jest', ['-u'])).toMatchObject({ code: 0, snapshot: { added: 3, matched: 1 } });
});

test.runIf(RUNNERS.includes('vitest'))("a second set-up does not take a file's snapshots for obsolete", async () => {
  const { run, folder } = project('twice.test.mjs');
  expect(await run('vitest', ['-u'])).toMatchObject({ code: 0, snapshot: { added: 1, unchecked: 0 } });
  expect(listed(join(folder, '__snapshots__', 'twice.test.mjs.tensors'))).toHaveLength(1);
});

test.runIf(hasJest)('a mock of fs does not make a changed snapshot pass', async () => {
  const { run } = project('mocked-snapshots.test.js');
  const first = await run('jest', [], { VALUE: '1' });
  expect(first, first.output).toMatchObject({ code: 0, snapshot: { added: 2 } });
  expect((await run('jest', [], { VALUE: '2' })).snapshot).toMatchObject({ added: 0, unmatched: 2 });
});
