// A dump that changes while it is looked at.
import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { npy, saved } from '../support/files.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';
import { numbers, running, serve } from './viewing.js';

async function following(...args: string[]) {
  const { ask } = await serve(...args);
  await ask('overview');
  const eventually = (read) => expect.poll(async () => read(await ask('overview')), { timeout: 30_000 });
  return { ask, eventually, headline: () => eventually(({ lost, statements }) => lost ?? statements[0].text) };
}

const ofValue = (value: number, options = {}) => recordRun((dump) => dump.record('t', f32(value)), options);

test('keeps hold of a tensor of one rank while the ranks before it grow', async () => {
  const dir = scratch();
  const ranks = [0, 1, 2, 3].map((rank) => running({ dir, runId: 'job', rank }));
  const record = (name: string) => ranks.map((dump, rank) => dump.record(name, f32(rank === 3 ? Number.NaN : rank)));
  record('loss');
  const { ask, eventually } = await following(dir);
  const [ref] = (await ask('overview')).statements[0].refs;
  for (const name of ['a', 'b']) record(name);
  await eventually(({ tensors }) => tensors).toBe(12);
  expect((await ask('tensor', ref)).row).toMatchObject({ at: 9, name: 'loss', rank: 3 });
});

test('reads a rank that starts in a folder of its own after the others have finished', async () => {
  const machines = scratch();
  const rank = (rank: number, value: number) =>
    ofValue(value, { dir: join(machines, `host${rank}`, 'tensor-dumps'), runId: 'job', rank });
  rank(0, 1);
  const { headline } = await following(machines);
  await headline().toMatch(/^No NaN/);
  rank(1, Number.NaN);
  await headline().toMatch(/^NaN first seen in t\[0\] at step 0 on rank 1/);
});

test('reads a file again that was saved over, and says so while it cannot be read', async () => {
  const path = saved('x.npy', npy('<f4', [2], f32(1, 2)));
  const { ask, headline } = await following(path);
  writeFileSync(path, npy('<f4', [2], f32(1, Number.NaN)));
  await headline().toMatch(/^NaN first seen in x\[1\]/);
  writeFileSync(path, npy('<f4', [2], f32(1)));
  await headline().toMatch(/cut short/);
  writeFileSync(path, npy('<f4', [2], f32(3, 4)));
  await headline().toMatch(/^No NaN/);
  expect(numbers((await ask('plane')).a)).toEqual([3, 4]);
});

test('says that a deleted run is gone, takes no older one for it, and reads the next that is recorded there', async () => {
  const dir = scratch();
  ofValue(1, { dir });
  const viewed = ofValue(2, { dir });
  const { ask, headline } = await following(dir);
  rmSync(viewed, { recursive: true });
  await headline().toBe(`${viewed} is gone: it was deleted or moved.`);
  await expect(ask('tensor')).rejects.toThrow('is gone');
  ofValue(Number.NaN, { dir });
  await headline().toMatch(/^NaN first seen/);
});

test('reads a run that takes the path and the id of the viewed one, and stays on it when a newer one comes', async () => {
  const options = { dir: scratch(), runId: 'same' };
  const path = ofValue(1, options);
  const { ask, headline, eventually } = await following(options.dir);
  rmSync(path, { recursive: true });
  const second = running(options);
  second.record('t', f32(Number.NaN));
  await headline().toMatch(/^NaN first seen/);
  ofValue(3, { dir: options.dir });
  second.finalizeSync();
  await eventually(({ a }) => a.status).toBe('complete');
  expect((await ask('overview')).a.title).toBe('same');
});

test('says why a selected tensor is no longer there, and that a running dump is gone', async () => {
  const dump = running({ keepLastBytes: 2 ** 23 });
  const record = (i: number) => dump.record(`t${i}`, new Float32Array(2 ** 14).fill(i));
  record(0);
  const { ask, headline } = await following(dump.path);
  const { name, step, at, id } = (await ask('tensor')).row;
  for (let i = 1; i < 400; i++) record(i);
  await headline().toContain('evicted');
  await expect(ask('tensor', { name, step, at, id })).rejects.toThrow('The tensor "t0" at step 0 was evicted');
  await dump.flush();
  rmSync(dump.path, { recursive: true });
  await headline().toContain('is gone');
});
