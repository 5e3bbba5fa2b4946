import { cpSync, existsSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { describe, expect, test } from 'vitest';
import { checkDump, TensorDumpCollector } from '../../lib/index.js';
import { rounds } from '../faults/expect-numbered.js';
import { bytesOf, contents, filesBelow, seeded } from '../support/dump.js';
import { cli } from '../support/process.js';
import { recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

const VALUES = [0, 1, 2, 3].map((i) => Float32Array.from({ length: i === 1 ? 300 : 5 }, (_, k) => 1000 * (i + 1) + k));
// The third repeats the second, so it is stored as a reference.
const RECORDED = [VALUES[0], VALUES[1], VALUES[1], VALUES[2], VALUES[3]];

function program(dump) {
  dump.record('t0', RECORDED[0]);
  dump.beginTask('task', { inputs: { t1: RECORDED[1], t2: RECORDED[2] } }).end({ t3: RECORDED[3] });
  dump.record('t4', RECORDED[4]);
}

const fileOf = (run: string, ending: string) => filesBelow(run).find((path) => path.endsWith(ending)) as string;

/** The numbers of the tensors that can be read. Whatever is given out as data must be true. */
function survivors(run: string, verify: boolean) {
  const { tensors, holes } = contents(run, { verify });
  const numbers = tensors.flatMap((tensor) => {
    const number = Number(tensor.name.slice(1));
    const truth = RECORDED[number];
    if (tensor.size !== truth.length || tensor.stats.max !== truth.at(-1))
      throw new Error(`${tensor.name} is misdescribed`);
    try {
      if (bytesOf(tensor.read()).equals(bytesOf(truth))) return [number];
    } catch (error) {
      if (!verify && error.code === 'ERR_TENSORDUMP_DAMAGED') return [];
      throw error;
    }
    throw new Error(`${tensor.name} has wrong values`);
  });
  return { numbers, isReported: holes.some(({ cause }) => cause === 'damaged') };
}

/** A copy of a dump as a kill would leave it, with its frames sealed and only in the arena. */
async function unfinalized() {
  const dump = new TensorDumpCollector({ dir: scratch(), bufferBytes: 1 });
  program(dump);
  await dump.flush();
  const run = scratch();
  cpSync(dump.path, run, { recursive: true });
  dump.finalizeSync();
  for (const ending of ['.segment', '.index']) rmSync(fileOf(run, ending));
  writeFileSync(fileOf(run, 'state'), readFileSync(fileOf(run, 'state')).fill(0, 128, 136));
  return run;
}

describe.each([
  ['finalized', '.segment'],
  ['finalized', '.index'],
  ['finalized', 'state'],
  ['killed', 'arena'],
  ['killed', 'state'],
])('a %s dump whose %s file', (kind, ending) => {
  /** Tries each change to the first 3,000 bytes of the file, which hold all that it says. */
  async function sweep(stride: number, change, expectation) {
    const run = kind === 'killed' ? await unfinalized() : recordRun(program);
    const [path, index] = [fileOf(run, ending), fileOf(run, '.index')];
    const [original, originalIndex] = [readFileSync(path), index && readFileSync(index)];
    expect(survivors(run, true)).toEqual({ numbers: [0, 1, 2, 3, 4], isReported: false });
    for (let at = 0; at < Math.min(original.length, 3000); at += stride) {
      if (index) writeFileSync(index, originalIndex);
      writeFileSync(path, change(Buffer.from(original), at));
      const [listed, verified] = [survivors(run, false), survivors(run, true)];
      if (ending === '.index' || (ending === 'state' && kind === 'finalized')) {
        expect([listed.numbers.length, verified.numbers.length], `at ${at}`).toEqual([5, 5]);
      } else if (ending !== 'state') {
        expect(verified.isReported || verified.numbers.length === 5, `at ${at}`).toBe(true);
        expectation(verified.numbers, `at ${at}`);
      }
    }
  }

  test('is cut at any byte gives a true prefix, and reports the rest', async () => {
    await sweep(
      rounds(ending === '.segment' ? 3 : 7, 1),
      (bytes, at) => bytes.subarray(0, at),
      (numbers, where) => expect(numbers, where).toEqual([0, 1, 2, 3, 4].slice(0, numbers.length)),
    );
  });

  test('has any byte flipped gives no wrong value, and loses only the record that was hit', async () => {
    const random = seeded(5);
    await sweep(
      rounds(5, 1),
      (bytes, at) => bytes.fill(bytes[at] ^ (1 + Math.floor(random() * 255)), at, at + 1),
      (numbers, where) => expect(numbers.length, where).toBeGreaterThanOrEqual(numbers.includes(1) ? 4 : 3),
    );
  });
});

test('check finds damaged values only with --verify, and names them', async () => {
  const run = recordRun(program);
  const bytes = readFileSync(fileOf(run, '.segment'));
  bytes[bytes.indexOf(bytesOf(VALUES[2]))] ^= 1;
  writeFileSync(fileOf(run, '.segment'), bytes);
  expect((await cli(['check', run])).code).toBe(0);
  expect(await cli(['check', run, '--verify'])).toMatchObject({ code: 1, stdout: expect.stringContaining('"t3"') });
});

test('a lost index changes nothing that is read, and verifying writes it again', () => {
  const run = recordRun(program);
  const index = fileOf(run, '.index');
  const original = readFileSync(index);
  rmSync(index);
  expect(survivors(run, false)).toEqual({ numbers: [0, 1, 2, 3, 4], isReported: false });
  expect(existsSync(index)).toBe(false);
  expect(checkDump(run, { verify: true }).ok).toBe(true);
  expect(readFileSync(index)).toEqual(original);
});

test('a lost segment is damage, and the later ones are still read', () => {
  const run = recordRun(
    (dump) => Array.from({ length: 100 }, (_, i) => dump.record('t', new Float32Array(1000).fill(i))),
    { keepLastBytes: 2e6 },
  );
  rmSync(filesBelow(run).filter((path) => path.endsWith('.segment'))[2]);
  const { tensors, holes, overwritten } = contents(run);
  expect([holes.map(({ cause }) => cause), overwritten, tensors.at(-1)?.read()[0]]).toEqual([['damaged'], 0, 99]);
});

test('values that are themselves a dump are never taken for frames', () => {
  const inner = readFileSync(fileOf(recordRun(program), '.segment'));
  const run = recordRun((dump) => [inner, VALUES[0]].map((data, i) => dump.record(`outer${i}`, data)));
  writeFileSync(fileOf(run, '.segment'), readFileSync(fileOf(run, '.segment')).fill(0, 0, 8));
  expect(contents(run, { verify: true }).tensors.map(({ name }) => name)).toEqual(['outer1']);
});

test('verifying names exactly the tensors that cannot be read, when they span segments or share values', () => {
  const large = Float32Array.from({ length: 200_000 }, (_, i) => i);
  const run = recordRun(
    (dump) => {
      for (let i = 0; i < 8; i++) {
        const small = new Float32Array(20_000).fill(i);
        dump
          .beginTask('task', { inputs: { [`a${i}`]: small, [`b${i}`]: small } })
          .end({ [`c${i}`]: large.fill(i, 0, 1) });
      }
    },
    { keepLastBytes: 32e6 },
  );
  const segments = filesBelow(run).filter((path) => path.endsWith('.segment'));
  const isReadable = (tensor) => {
    try {
      return tensor.read().length > 0;
    } catch {
      return false;
    }
  };
  const random = seeded(9);
  for (const path of segments) {
    const original = readFileSync(path);
    const at = Math.floor(random() * original.length);
    writeFileSync(path, Buffer.from(original).fill(original[at] ^ 1, at, at + 1));
    const readable = contents(run)
      .tensors.filter(isReadable)
      .map(({ name }) => name);
    expect(readable.length).toBeLessThan(24);
    expect(contents(run, { verify: true }).tensors.map(({ name }) => name)).toEqual(readable);
    expect(checkDump(run, { verify: true }).damaged).toBe(24 - readable.length);
    writeFileSync(path, original);
  }
  expect(segments.length).toBeGreaterThan(10);
});
