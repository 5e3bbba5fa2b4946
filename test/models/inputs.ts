// A healthy model that is fed in two ways: in a batch and alone, with a cache and without, rightly and wrongly.
import { writeFileSync } from 'node:fs';
import type { DiffReport } from '../../lib/index.js';
import type { Context } from './outcome.js';
import { ask, findingsOf, recordWhole } from './tensordump.js';
import { type Model, type Variant, variantName } from './variants.js';
import { fixture, type Workspace } from './workspace.js';

/** As fixtures/feed.cjs takes it. */
type FedCall =
  | { ids: number[][]; mask: number[][]; positions?: number[][]; cached?: boolean }
  | { pixels: number[]; shape: number[] };

const TOKENS = [464, 3797, 1262, 464];
const OTHERS = [1011, 1262, 3290, 1318, 1257, 1922, 1013, 2003];
const PADDING = [0, 0, 0, 0];

const maskOf = (rows: number[][]) => rows.map((row) => row.map((id) => Number(id !== 0)));
const pass = (...ids: number[][]): FedCall => ({ ids, mask: maskOf(ids) });

/** The prompts, and then a step with the cache for each of `tokens`. */
function generation(prompts: number[][], tokens: number[], positions?: number[][]): FedCall[] {
  const steps = tokens.map((token, i) => ({
    ids: prompts.map(() => [token]),
    mask: maskOf(prompts.map((row) => [...row, ...tokens.slice(0, i + 1)])),
    positions,
    cached: true,
  }));
  return [pass(...prompts), ...steps];
}

const SIDE = 32;
const pixel = (channel: number, y: number, x: number) =>
  0.5 + 0.3 * Math.sin(Math.hypot(x - 9, y - 20) / (2 + channel)) + 0.2 * Math.cos((x * y) / 90);

function images(count: number, at: (channel: number, y: number, x: number, i: number) => number): FedCall[] {
  const pixels = Array.from({ length: count * 3 * SIDE ** 2 }, (_, i) =>
    at(Math.floor(i / SIDE ** 2), Math.floor(i / SIDE) % SIDE, i % SIDE, i),
  );
  return [{ pixels, shape: [count, 3, SIDE, SIDE] }];
}

const RUNS = {
  alone: [pass(TOKENS)],
  rightPadded: [pass(OTHERS, [...TOKENS, ...PADDING])],
  leftPadded: [pass(OTHERS, [...PADDING, ...TOKENS])],
  generation: generation([TOKENS], [290, 464]),
  batchedGeneration: generation([OTHERS, [...PADDING, ...TOKENS]], [290, 464]),
  otherGeneration: generation([TOKENS], [291, 464]),
  positionZero: generation([TOKENS], [290], [[0]]),
  fullPass: [pass([...TOKENS, 290, 464])],
  image: images(1, pixel),
  imageSecond: images(2, (channel, y, x) => (channel < 3 ? pixel(channel, x, y) : pixel(channel - 3, y, x))),
  imageHwc: images(1, (_c, _y, _x, i) => pixel(i % 3, Math.floor(i / 3 / SIDE), Math.floor(i / 3) % SIDE)),
  imageBytes: images(1, (channel, y, x) => 255 * pixel(channel, y, x)),
  imageBgr: images(1, (channel, y, x) => pixel(2 - channel, y, x)),
  imageOther: images(1, (channel, y, x) => pixel(channel + 3, y, x)),
} satisfies Record<string, FedCall[]>;

type Run = keyof typeof RUNS;

interface InputCase {
  name: string;
  /** The variants that it is for. */
  on: `${Model['task']} ${Variant['dtype']}`[];
  runs: [Run, Run];
  align?: boolean;
  /** A control has nothing to find. */
  isControl?: boolean;
  isRight(report: DiffReport): boolean;
}

/** Every value agrees, and none is left out but the caches that the larger run lacks. */
function aligns(name: string, on: InputCase['on'], ...runs: InputCase['runs']): InputCase {
  const isRight = ({ ok, pairs, alignment }: DiffReport) =>
    ok && alignment !== null && alignment.leftOut <= 0.05 * pairs.length;
  return { name, on, runs, align: true, isControl: true, isRight };
}

function names(kind: string, name: string, on: InputCase['on'], ...runs: InputCase['runs']): InputCase {
  return { name, on, runs, align: true, isRight: ({ ok, alignment }) => !ok && alignment?.cause?.kind === kind };
}

function relates(name: string, run: Run, words: RegExp | null): InputCase {
  const isRight = ({ firstDivergence: first }: DiffReport) =>
    first?.name === 'pixel_values' && (words ? words.test(first.relation?.message ?? '') : first.relation === null);
  return { name, on: ['classify fp32'], runs: [run, 'image'], isControl: !words, isRight };
}

const CASES: InputCase[] = [
  aligns('align-right-padded', ['embed fp32', 'embed q4'], 'rightPadded', 'alone'),
  aligns('align-left-padded', ['write fp32'], 'batchedGeneration', 'generation'),
  aligns('align-cache', ['write fp32', 'write fp16'], 'generation', 'fullPass'),
  aligns('align-image', ['classify fp32'], 'image', 'imageSecond'),
  names('position', 'align-position-in-graph', ['embed fp32'], 'leftPadded', 'alone'),
  names('position', 'align-position-fed', ['write fp32'], 'positionZero', 'fullPass'),
  names('scale', 'align-dynamic-scale', ['embed q8', 'write q8'], 'rightPadded', 'alone'),
  relates('image-hwc', 'imageHwc', /^the axes are swapped, as in HWC for CHW[^;]*$/),
  relates('image-bytes', 'imageBytes', /^A is 255 times B$/),
  relates('image-bgr', 'imageBgr', /^the channels on axis 1 are reversed[^;]*$/),
  relates('image-other', 'imageOther', null),
  {
    name: 'tokens-part',
    on: ['write fp32'],
    runs: ['otherGeneration', 'generation'],
    isRight: ({ parting, different, errorJump, errorSources }) =>
      parting?.input.step === 1 && different === 1 && errorJump === null && errorSources.length === 0,
  },
];

export const INPUT_CASES = CASES.map(({ name }) => name);

export async function runInputCases(workspace: Workspace, context: Context): Promise<void> {
  const { variant } = workspace;
  const dumps = new Map<Run, string>();
  async function dumpOf(run: Run): Promise<string> {
    const dump = dumps.get(run) ?? workspace.newPath(run);
    if (dumps.has(run)) return dump;
    const calls = workspace.newPath('calls.json');
    writeFileSync(calls, JSON.stringify(RUNS[run]));
    await recordWhole(dump, [fixture('feed.cjs'), workspace.graphFile, calls]);
    dumps.set(run, dump);
    return dump;
  }

  for (const { name, on, runs, align, isControl, isRight } of CASES) {
    const id = `${variantName(variant)}/${name}`;
    if (!on.includes(`${variant.model.task} ${variant.dtype}`) || !context.wanted(id)) continue;
    const paths = [await dumpOf(runs[0]), await dumpOf(runs[1])];
    const { report } = await ask<DiffReport>('diff', ...paths, ...(align ? ['--align'] : []));
    context.report({
      id,
      tool: 'tensordump',
      kind: name,
      group: isControl ? 'like inputs' : 'other inputs',
      subject: runs.join(' against '),
      mistakes: isRight(report) ? [] : [isControl ? 'false alarm' : 'not noticed'],
      detail: findingsOf(report),
    });
  }
  if (!context.keep) for (const dump of dumps.values()) workspace.remove(dump);
}
