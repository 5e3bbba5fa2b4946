// What the suites of the runtimes that run one operation at a time have in common.

import { closeSync, fsyncSync, mkdirSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { openDump, TensorDumpCollector } from '../../dist/index.js';
import { setFallbackSource } from '../../dist/record/current.js';
import { bytesBelow } from '../../test/support/dump.js';
import { median, noise, type Row, race, timed } from './measure.js';

export interface Workload {
  name: string;
  rounds: number;
  /** One step. */
  run(): void;
  /** The same step under the script that a user would write, which hands each operation's outputs to `save`. */
  runSaving(save: (values: ArrayBufferView) => void): void;
  /** The target for level `stats`, in percent. */
  statsUnder?: number;
  /** The same for level `watch`. */
  watchUnder?: number;
}

/** Runs a job on the runtime as it was before the adapter was attached. */
export type Plainly = (job: () => void) => void;

/** Attaches an adapter so that it can be taken off. Two processes would differ by more than what is measured. */
export function attachRemovably(patched: object[], attach: () => void): Plainly {
  const snapshot = () => patched.map((target) => Object.getOwnPropertyDescriptors(target));
  const before = snapshot();
  attach();
  const changes = snapshot().flatMap((descriptors, i) =>
    Object.entries(descriptors)
      .filter(([key, { value }]) => typeof value === 'function' && value !== before[i][key]?.value)
      .map(([key, { value }]) => {
        const original = before[i][key]?.value ?? Object.getPrototypeOf(patched[i])[key];
        return { target: patched[i], key, watched: value, original };
      }),
  );
  return (job) => {
    for (const { target, key, original } of changes) Reflect.set(target, key, original);
    job();
    for (const { target, key, watched } of changes) Reflect.set(target, key, watched);
  };
}

function saveFiles(folder: string, { runSaving }: Workload): void {
  const files: number[] = [];
  runSaving((values) => {
    files.push(openSync(join(folder, `${files.length}.bin`), 'w'));
    writeSync(files[files.length - 1], values as Uint8Array);
  });
  for (const file of files) {
    fsyncSync(file);
    closeSync(file);
  }
}

/** The median ratio of neighbouring steps. Their order is random, or it would fall in step with the garbage collector. */
function inPairs(plain: () => void, ours: () => void, rounds: number): { plainMs: number; ratio: number } {
  const pairs = Array.from(noise(rounds), (coin) => {
    const early = coin < 0 ? timed(ours) : undefined;
    return { plain: timed(plain), ours: early ?? timed(ours) };
  });
  return {
    plainMs: median(pairs.map((pair) => pair.plain)),
    ratio: median(pairs.map((pair) => pair.ours / pair.plain)),
  };
}

function sharingRow(name: string, path: string): Row {
  const dump = openDump(path);
  let recorded = 0;
  for (const tensor of dump.tensors()) recorded += tensor.byteLength;
  dump.close();
  const peer = { name: 'the sum of byteLength', cost: recorded / 2 ** 20 };
  return { work: `${name}: size of the dump`, unit: 'MiB', ours: bytesBelow(path) / 2 ** 20, peer };
}

export async function* adapterRows(folder: string, plainly: Plainly, workload: Workload): AsyncIterable<Row> {
  const { name, rounds, run, statsUnder, watchUnder } = workload;
  const dir = join(folder, 'workload');
  mkdirSync(dir);
  const settings = [{ steps: '1000000000' }, { level: 'watch' } as const, { level: 'stats' } as const, {}];
  const [unsampled, watch, stats, full] = settings.map((options) => new TensorDumpCollector({ dir, ...options }));
  // As under `tensordump run`. Entering a scope at each step is a cost that no program has.
  const into = (dump: TensorDumpCollector) => () => {
    setFallbackSource(() => dump);
    run();
  };
  const plain = () => plainly(run);

  const added = (work: string, dump: TensorDumpCollector, under?: number): Row => {
    inPairs(plain, into(dump), Math.ceil(rounds / 4));
    const { plainMs, ratio } = inPairs(plain, into(dump), rounds);
    const remark = `plain ${plainMs.toPrecision(3)} ms`;
    return { work: `${name}: added by ${work}`, unit: '%', ours: 100 * (ratio - 1), target: { under }, remark };
  };
  yield added('a step that is not sampled', unsampled, 2);
  yield added('level watch', watch, watchUnder);
  yield added('level stats', stats, statsUnder);

  const synced = await race({
    plain,
    script: () => plainly(() => saveFiles(dir, workload)),
    full: () => {
      into(full)();
      return full.flush();
    },
  });
  yield {
    work: `${name}: added by level full, synced`,
    unit: 'ms',
    ours: synced.full - synced.plain,
    peer: { name: 'a file for each output, and no inputs', cost: synced.script - synced.plain },
  };
  setFallbackSource(undefined);
  for (const dump of [unsampled, watch, stats, full]) await dump.finalize();
  yield sharingRow(name, full.path);
  rmSync(dir, { recursive: true });
}
