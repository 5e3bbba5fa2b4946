// Which operation on an error's trail made the error, and did not merely pass it on or magnify it.
import { ruleFor, type Tolerance } from '../../../native/tolerance.js';
import type { Dtype } from '../../../tensor/dtypes.js';
import { type ComparedPair, errorOf } from '../compare/pair.js';
import { coarsenessOf, PRECISIONS, type Precision } from '../error.js';
import { opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import type { TrailLink } from './trail.js';

/** Less growth than this is error that creeps up, and no one operation's doing. */
const LEAST_GROWTH = 10;
/** Error may shrink and come back, so it must also pass all that was before. For a tensor that differs, by this much. */
const LEAST_GROWTH_OVER_TRAIL = 3;
/** Of two jumps on one trail, the one that is this many times as steep is the cause. */
const LEAST_LEAD = 3;
/** Growth from no error at all is measured from this, a rounding of float32. */
const LEAST_ERROR = 2 ** -23;

/** The root mean square error that one operation's rounding may give. Its largest error may be `PEAK` times that. */
const ROUNDING: Record<Precision, number> = {
  float64: 2 ** -44,
  float32: 2 ** -18,
  float16: 2 ** -9,
  bfloat16: 2 ** -6,
  float8_e5m2: 2 ** -2,
};
const PEAK = 8;
/** The largest error between a program and a replay that agrees with it, in units of `rtol`. */
const REPLAY_PEAK = 4;

/** These add no absolute error to that of their inputs. Their relative error grows by itself if their values are small. */
const NOT_EXPANDING =
  /^(Add|Sub|Neg|Abs|Min|Max|Minimum|Maximum|Clip|ClipByValue|Where|Select|(Leaky)?Relu6?|Elu|(Fast)?Gelu|Sigmoid|HardSigmoid|Tanh|Erf|Sin|Cos|(Log)?Softmax|Softplus|(Reduce)?(Mean|Max|Min)|(Global)?(Average|Avg|Max)Pool|Slice|StridedSlice|Split|SplitV|Gather\w*|Concat|Reshape|Transpose|Squeeze|Unsqueeze|Expand|Flatten|Pad|Trilu|TopK)$/;
/** These turn the least change of an input into a whole step, now and then. So does any operation that gives integers. */
const STEPWISE = /Quant|^(Round|Floor|Ceil|Sign|Step|Mod|MatMulNBits)$/;
/** The root mean square error that such steps may give. */
const STEP_NOISE = 0.1;

interface ErrorSize {
  peak: number;
  rms: number;
}

interface Candidate {
  readonly link: TrailLink;
  readonly growth: number;
}

const coarsenessAt = ({ error }: Pick<TrailLink, 'error'>): number => PRECISIONS.indexOf(error.precision as Precision);

const crosses = ({ error, inputs }: TrailLink): boolean =>
  inputs.some((input) => (input.error.replayed & ~error.replayed) !== 0);

/**
 * The program's value of an output stands for the replay's if the two agree within the default tolerance. So where an
 * operation's inputs are replayed and its output is not, that much of its error may be the difference between the runs.
 */
function mayBeTheReplays(link: TrailLink, precision: Dtype): boolean {
  const { tensor, error, operation } = link;
  // Format 1 does not say which of an ONNX node's outputs are the program's.
  const mayCross = tensor.stream?.format === 1 && tensor.model !== null && operation?.begin.details.reads !== undefined;
  if (!(mayCross || crosses(link)) || error.precision === null) return false;
  const { rtol } = ruleFor(precision, precision, {});
  return error.rms <= rtol && error.peak <= REPLAY_PEAK * rtol;
}

/** Whether the nature of the operation explains why its relative error is larger than that of its inputs. */
function onlyPassesOn({ operation, inputs, between, error, tensor }: TrailLink): boolean {
  const op = opOf(operation) ?? '';
  const given = inputs.reduce((sum, input) => sum + input.error.maxAbs, 0);
  if (given === 0 || error.maxAbs === Infinity) return false;
  if (between.length === 0 && NOT_EXPANDING.test(op) && error.maxAbs <= 2 * given) return true;
  return (error.precision === null || STEPWISE.test(op)) && (error.rms < STEP_NOISE || tensor.size < 16);
}

/** Whether a growth of error may be the operation's own doing. One that a converter changed is expected to add some. */
export function mayAddError(link: TrailLink, isConverted: boolean): boolean {
  const precision = PRECISIONS[Math.max(0, coarsestIn(link))];
  if (link.error.agrees && link.error.rms <= PEAK * ROUNDING[precision]) return false;
  return isConverted || !(onlyPassesOn(link) || mayBeTheReplays(link, precision));
}

/** How many times the operation multiplies the error before it, or 0 if that is no sign of a fault. */
function growthIn(link: TrailLink, before: ErrorSize, coarseness: number): number {
  const { operation, inputs, error } = link;
  const isUnknown = link.isOpen || (link.feeds.length > 0 && inputs.length === 0);
  if (!operation || isUnknown || inputs.some((input) => !input.error.agrees) || onlyPassesOn(link)) return 0;
  const rounding = error.agrees && coarseness >= 0 ? ROUNDING[PRECISIONS[coarseness]] : 0;
  const growthOf = (key: keyof ErrorSize, least: number) =>
    error[key] > least ? error[key] / Math.max(before[key], LEAST_ERROR) : 0;
  const ofInputs = inputs.reduce((most, input) => Math.max(most, input.error.rms), 0);
  const overAll = error.agrees ? LEAST_GROWTH : LEAST_GROWTH_OVER_TRAIL;
  return Math.max(
    growthOf('rms', Math.max(rounding, LEAST_GROWTH * ofInputs, overAll * before.rms)),
    growthOf('peak', Math.max(PEAK * rounding, LEAST_GROWTH * before.peak)),
  );
}

const coarsestIn = (link: TrailLink): number => Math.max(link.coarseness, ...[link, ...link.inputs].map(coarsenessAt));

/** Whether the trail ends in an output of the program whose error may all be between the program and its replay. */
export function endsBesideReplay(trail: readonly TrailLink[]): boolean {
  const last = trail.at(-1);
  const coarsest = trail.reduce((most, link) => Math.max(most, coarsestIn(link)), 0);
  return last !== undefined && crosses(last) && mayBeTheReplays(last, PRECISIONS[coarsest]);
}

/** The same for an export, which has no graph to follow. Any dtype of its replay may have gone into the output. */
export function mayBeRounding({ replayedDtypes }: Catalog, { lead, result }: ComparedPair): boolean {
  if (lead.role !== 'output' || lead.replayed) return false;
  return [...replayedDtypes].some((dtype) => errorOf(result) <= REPLAY_PEAK * ruleFor(dtype, lead.dtype, {}).rtol);
}

/** The link in which the error of the trail's last tensor began. Null if there is none, or the trail cannot tell. */
export function jumpOn(trail: readonly TrailLink[], { precision }: Tolerance): TrailLink | null {
  const before: ErrorSize = { peak: 0, rms: 0 };
  const candidates: Candidate[] = [];
  let coarsest = precision ? coarsenessOf(precision) : -1;
  for (const link of trail) {
    for (const { error } of link.inputs) {
      before.peak = Math.max(before.peak, error.peak);
      before.rms = Math.max(before.rms, error.rms);
    }
    coarsest = Math.max(coarsest, coarsestIn(link));
    const growth = growthIn(link, before, coarsest);
    if (growth > 0 && !mayBeTheReplays(link, PRECISIONS[Math.max(0, coarsest)])) candidates.push({ link, growth });
  }
  const [steepest, next] = candidates.toSorted((x, y) => (x.growth === y.growth ? 0 : y.growth - x.growth));
  if (!steepest) return null;
  return steepest === candidates[0] || steepest.growth >= LEAST_LEAD * next.growth ? steepest.link : null;
}
