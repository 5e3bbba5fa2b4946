// What recording costs on pretrained models under ONNX Runtime, as ratios to the plain run.
import { mkdtempSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { type CollectorOptions, TensorDumpCollector } from '../../../dist/index.js';
import { captureInto } from '../../../dist/runtimes/registry.js';
import { bytesBelow } from '../../../test/support/dump.js';
import { CLI, ROOT } from '../../paths.js';
import { execute, executeApart, median, noise, type Row, race, type Suite, settleDisk, timed } from '../measure.js';
import { isBuilt, pooledEncoder, pretrained } from '../onnx/models.js';
import { serve } from '../onnx/serving.js';

const { chain } = require('../../../test/runtimes/onnx/models.ts');
const { ort, sentences, decoding } = require('../onnx/workloads.cjs');
const PROGRAM = join(__dirname, '..', 'onnx', 'pretrained.cjs');
const POLYGRAPHY = join(ROOT, '.tools', 'models-python', 'bin', 'polygraphy');

// Taken before the adapter is attached.
const { run: untouchedRun } = ort.InferenceSession.prototype;
let collector: TensorDumpCollector;

type Step = () => Promise<unknown>;
type Run = (feeds: object) => Promise<unknown>;

interface Workload {
  name: string;
  model: string;
  /** Does what comes before the steps that are timed, such as a prompt. */
  prepare(session: object, run: Run): Promise<Step>;
}

const repeating = (name: string, model: string, feeds: object): Workload => ({
  name,
  model,
  prepare: async (_, run) => () => run(feeds),
});

const token = (model: string, context: number): Workload => ({
  name: `a token of ${model} at ${context} of context`,
  model,
  async prepare(session, run) {
    const decode = decoding(session, run);
    await decode(context);
    return () => decode(1);
  },
});

const ENCODER = repeating("MiniLM's step on 2 × 128 tokens", 'minilm', sentences([2, 128]));
const CLASSIFIER = repeating("ResNet-50's step", 'resnet-50', {
  pixel_values: new ort.Tensor(noise(3 * 224 * 224), [1, 3, 224, 224]),
});

/** Hands `measure` the same step with and without the adapter, after the first few of each. A prompt is not recorded. */
async function compared(
  { name, model, prepare }: Workload,
  options: CollectorOptions,
  within: number,
  measure: (steps: Record<'plain' | 'ours', Step>) => Promise<Record<'plain' | 'ours', number>>,
): Promise<Row> {
  const session = await ort.InferenceSession.create(pretrained(model));
  collector = new TensorDumpCollector({ level: 'off' });
  const plain = await prepare(session, (feeds) => untouchedRun.call(session, feeds));
  const ours = await prepare(session, (feeds) => session.run(feeds));
  collector = new TensorDumpCollector(options);
  for (const step of [plain, ours, plain, ours, plain, ours]) await step();
  await collector.flush();
  const times = await measure({ plain, ours });
  await Promise.all([collector.finalize(), session.release()]);
  rmSync(collector.path, { recursive: true });
  settleDisk();
  const limit = { name: 'the plain run', cost: times.plain };
  return { work: `${options.level}: ${name}`, unit: 'ms', ours: times.ours, limit, target: { within } };
}

const repeated = (step: Step, count: number) => async () => {
  for (let done = 0; done < count; done++) await step();
};

/** The sides take turns of four steps. With single steps, one side would often collect the other's garbage. */
const watched = (workload: Workload, dir: string, within: number): Promise<Row> =>
  compared(workload, { dir, level: 'watch' }, within, async ({ plain, ours }) => {
    const times = await race({ plain: repeated(plain, 4), ours: repeated(ours, 4) }, 21);
    return { plain: times.plain / 4, ours: times.ours / 4 };
  });

/** Eight steps at a time, up to the moment when all that they recorded is on the device. */
const recorded = (workload: Workload, dir: string, level: 'stats' | 'full'): Promise<Row> =>
  compared(workload, { dir, level }, 4, async ({ plain, ours }) => {
    const synced = () => repeated(ours, 8)().then(() => collector.flush());
    const times = await race({ plain: repeated(plain, 8), ours: synced }, 3);
    return { plain: times.plain / 8, ours: times.ours / 8 };
  });

async function serverRow(folder: string, tokens: number): Promise<Row> {
  const path = pooledEncoder(folder);
  const servers = [await serve(path, tokens), await serve(path, tokens, join(folder, 'served'))];
  const costs: number[][] = [[], []];
  try {
    for (let round = 0; round < 15; round++) {
      for (const [side, server] of servers.entries()) {
        const [sent, start] = [server.sent, performance.now()];
        await server.load(500);
        costs[side].push((performance.now() - start) / (server.sent - sent));
      }
    }
  } finally {
    await Promise.all(servers.map((server) => server.stop()));
  }
  const [plain, ours] = costs.map(median);
  return {
    work: `watch: a server's time for each request of ${tokens} tokens`,
    unit: 'ms',
    ours,
    limit: { name: 'the plain server', cost: plain },
    target: { within: 1 / 0.97 },
    remark: `${(plain / ours).toFixed(3)} of its requests a second`,
  };
}

/** A healthy step leaves the same whatever its model, so a tiny one stands in. */
async function healthyDumpRow(dir: string): Promise<Row> {
  const session = await ort.InferenceSession.create(chain());
  const x = new ort.Tensor(noise(256));
  collector = new TensorDumpCollector({ dir, level: 'watch' });
  for (let step = 0; step < 100_000; step++) await session.run({ x });
  await Promise.all([collector.finalize(), session.release()]);
  const ours = bytesBelow(collector.path) / 2 ** 20;
  return { work: 'watch: the dump after 100,000 healthy steps', unit: 'MiB', ours, target: { under: 0.95 } };
}

/** Runs the program in a process of its own, plainly if there is no level. */
function wholeCommand(folder: string, args: string[], level?: string): { ms: number; peak: number } {
  const dir = mkdtempSync(join(folder, 'runs-'));
  const recorder = level ? [CLI, 'run', `--dump-tensor=${level}`, '--dir', dir, '--', process.execPath] : [];
  let peak = 0;
  const ms = timed(() => {
    peak = Number(executeApart([...recorder, PROGRAM, ...args]));
  });
  rmSync(dir, { recursive: true });
  settleDisk();
  return { ms, peak };
}

function* memoryRows(folder: string): Iterable<Row> {
  const encode = [pretrained('minilm'), 'encode', '10'];
  const write = [pretrained('distilgpt2'), 'write', '2'];
  const peak = (args: string[], level?: string) => wholeCommand(folder, args, level).peak;
  const plain = peak(write);
  const added = {
    MiniLM: peak(encode, 'watch') - peak(encode),
    'distilgpt2 after 512 tokens': peak(write, 'watch') - plain,
  };
  for (const [name, ours] of Object.entries(added)) {
    yield { work: `watch: added to the peak memory of ${name}`, unit: 'MiB', ours, target: { under: 32 } };
  }
  yield {
    work: 'full: peak memory of distilgpt2 on a prompt of 512 tokens',
    unit: 'MiB',
    ours: peak(write, 'full'),
    limit: { name: 'the plain run', cost: plain },
    target: { within: 2 },
  };
}

/** Ten steps of the encoder. Unlike `tensordump run`, Polygraphy does not sync what it saves. */
function* polygraphyRows(folder: string): Iterable<Row> {
  const model = pretrained('minilm');
  const saved = join(folder, 'outputs.json');
  const ranges = { input_ids: '[1000,9999]', attention_mask: '[1,1]', token_type_ids: '[0,0]' };
  const common = [
    ...['run', model, '--onnxrt', '--onnx-outputs', 'mark', 'all', '--iterations', '10'],
    ...['--input-shapes', ...Object.keys(ranges).map((name) => `${name}:[2,128]`)],
    ...['--val-range', ...Object.entries(ranges).map(([name, range]) => `${name}:${range}`)],
  ];
  const jobs = [
    { level: 'stats', work: 'look for NaN in every value', flags: ['--validate'] },
    { level: 'full', work: 'save every value', flags: ['--save-outputs', saved] },
  ];
  for (const { level, work, flags } of jobs) {
    const ours = median([1, 2, 3].map(() => wholeCommand(folder, [model, 'encode', '10'], level).ms));
    const cost = timed(() => execute(POLYGRAPHY, [...common, ...flags]));
    rmSync(saved, { force: true });
    const peer = { name: 'Polygraphy', cost: cost / 1000 };
    yield {
      work: `${level}: the whole command, to ${work}`,
      unit: 's',
      ours: ours / 1000,
      peer,
      target: { ahead: 10 },
    };
  }
}

export const suite: Suite = async function* (folder) {
  if (!isBuilt(...['minilm', 'resnet-50', 'distilgpt2'].map(pretrained), POLYGRAPHY)) return;
  captureInto({ collector: () => collector }).loaded('onnxruntime-node', ort);
  // First, as a replay makes the allocator keep freed memory, which also speeds up the plain run.
  yield await watched(ENCODER, folder, 1.03);
  yield await watched(CLASSIFIER, folder, 1.03);
  yield await watched(token('distilgpt2', 512), folder, 1.1);
  yield await serverRow(folder, 128);
  yield await serverRow(folder, 16);
  yield await healthyDumpRow(folder);
  yield await recorded(ENCODER, folder, 'stats');
  yield await recorded(token('distilgpt2', 32), folder, 'full');
  yield await recorded(token('distilgpt2', 512), folder, 'full');
  yield* memoryRows(folder);
  yield* polygraphyRows(folder);
};
