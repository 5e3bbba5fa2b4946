// ls, show and check as whole processes, with the files in the page cache.
import { closeSync, openSync, rmSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import type { TensorDumpCollector } from '../../../dist/index.js';
import { besideNode, command, GIGABYTE, memoryRow, npyHeader, record } from '../command-rows.js';
import { execute, NO_PYTHON, noise, PYTHON, type Row, race, type Suite } from '../measure.js';

const LARGE = { tensors: 66, shape: [4, 1024, 1024] };

/** Steps of 250 tasks, each with an input and an output. The very last output holds a NaN, which is the slowest case. */
function tasks(records: number) {
  return (dump: TensorDumpCollector) => {
    const x = noise(16);
    for (let i = 1; i <= records / 2; i++) {
      dump.beginTask(`layer${i % 250}`, { inputs: { x } }).end({ y: i === records / 2 ? x.map(Math.log) : x });
      if (i % 250 === 0) dump.nextStep();
    }
  };
}

function values(nameOf: (i: number) => string) {
  return (dump: TensorDumpCollector) => {
    const x = noise(16);
    for (let i = 1; i <= 1e6; i++) {
      dump.record(nameOf(i), x);
      if (i % 500 === 0) dump.nextStep();
    }
  };
}

const ON_A_MILLION = [
  ['check --verify, a million records', 'check', '--verify'],
  ['ls --name, 2,000 of a million records', 'ls', '--name', 'tensor7'],
  ['ls --json, a million records', 'ls', '--json'],
  ['show, one of a million records', 'show', 'tensor7', '--step', '1500'],
];

async function* manyRecords(folder: string): AsyncIterable<Row> {
  const small = record(folder, tasks(200));
  for (const args of [
    ['ls', small],
    ['show', small, 'y'],
    ['check', small],
  ]) {
    yield await besideNode(`${args[0]}, 200 records`, args, 31, { within: 4 });
  }
  const programs = {
    '500 names': values((i) => `tensor${i % 500}`),
    'every name distinct': values((i) => `tensor${i}`),
    'in tasks, a NaN in the last': tasks(1e6),
  };
  for (const [kind, program] of Object.entries(programs)) {
    const path = record(folder, program);
    yield await besideNode(`check, a million records, ${kind}`, ['check', path], 5, { within: 10 });
    yield memoryRow(['check', path], kind === 'every name distinct' ? GIGABYTE : undefined);
    for (const [work, name, ...args] of kind === '500 names' ? ON_A_MILLION : []) {
      yield await besideNode(work, [name, path, ...args], 3);
    }
    rmSync(path, { recursive: true });
  }
}

async function* largeValues(folder: string): AsyncIterable<Row> {
  const { tensors, shape } = LARGE;
  const file = join(folder, 'values.npy');
  const fd = openSync(file, 'w');
  writeSync(fd, npyHeader([tensors, ...shape]));
  const path = record(folder, (dump) => {
    for (let i = 0; i < tensors; i++) {
      const data = noise(shape[0] * shape[1] * shape[2], i + 1);
      dump.record(`t${i}`, { data, shape });
      writeSync(fd, data);
    }
  });
  closeSync(fd);

  const load = `np.load(sys.argv[1], mmap_mode='r')`;
  const isnan = { name: 'NumPy isnan().any()', code: `print(any(np.isnan(t).any() for t in ${load}))` };
  const works: [work: string, args: string[], peer: typeof isnan, target?: Row['target']][] = [
    ['check, a dump of 1.1 GB', ['check', path], isnan, { ahead: 4 }],
    ['check --verify, the same', ['check', path, '--verify'], isnan],
    ['check, an .npy of 1.1 GB', ['check', file], isnan],
    [
      'show with its histogram, the same',
      ['show', file, 'values'],
      { name: 'NumPy print and histogram', code: `a = ${load}; print(a, np.histogram(a, 16))` },
    ],
  ];
  for (const [work, args, { name, code }, target] of works) {
    const numpy = () => PYTHON && execute(PYTHON, ['-c', `import sys, numpy as np; ${code}`, file]);
    const { ours, peer } = await race({ ours: command(...args), peer: numpy }, 7);
    if (PYTHON) yield { work, unit: 'ms', ours, peer: { name, cost: peer }, target };
    else yield { work, unit: 'ms', ours, remark: NO_PYTHON };
  }
  yield memoryRow(['show', file, 'values']);
}

export const suite: Suite = async function* (folder) {
  yield* manyRecords(folder);
  yield* largeValues(folder);
};
