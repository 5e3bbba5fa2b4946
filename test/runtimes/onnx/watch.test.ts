import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { checkDump, withLabel } from '../../../lib/index.js';
import { bytesBelow, contents } from '../../support/dump.js';
import { CLI, cli, node, start } from '../../support/process.js';
import { scratch } from '../../support/scratch.js';
import { chain, graph, model, op, T, value, weight } from './models.js';
import { contentsOf, countIsolatedSessions, countSessions, ort, record, saved, tensor } from './recording.js';

const { InferenceSession } = ort;
const WATCH = { level: 'watch' };
const fixture = (name) => join(import.meta.dirname, 'fixtures', name);

/**
 * y = log(x0) + sqrt(x1) + table[x2], so each element of x can spoil it in a way of its own. Every run also has a NaN
 * that a guard discards, before any other.
 */
function threeWays() {
  const nodes = [
    op('Split', 'x', 'x0 x1 x2', { num_outputs: 3 }),
    op('Sub', 'x0 x0', 'zero'),
    op('Div', 'zero zero', 'masked'),
    op('IsNaN', 'masked', 'isMasked'),
    op('Where', 'isMasked x0 masked', 'guarded'),
    op('Log', 'guarded', 'log'),
    op('Sqrt', 'x1', 'root'),
    op('Cast', 'x2', 'at', { to: T.int64 }),
    op('Gather', 'table at', 'entry'),
    op('Sum', 'log root entry', 'y'),
  ];
  return model(graph('x', nodes, 'y', [weight('table', [0, 1])]));
}
const HEALTHY = [1, 4, 0];
const BAD = { log: [-1, 4, 0], root: [1, -4, 0], inf: [0, 4, 0], input: [1, Number.NaN, 0], index: [1, 4, 9] };

const attempt = (session, x) => session.run({ x: tensor(x) }, { logSeverityLevel: 4 }).catch((error) => error);

/** Runs a model on each input in turn. */
const runsOf = (source, inputs) => async () => {
  const session = await InferenceSession.create(source, { logSeverityLevel: 4 });
  for (const x of inputs) await attempt(session, x);
  await session.release();
};

const stepsIn = ({ tensors }) => [...new Set(tensors.map(({ step }) => step))];

test('healthy runs leave a count, and open no session', async () => {
  const [sessions, isolated] = [countSessions(), countIsolatedSessions()];
  const run = await record(runsOf(threeWays(), Array(2000).fill(HEALTHY)), WATCH);
  expect([run.names, run.tasks, run.unfinished, sessions(), isolated()]).toEqual([[], [], [], 1, 0]);
  expect(contents(run.path)).toMatchObject({ watched: 2000, wentWrong: 0 });
  expect(bytesBelow(run.path)).toBeLessThan(10_000);
});

test.each([
  ['the last step that is kept', [BAD.inf, BAD.index]],
  ['followed by another', [BAD.index, BAD.inf]],
])('an error and an Inf have the line of the call, if the error is %s', async (_, inputs) => {
  const { failed, findings } = checkDump((await record(runsOf(threeWays(), inputs), WATCH)).path);
  const { file, line } = failed.first[0].source;
  expect(readFileSync(file, 'utf8').split('\n')[line - 1]).toContain('session.run');
  expect(findings.find(({ topic }) => topic === 'inf').location).toContain(`watch.test.ts:${line}`);
});

test('a run that goes wrong is recorded as at level full, and check says the same', async () => {
  const property = fc.asyncProperty(fc.nat(3), fc.constantFrom(...Object.values(BAD)), async (at, x) => {
    const program = runsOf(threeWays(), Array(4).fill(HEALTHY).with(at, x));
    const [watched, full] = [await record(program, WATCH), await record(program, { steps: at })];
    expect([watched.tensors, watched.unfinished]).toEqual([full.tensors, []]);
    expect(watched.tasks.map(({ id, ...task }) => task)).toEqual(full.tasks.map(({ id, ...task }) => task));
    const [ours, theirs] = [watched, full].map(({ path }) => {
      const { ok, nanOrigin, infOrigin, failed } = checkDump(path);
      const origins = [nanOrigin, infOrigin].map((origin) => origin && [origin.kind, origin.tensor.name, origin.cause]);
      return { ok, origins, failed: failed.first.map(({ name }) => name) };
    });
    expect(ours).toEqual(theirs);
    expect([...ours.origins, ...ours.failed].some(Boolean)).toBe(true);
  });
  await fc.assert(property, { seed: 15, numRuns: 10, examples: Object.values(BAD).map((x) => [1, x]) });
});

