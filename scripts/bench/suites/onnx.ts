// What recording adds to a run of ONNX Runtime. Both sides end with everything synced to the device.
import { copyFileSync, mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { createRequire } from 'node:module';
import { basename, join } from 'node:path';
import { TensorDumpCollector } from '../../../dist/index.js';
import type { StepSource } from '../../../dist/record/recorder.js';
import { captureInto } from '../../../dist/runtimes/registry.js';
import { bytesBelow } from '../../../test/support/dump.js';
import { CLI, ROOT } from '../../paths.js';
import { executeApart, median, noise, type Row, race, type Suite } from '../measure.js';
import { directWrite } from '../peers.js';

const ort = createRequire(join(ROOT, 'test', '/'))('onnxruntime-node');
const { withValuesExposed, writeValues, sync } = require('../onnx/script.cjs');
const PROGRAM = join(__dirname, '..', 'onnx', 'program.cjs');
const asset = (file: string) => join(ROOT, 'test', 'node_modules', '@gutenye', 'ocr-models', 'assets', file);

const MODELS = [
  {
    name: 'OCR classifier',
    path: asset('ch_ppocr_mobile_v2.0_cls_infer.onnx'),
    shape: [1, 3, 48, 192],
    runs: 40,
    ahead: 1,
  },
  { name: 'OCR detector', path: asset('ch_PP-OCRv4_det_infer.onnx'), shape: [1, 3, 640, 640], runs: 2, ahead: 2 },
];
type Model = (typeof MODELS)[number];

const ignore = () => {};
/** Wants every value and keeps none, which leaves the cost of exposing them. */
const DISCARD: StepSource = {
  step: 0,
  beginStep: () => ({
    index: 0,
    sampled: true,
    wants: () => true,
    record: () => true,
    beginTask: () => ({ end: ignore, fail: ignore }),
    end: ignore,
  }),
  skip: ignore,
  note: ignore,
};

// Taken before the adapter is attached.
const { run: untouchedRun } = ort.InferenceSession.prototype;
let collector = DISCARD;
const attach = () => captureInto({ collector: () => collector }).loaded('onnxruntime-node', ort);

const feedsOf = (shape: number[]) => ({ x: new ort.Tensor(noise(shape.reduce((a, b) => a * b)), shape) });

/** The median milliseconds of each job. Its files are removed, and their removal synced, outside the timing. */
async function raceOnDisk<Name extends string>(folder: string, jobs: Record<Name, () => unknown>, rounds: number) {
  const times = new Map<string, number[]>();
  for (let round = 0; round < rounds; round++) {
    for (const [name, job] of Object.entries<() => unknown>(jobs)) {
      times.set(name, [...(times.get(name) ?? []), (await race({ job }, 1)).job]);
      for (const entry of readdirSync(folder)) rmSync(join(folder, entry), { recursive: true });
      sync(folder);
    }
  }
  return Object.fromEntries([...times].map(([name, all]) => [name, median(all)])) as Record<Name, number>;
}

async function* perRun({ name, path, shape, runs, ahead }: Model, folder: string): AsyncIterable<Row> {
  const feeds = feedsOf(shape);
  const [session, exposing] = [
    await ort.InferenceSession.create(path),
    await ort.InferenceSession.create(withValuesExposed(path)),
  ];
  const repeat = async (once: (run: number) => unknown) => {
    for (let run = 0; run < runs; run++) await once(run);
  };
  let dumpBytes = 0;
  const recorded = (level: 'full' | 'stats') => async () => {
    const dump = new TensorDumpCollector({ dir: folder, level });
    collector = dump;
    await repeat(() => session.run(feeds));
    collector = DISCARD;
    await dump.finalize();
    if (level === 'full') dumpBytes ||= bytesBelow(dump.path);
  };
  await Promise.all([session.run(feeds), untouchedRun.call(exposing, feeds)]);
  const total = await raceOnDisk(
    folder,
    {
      plain: () => repeat(() => untouchedRun.call(session, feeds)),
      replayed: () => repeat(() => session.run(feeds)),
      full: recorded('full'),
      stats: recorded('stats'),
      exposed: () => repeat(() => untouchedRun.call(exposing, feeds)),
      script: async () => {
        await repeat(async (run) => writeValues(join(folder, `${run}`), await untouchedRun.call(exposing, feeds)));
        sync(folder);
      },
    },
    3,
  );
  await Promise.all([session.release(), exposing.release()]);
  const directMs = median(Array.from({ length: 3 }, () => directWrite(folder, dumpBytes).totalMs));

  const added = (job: keyof typeof total, to: keyof typeof total) => (total[job] - total[to]) / runs;
  const remark = `${(total.plain / runs).toFixed(1)} ms unrecorded`;
  const peer = { name: 'a file for each value', cost: added('script', 'plain') };
  const limit = { name: 'the replay alone', cost: added('replayed', 'plain') };
  yield {
    work: `${name}, added to a run`,
    unit: 'ms',
    ours: added('full', 'plain'),
    peer,
    limit: { name: 'direct I/O of as many bytes', cost: directMs / runs },
    target: { ahead },
    remark,
  };
  yield {
    work: `${name}, added beyond exposing the values`,
    unit: 'ms',
    ours: added('full', 'replayed'),
    peer: { ...peer, cost: added('script', 'exposed') },
    target: { ahead: 3 },
  };
  yield { work: `${name}, added to a run at level stats`, unit: 'ms', ours: added('stats', 'plain'), limit };
}

/** The difference is far below the noise of a real run, so it is taken on a session whose handler returns at once. */
async function unsampled({ name, path, shape }: Model, folder: string): Promise<Row> {
  const feeds = feedsOf(shape);
  const session = await ort.InferenceSession.create(path);
  const { real } = await race({ real: () => untouchedRun.call(session, feeds) }, 101);
  session.handler.run = async () => ({});
  const dump = new TensorDumpCollector({ dir: folder, steps: '1000000000' });
  collector = dump;
  const calls = 20_000;
  const repeat = (run: typeof untouchedRun) => async () => {
    for (let call = 0; call < calls; call++) await run.call(session, feeds);
  };
  const { plain, watched } = await race({ plain: repeat(untouchedRun), watched: repeat(session.run) });
  collector = DISCARD;
  await Promise.all([dump.finalize(), session.release()]);
  const added = (watched - plain) / calls;
  const remark = `${(added * 1e6).toFixed(0)} ns`;
  return {
    work: `${name}, a step that is not sampled`,
    unit: '%',
    ours: (100 * added) / real,
    target: { under: 2 },
    remark,
  };
}

async function* wholeProcess({ name, path: installed, shape, runs }: Model, parent: string): AsyncIterable<Row> {
  // Beside the other runtimes, the model's path would make the preload watch `import` for them, on a thread.
  const path = join(parent, basename(installed));
  copyFileSync(installed, path);
  const folder = mkdtempSync(join(parent, 'runs-'));
  const program = (count: number) => [PROGRAM, path, String(shape), String(count)];
  const peak = (args: string[]) => Number(executeApart(args));
  const recorded = (level: string, count: number) =>
    peak([CLI, 'run', `--dump-tensor=${level}`, '--dir', folder, '--', process.execPath, ...program(count)]);
  const memory = { ours: 0, script: 0 };
  const { plain, ours, script } = await raceOnDisk(
    folder,
    {
      plain: () => peak(program(1)),
      ours: () => Object.assign(memory, { ours: recorded('full', 1) }),
      script: () => Object.assign(memory, { script: peak([...program(1), mkdtempSync(join(folder, 'script-'))]) }),
    },
    3,
  );
  const peer = { name: 'a file for each value', cost: script - plain };
  yield { work: `${name}, added to a process that runs it once`, unit: 'ms', ours: ours - plain, peer };
  yield {
    work: `${name}, peak memory of that process`,
    unit: 'MiB',
    ours: memory.ours,
    peer: { ...peer, cost: memory.script },
  };
  const [few, many] = [Math.ceil(runs / 2), 10 * Math.ceil(runs / 2)];
  const limit = { name: `${few} runs`, cost: recorded('stats', few) };
  yield {
    work: `${name}, peak memory over ${many} runs at level stats`,
    unit: 'MiB',
    ours: recorded('stats', many),
    limit,
  };
}

export const suite: Suite = async function* (folder) {
  attach();
  for (const model of MODELS) {
    yield* perRun(model, folder);
    yield* wholeProcess(model, folder);
  }
  yield await unsampled(MODELS[0], folder);
};
