// The node cases of ONNX's own back-end tests, which have every operator, with and without recording.
import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openDump } from '../../lib/index.js';
import { REGISTER } from '../runtimes/captured.js';
import { node, ROOT } from '../support/process.js';
import { PYTHON } from '../support/python.js';
import { scratch } from '../support/scratch.js';

const PROGRAM = join(ROOT, 'test/runtimes/onnx/fixtures/backend-cases.cjs');
const FIND_PACKAGE = 'import importlib.util; print(importlib.util.find_spec("onnx").submodule_search_locations[0])';

async function run(args: string[], env = {}) {
  const { code, signal, stdout, stderr } = await node(args, { env, timeout: 900_000 });
  expect({ code, signal }, stdout.slice(-500) + stderr.slice(-2000)).toEqual({ code: 0, signal: null });
  return stdout
    .trim()
    .split('\n')
    .map((line) => JSON.parse(line));
}

/** For each run in the dump, the names of its tensors, and all that the dump says is amiss. */
function runsIn(dir: string) {
  const dump = openDump(dir);
  const newRun = () => ({ names: new Set<string>(), flaws: [] as string[] });
  const runs = [];
  let [current, task] = [newRun(), undefined];
  for (const event of dump.events()) {
    if (event.kind === 'begin' && event.details?.op === 'InferenceSession.run') task = event.id;
    else if (event.kind === 'tensor') current.names.add(event.name);
    else if (event.kind === 'hole') current.flaws.push(event.reason);
    else if (event.kind === 'note') current.flaws.push(event.message);
    else if (event.kind === 'disagreement' && event.cause !== 'random') current.flaws.push(`cause ${event.cause}`);
    else if (event.kind === 'end' && event.id === task) {
      runs.push(current);
      current = newRun();
    }
  }
  dump.close();
  return runs;
}

test.skipIf(!PYTHON)("ONNX's node cases give the same results when they are recorded", async () => {
  const home = execFileSync(PYTHON, ['-c', FIND_PACKAGE], { encoding: 'utf8' }).trim();
  const [args, dir] = [[PROGRAM, join(home, 'backend/test/data/node')], scratch()];
  const [plain, recorded] = await Promise.all([
    run(args),
    run(['--import', REGISTER, ...args], { TENSORDUMP_DIR: dir }),
  ]);
  expect(recorded).toEqual(plain);

  const runs = runsIn(dir);
  const began = recorded.filter((line) => line.began);
  expect(runs.length).toBe(began.length);
  const ran = began.map((line, i) => ({ ...line, ...runs[i] })).filter(({ result }) => result);
  const partial = ran.filter(({ values, names, flaws }) => flaws.length > 0 || values.some((name) => !names.has(name)));
  console.log(
    `${plain.length} cases: ${ran.length} run, and ${ran.length - partial.length} of those are captured whole`,
  );
  expect(ran.length).toBeGreaterThan(1000);
  // A dump holds no strings. The Scan of opset 8 has a batch axis, and is not entered.
  const unexplained = partial.filter(({ flaws }) => flaws.length === 0 || flaws.some((flaw) => !/strings/.test(flaw)));
  expect(unexplained.map(({ name }) => name)).toEqual(['test_scan_sum']);
});