test('when every run is bad it keeps three of each origin, counts the others and soon stops replaying', async () => {
  const sessions = countIsolatedSessions();
  const inputs = [...Array(500).fill(BAD.log), ...Array(500).fill(BAD.root), ...Array(500).fill(BAD.index)];
  const run = await record(runsOf(threeWays(), inputs), WATCH);
  expect(contents(run.path)).toMatchObject({ watched: 1500, wentWrong: 1500 });
  const kept = stepsIn(run);
  expect(kept.map((step) => Math.floor(step / 500))).toEqual([0, 0, 0, 1, 1, 1, 2, 2, 2]);
  expect(sessions()).toBeLessThan(60);
});

test('the sessions of a replay are in a child process, and do not outlast it', async () => {
  const [sessions, isolated] = [countSessions(), countIsolatedSessions()];
  const { result } = await record(async () => {
    const session = await InferenceSession.create(threeWays());
    await attempt(session, BAD.log);
    return [sessions(), isolated() > 0, isolated.open()];
  }, WATCH);
  expect(result).toEqual([1, true, 0]);
});

test('an output that cannot be looked at is not called clean', async () => {
  const name = 'y'.repeat(70_000);
  const run = await record(runsOf(model(graph('x', [op('Log', 'x', name)], name)), [[-1]]), WATCH);
  expect(checkDump(run.path).findings[0].text).toContain('were skipped');
});

test('an Inf that came in with the inputs is not new', async () => {
  const run = await record(runsOf(chain(), [[Infinity], [3e38]]), WATCH);
  expect(stepsIn(run)).toEqual([1]);
});

test('"when" sees what the program gave and got', async () => {
  const when = ({ y }, { x }) => y.data[0] === -5 && x.data[0] === 2;
  const run = await record(runsOf(chain(), [[1], [2], [3]]), { ...WATCH, when });
  expect(run.values).toEqual({ x: [[2]], a: [[4]], b: [[5]], y: [[-5]] });
});

test('concurrent runs settle in their order, and the kept ones have their own inputs and labels', async () => {
  const inputs = [HEALTHY, BAD.log, HEALTHY, BAD.index, BAD.root, HEALTHY];
  const run = await record(async () => {
    const session = await InferenceSession.create(threeWays(), { logSeverityLevel: 4 });
    const order = [];
    const all = inputs.flatMap((x, i) => [
      withLabel(`request ${i}`, () => attempt(session, x)).then(() => order.push(`run ${i}`)),
      new Promise((resolve) => setImmediate(() => resolve(order.push(`after ${i}`)))),
    ]);
    await Promise.all(all);
    return order;
  }, WATCH);
  expect(run.result).toEqual(inputs.flatMap((_, i) => [`run ${i}`, `after ${i}`]));
  const kept = run.tensors.filter(({ name }) => name === 'x').map(({ label, data }) => [label, [...data]]);
  expect(kept).toEqual([1, 3, 4].map((i) => [`request ${i}`, inputs[i]]));
});

test.each(['full', 'watch'])('at level %s, a node never gets the line of another run of its step', async (level) => {
  const run = await record(
    async (dump) => {
      const session = await InferenceSession.create(threeWays());
      dump.nextStep();
      const bad = session.run({ x: tensor(BAD.log) });
      const healthy = session.run({ x: tensor(HEALTHY) });
      await Promise.all([bad, healthy]);
    },
    { level },
  );
  const { source } = checkDump(run.path).nanOrigin;
  const line = source && readFileSync(source.file, 'utf8').split('\n')[source.line - 1];
  expect(line).toEqual(level === 'watch' ? expect.stringContaining('const bad') : null);
});

test('a feed that is its own output is replayed as it was', async () => {
  const run = await record(async () => {
    const [session, state] = [await InferenceSession.create(chain()), tensor([3e38, 1])];
    await session.run({ x: state }, { y: state });
  }, WATCH);
  expect([run.values.x, run.values.b, run.disagreements]).toEqual([[[Math.fround(3e38), 1]], [[Infinity, 3]], []]);
});

