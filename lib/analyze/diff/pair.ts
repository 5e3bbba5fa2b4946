import { jsonNumber } from '../../json.js';
import type { Comparison, ElementValue } from '../../native/comparison.js';
import type { DumpTensor } from '../../read/dump.js';
import { processOf } from '../describe.js';
import type { JsonElement } from '../values.js';
import type { PairedTensor, PairReport, Side } from './report.js';

/** Two tensors that are partners. */
export interface Pair {
  readonly order: number;
  readonly a: DumpTensor;
  readonly b: DumpTensor;
  readonly positionA: number;
  readonly positionB: number;
  /** The one of the two whose dump gives the execution order. */
  readonly lead: DumpTensor;
  /** Set once they are compared, unless a side proves damaged. */
  result?: Comparison & Partial<Pick<PairReport, 'statistic'>>;
  damaged?: Side[];
}

export type ComparedPair = Pair & Required<Pick<Pair, 'result'>>;

export const hasValues = ({ a, b }: Pair): boolean => a.stored && b.stored;

/** Whether it is an output of its model's whole run, and of no node in it. */
export const isOfWholeRun = ({ role, task, model }: DumpTensor): boolean =>
  role === 'output' && task !== null && task === model;

/** What ranks pairs by how far apart they are. Those that could not be laid side by side come first. */
export function errorOf({ sameShape, error }: Pick<PairReport, 'sameShape' | 'error'>): number {
  return sameShape && error !== null ? Number(error) : Infinity;
}

/**
 * Where one side has an output from its model's whole run, the node that gives it on the other side is not what the two
 * differ in.
 */
function taskOf({ a, b, lead }: Pair): string | null {
  return isOfWholeRun(lead === a ? b : a) && !lead.replayed ? (lead.model ?? lead.task) : lead.task;
}

/** It shares no object with the pair: V8 would see those of the first pairs last, and put all later ones in its old space. */
export function describePair(pair: ComparedPair): PairReport {
  const { name, step, role } = pair.lead;
  const { equal, sameShape, differing, drift, maxAbs, maxRel, cosine, snr, error, worst, tolerance, statistic } =
    pair.result;
  return {
    name,
    step,
    task: taskOf(pair),
    role,
    order: pair.order,
    a: describeSide(pair.a, pair.positionA),
    b: describeSide(pair.b, pair.positionB),
    by: hasValues(pair) ? 'values' : 'statistics',
    statistic: statistic ?? null,
    equal,
    sameShape,
    differing,
    drift: drift && { ...drift },
    maxAbs: figure(maxAbs),
    maxRel: figure(maxRel),
    cosine,
    snr: figure(snr),
    error: figure(error),
    worst: worst && { index: worst.index, a: element(worst.a), b: element(worst.b) },
    tolerance: tolerance && { ...tolerance },
  };
}

function describeSide(tensor: DumpTensor, position: number): PairedTensor {
  const { name, step, task, model, rank, dtype, shape, replayed, stream } = tensor;
  return { name, step, task, model, rank, dtype, shape: shape.slice(), replayed, process: processOf(stream), position };
}

const figure = (value: number | null) => (value === null ? null : jsonNumber(value));

function element(value: ElementValue): JsonElement {
  if (Array.isArray(value)) return [jsonNumber(value[0]), jsonNumber(value[1])];
  return typeof value === 'string' ? value : jsonNumber(value);
}
