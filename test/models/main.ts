// Usage: npm run test:models -- [--seed N] [--filter REGEX] [--faults N] [--ranked N] [--large] [--peer] [--keep]
// docs/accuracy.md describes the method and the options.
import { mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { parseArgs } from 'node:util';
import { buildModel, buildPython } from '../../scripts/models/build.js';
import { Baseline } from './baseline.js';
import { CONTROLS, runControls } from './controls.js';
import { deal } from './deal.js';
import { runFaults } from './faults.js';
import { INPUT_CASES, runInputCases } from './inputs.js';
import { runKeepLists } from './keep-lists.js';
import type { Kind } from './kinds.js';
import type { Context, Outcome } from './outcome.js';
import { quantizationCases, runQuantizationFaults } from './quantization.js';
import { Random } from './random.js';
import { REFERENCE_CASES, runReference } from './reference.js';
import { missedTargets, scoreTable } from './score.js';
import { runSuspects, suspectCases } from './suspects.js';
import { DTYPES, MODELS, type Variant, variantName } from './variants.js';
import { Workspace } from './workspace.js';

const WORKERS = 2;

const { values: options } = parseArgs({
  options: {
    seed: { type: 'string', default: '1' },
    filter: { type: 'string', default: '' },
    faults: { type: 'string', default: '7' },
    ranked: { type: 'string', default: '1' },
    large: { type: 'boolean', default: false },
    peer: { type: 'boolean', default: false },
    keep: { type: 'boolean', default: false },
  },
});

function wholeNumber(option: 'seed' | 'faults' | 'ranked'): number {
  if (!/^\d+$/.test(options[option])) throw new Error(`--${option} must be a whole number, not "${options[option]}".`);
  return Number(options[option]);
}

const [seed, faults, ranked] = [wholeNumber('seed'), wholeNumber('faults'), wholeNumber('ranked')];
const filter = new RegExp(options.filter);
const outcomes: Outcome[] = [];
const unfinished: string[] = [];

const scratch = mkdtempSync(join(tmpdir(), 'tensordump-models-'));
process.on('exit', () => {
  if (options.keep) console.error(`The planted models and the dumps are in ${scratch}`);
  else rmSync(scratch, { recursive: true, force: true, maxRetries: 3 });
});
for (const signal of ['SIGINT', 'SIGTERM']) process.on(signal, () => process.exit(1));

const context: Context = {
  peer: options.peer,
  keep: options.keep,
  wanted: (id) => filter.test(id),
  skip: (id, reason) => console.log(`skip  ${id}: ${reason}`),
  report(outcome) {
    outcomes.push(outcome);
    const { id, tool, subject, mistakes, detail } = outcome;
    const verdict = mistakes.join(', ');
    if (tool !== 'tensordump') console.log(`peer  ${id}: ${verdict ? `${verdict}; ${detail}` : 'right'}`);
    else if (!verdict) console.log(`ok    ${id}: ${subject}`);
    else {
      const again = `--seed ${seed} --faults ${faults} --ranked ${ranked}${options.large ? ' --large' : ''} --filter '^${id}$' --keep`;
      console.log(`MISS  ${id}: ${verdict}\n      ${subject}\n      ${detail}\n      npm run test:models -- ${again}`);
    }
  },
};

async function runVariant(variant: Variant, folder: string, kinds: Kind[]): Promise<void> {
  const workspace = new Workspace(join(scratch, variantName(variant)), variant, folder, seed);
  try {
    const random = new Random(`${seed} ${variantName(variant)}`);
    const [first, second] = random.shuffled([false, true]).map((padded) => new Baseline(workspace, padded));
    // Faults are planted only where the model is healthy without them.
    const [chosen, other] = (await first.failsInFloat16()) ? [second, first] : [first, second];
    await runControls(chosen, other, context);
    await runSuspects(first.padded ? first : second, context);
    await runInputCases(workspace, context);
    if (await chosen.failsInFloat16()) context.skip(variantName(variant), 'it gives NaN in float16 with no fault');
    else await runFaults(chosen, kinds, context);
    const unpadded = first.padded ? second : first;
    await runQuantizationFaults(unpadded, ranked, context);
    await runReference(unpadded, context);
  } catch (error) {
    // The other variants still run.
    console.error(`ERROR ${variantName(variant)}:`, error);
    unfinished.push(variantName(variant));
  } finally {
    if (!options.keep) workspace.remove();
  }
}

async function main(): Promise<void> {
  const models = MODELS.filter(({ large }) => options.large || !large);
  const variants = models.flatMap((model) => DTYPES.map((dtype) => ({ model, dtype })));
  const wanted = [...deal(variants, faults, seed)].filter(([variant, kinds]) =>
    [
      ...CONTROLS,
      ...INPUT_CASES,
      ...REFERENCE_CASES,
      ...quantizationCases(ranked),
      ...[...kinds, ...suspectCases(variant)].map(({ name }) => name),
    ].some((name) => context.wanted(`${variantName(variant)}/${name}`)),
  );
  if (options.peer) buildPython();
  const jobs = wanted.map(([variant, kinds]) => ({ variant, kinds, folder: buildModel(variant.model.name) })).values();
  const work = async () => {
    for (const { variant, folder, kinds } of jobs) await runVariant(variant, folder, kinds);
  };
  await Promise.all(Array.from({ length: WORKERS }, work));
  await runKeepLists(scratch, seed, options.large, context);

  const own = outcomes.filter(({ tool }) => tool === 'tensordump');
  const missed = missedTargets(own, options.filter === '');
  if (unfinished.length > 0) missed.push(`no error, as in ${unfinished.join(', ')}`);
  const failed = own.filter(({ mistakes }) => mistakes.length > 0).length;
  console.log(`\nSeed ${seed}\n${scoreTable(outcomes)}\n`);
  console.log(missed.length > 0 ? `Targets missed: ${missed.join('; ')}.` : 'Every target is met.');
  console.log(`cases: ${own.length - failed} right, ${failed} missed`);
  if (missed.length > 0) process.exitCode = 1;
}

void main();