test('an input that a filter leaves out is still replayed', async () => {
  const run = await record(runsOf(threeWays(), [BAD.log]), { ...WATCH, exclude: ['x'] });
  expect([run.values.x, run.values.log]).toEqual([undefined, [[Number.NaN]]]);
});

describe("a decoder's cache", () => {
  const [HEADS, WIDTH] = [4, 64];
  const nodes = [op('Neg', 'x', 'new'), op('Concat', 'past_key_values.0.key new', 'present.0.key', { axis: 2 })];
  const decoder = model(graph('x past_key_values.0.key', nodes, 'present.0.key'));
  const tokens = (count, nanAt = -1) =>
    new ort.Tensor(
      new Float32Array(HEADS * count * WIDTH).map((_, i) => (i === nanAt ? Number.NaN : 1)),
      [1, HEADS, count, WIDTH],
    );

  async function wrongSteps(past, inputs, source = decoder) {
    const run = await record(async () => {
      const session = await InferenceSession.create(source);
      let cache = past;
      for (const x of inputs) cache = (await session.run({ x, 'past_key_values.0.key': cache }))['present.0.key'];
    }, WATCH);
    return stepsIn(run);
  }

  test.each([0, WIDTH, 2 * HEADS * WIDTH - 1])('shows a NaN at %i in its new tokens, and from then on', async (at) => {
    expect(await wrongSteps(tokens(100), [tokens(1), tokens(1), tokens(2, at), tokens(1)])).toEqual([2, 3]);
  });

  test('is scanned whole if the model changes its old tokens too', async () => {
    const squares = op('Mul', 'past_key_values.0.key past_key_values.0.key', 'old');
    const source = model(
      graph('x past_key_values.0.key', [squares, op('Concat', 'old x', 'present.0.key', { axis: 2 })], 'present.0.key'),
    );
    const past = tokens(100);
    past.data.fill(1e10);
    expect(await wrongSteps(past, [tokens(1), tokens(1)], source)).toEqual([1]);
  });

  test('is scanned whole if no earlier run made it', async () => {
    expect(await wrongSteps(tokens(100, 5), [tokens(1)])).toEqual([0]);
  });
});

test.each(['require:onnxruntime-node', 'import:onnxruntime-web'])(
  '%s: the program goes on as unrecorded, and is told once where its own line went wrong',
  async (runtime) => {
    const source = saved(model(graph('x', [op('Log', 'x', 'a'), op('Neg', 'a', 'y')], 'y')));
    const args = ['--liftoff-only', fixture('program.mjs'), runtime, source, '1,-1,2,-2,3'];
    const dir = scratch();
    const [plain, run] = await Promise.all([
      node(args),
      cli(['run', '--dump-tensor=watch', '--dir', dir, '--', process.execPath, ...args]),
    ]);
    expect([run.code, run.stdout]).toEqual([0, plain.stdout]);
    expect(run.stderr.match(/went wrong: y holds a NaN, from A\./g)).toHaveLength(1);
    const { values, tasks } = contentsOf(dir);
    expect(values.x).toEqual([[-1], [-2]]);
    expect(tasks[0].source).toEqual({ file: fixture('program.mjs'), line: 13 });
  },
);

test('a run that never ends leaves its inputs, and none of the healthy runs before it', async () => {
  // It goes round while the input is over 4.
  const [index, go, goOn] = [value('i', 'int64', []), value('go', 'bool', []), value('goOn', 'bool', [])];
  const body = graph([index, go, 'a'], [op('Identity', 'go', 'goOn'), op('Neg', 'a', 'b')], [goOn, 'b']);
  const nodes = [op('Greater', 'x four', 'many'), op('Loop', ['', 'many', 'x'], 'y', { body })];
  const endless = saved(model(graph('x', nodes, 'y', [weight('four', [4], [])])));
  const dir = scratch();
  const args = [
    '--import',
    join(CLI, '../../runtimes/register.js'),
    fixture('program.mjs'),
    'require:onnxruntime-node',
  ];
  const program = start(process.execPath, [...args, endless, '1,2', '3,5'], {
    env: { TENSORDUMP_DIR: dir, TENSORDUMP_LEVEL: 'watch' },
  });
  await program.printed('2 2');
  program.child.kill('SIGKILL');
  await program.ended;
  const { values, unfinished } = contentsOf(dir);
  expect([values, unfinished]).toEqual([{ x: [[5]] }, [expect.stringMatching(/^model@/)]]);
});
