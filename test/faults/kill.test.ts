import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { openDump } from '../../lib/index.js';
import { contents, filesBelow, seeded } from '../support/dump.js';
import { CLI, start } from '../support/process.js';
import { scratch } from '../support/scratch.js';
import { expectNumbered, fixture, rounds } from './expect-numbered.js';

const ENDLESS = fixture('endless.cjs');

function expectAllAcknowledged(dir, counter, seed) {
  const acknowledged = readFileSync(counter).readUInt32LE();
  const { status, tensors, recorded, dropped, overwritten, holes, unfinished } = contents(dir, {
    verify: seed % 2 === 0,
  });
  expect(status, `seed ${seed}`).toBe('killed');
  // The call under way may have finished, been cut short, or not yet begun.
  expect(recorded, `seed ${seed}`).toBeGreaterThanOrEqual(acknowledged);
  expect(recorded + dropped, `seed ${seed}`).toBeLessThanOrEqual(acknowledged + 1);
  expect(tensors.length + overwritten, `seed ${seed}`).toBe(recorded);
  expect(
    holes.filter(({ cause }) => cause === 'damaged'),
    `seed ${seed}`,
  ).toEqual([]);
  expect(unfinished.length, `seed ${seed}`).toBeLessThanOrEqual(1);
  expectNumbered(tensors, overwritten);
}

test('after kill -9 at any moment, every record whose call returned is there and exact', {
  timeout: 3_600_000,
}, async () => {
  const folder = scratch();
  const [dir, counter] = [join(folder, 'dumps'), join(folder, 'acknowledged')];
  for (let seed = 0; seed < rounds(20, 1000); seed++) {
    const random = seeded(seed);
    const options = {
      dir,
      bufferBytes: 2 ** (16 + Math.floor(random() * 9)),
      ...(seed % 3 === 0 && { keepLastBytes: 3e6 }),
    };
    const { child, printed, ended } = start(process.execPath, [ENDLESS, JSON.stringify(options), counter]);
    await printed('recording');
    await sleep(random() * 40);
    child.kill('SIGKILL');
    expect((await ended).signal).toBe('SIGKILL');
    expectAllAcknowledged(dir, counter, seed);
    rmSync(dir, { recursive: true });
  }
});

test('the wrapper folds the arena of a killed command into the dump', { timeout: 3_600_000 }, async () => {
  for (let seed = 0; seed < rounds(4, 100); seed++) {
    const folder = scratch();
    const [dir, counter] = [join(folder, 'dumps'), join(folder, 'acknowledged')];
    const limits = seed < 2 ? [] : ['--keep-last', '3MB'];
    const { printed, ended } = start(process.execPath, [
      CLI,
      'run',
      '--dir',
      dir,
      ...limits,
      '--',
      process.execPath,
      ENDLESS,
      'null',
      counter,
    ]);
    const pid = Number((await printed('recording')).split(' ')[1]);
    await sleep(seeded(seed)() * 40);
    process.kill(pid, 'SIGKILL');
    expect((await ended).signal).toBe('SIGKILL');
    expect(filesBelow(dir).filter((path) => path.endsWith('arena'))).toEqual([]);
    expectAllAcknowledged(dir, counter, seed);
    rmSync(dir, { recursive: true });
  }
});

test.each([{}, { keepLastBytes: 2e7 }])(
  'a dump that is being written reads as a true part of the run: %j',
  async (limits) => {
    const folder = scratch();
    const options = { dir: folder, bufferBytes: 2 ** 18, ...limits };
    const { child, printed, ended } = start(process.execPath, [
      ENDLESS,
      JSON.stringify(options),
      join(folder, 'acknowledged'),
    ]);
    try {
      await printed('recording');
      const dump = openDump(folder);
      for (let pass = 0, seen = 0; pass < 40; pass++) {
        const acknowledged = readFileSync(join(folder, 'acknowledged')).readUInt32LE();
        const events = [...dump.events()];
        child.kill('SIGSTOP');
        const { status, recorded, overwritten, dropped } = dump.summary();
        const tensors = events.filter((event) => event.kind === 'tensor');
        expect(events.filter((event) => event.kind === 'hole' && event.cause !== 'overwritten')).toEqual([]);
        expect([status, dropped, tensors.length + overwritten]).toEqual(['running', 0, recorded]);
        expect(recorded).toBeGreaterThanOrEqual(Math.max(seen, acknowledged));
        if (overwritten === 0 && !('keepLastBytes' in limits)) expectNumbered(tensors.slice(seen), seen);
        seen = recorded;
        child.kill('SIGCONT');
        await sleep(2);
      }
      dump.close();
    } finally {
      child.kill('SIGKILL');
      await ended;
    }
  },
);
