// The advice of `replay --precision float16`, put to the test: the model is converted with it and run in true float16.
import { mkdirSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { buildModel, buildPython } from '../../scripts/models/build.js';
import type { Context } from './outcome.js';
import { CLI, check, recordWhole } from './tensordump.js';
import { fixture, outputOf, python, pythonScript } from './workspace.js';

const SCRIPT = 'half_precision.py';
export const HALF_PRECISION = pythonScript(SCRIPT);

export interface KeepListCase {
  model: string;
  task: string;
  /** A job of the script above that changes the model. */
  change?: 'expand' | 'plant' | 'cast';
  /** Whether its plain conversion fails. */
  fails: boolean;
  large?: boolean;
}

export const ENCODER: KeepListCase = { model: 'minilm', task: 'embed', change: 'plant', fails: true };
export const DECODER: KeepListCase = { model: 'distilgpt2', task: 'write', change: 'expand', fails: true };

const CASES: KeepListCase[] = [
  ENCODER,
  DECODER,
  { ...ENCODER, change: 'cast' },
  { model: 'minilm', task: 'embed', fails: false },
  { model: 'smollm2', task: 'write', fails: true, large: true },
];

// Errors are shares of an output's largest value.
const FAILED = 0.2;
const CLOSE = 0.02;
/** Of the recorded tensors, of which a node has about one. */
const FEW = 0.1;

/** Records the pretrained model in float32. Gives that dump, the inputs of its first step, and the model to convert. */
export async function prepare({ model, task, change }: KeepListCase, folder: string, seed: number) {
  buildPython();
  const source = buildModel(model);
  mkdirSync(folder);
  const [dump, inputs, changed] = ['dump', 'inputs.npz', 'model.onnx'].map((name) => join(folder, name));
  const settings = JSON.stringify({ seed, padded: false, session: { intraOpNumThreads: 1 } });
  await recordWhole(dump, [fixture('program.mjs'), task, source, 'fp32', settings]);
  await outputOf(process.execPath, [CLI, 'export', dump, '--role', 'input', '--step', '0', '--out', inputs]);
  const original = join(source, 'onnx', 'model.onnx');
  if (change) await python(SCRIPT, [change, original, changed]);
  return { dump, inputs, file: change ? changed : original };
}

/** Gives the report on the new run. The runtime is that of the tests. */
export async function replayInFloat16(dump: string, file: string, dir: string) {
  const command = [CLI, 'replay', dump, '--step', '0', '--model', file];
  const env = { ...process.env, NODE_PATH: join(__dirname, '..', 'node_modules') };
  await outputOf(process.execPath, [...command, '--precision', 'float16', '--dir', dir], env);
  return (await check(dir)).report;
}

export async function runKeepLists(scratch: string, seed: number, large: boolean, context: Context): Promise<void> {
  for (const each of CASES) {
    const id = `${each.model}/fp32/keep-list${each.change ? `-${each.change}` : ''}`;
    if ((each.large && !large) || !context.wanted(id)) continue;
    const folder = join(scratch, id.replaceAll('/', '-'));
    const { dump, inputs, file } = await prepare(each, folder, seed);
    const { float16, recorded } = await replayInFloat16(dump, file, join(folder, 'replay'));
    const keep = float16.keep ?? [];
    writeFileSync(join(folder, 'keep.json'), JSON.stringify(keep));
    // Null stands for an output that is not finite.
    const errors = JSON.parse(await python(SCRIPT, ['errors', file, inputs, join(folder, 'keep.json')]));
    const [plain, kept] = [errors.plain ?? Infinity, errors.kept ?? Infinity];
    const isRight = plain > FAILED === each.fails && kept < CLOSE && keep.length <= (each.fails ? FEW * recorded : 0);
    const [before, after, predicted] = [plain, kept, float16.advice?.error ?? Infinity].map((error) =>
      error.toPrecision(2),
    );
    const subject = `keeping ${keep.length} nodes takes the error from ${before} to ${after} (predicted: ${predicted})`;
    const outcome = { id, kind: 'keep list', subject, detail: keep.join(', ') };
    context.report({ ...outcome, tool: 'tensordump', group: 'keep list', mistakes: isRight ? [] : ['bad advice'] });
    if (!context.keep) rmSync(folder, { recursive: true });
  }
}
