import { jsonNumber } from '../../../json.js';
import type { Comparison, ElementValue } from '../../../native/comparison.js';
import type { DumpTensor } from '../../../read/dump.js';
import { processOf } from '../../describe.js';
import { type JsonElement, jsonElement } from '../../values.js';
import { coarsenessOf, type PairError, PRECISIONS } from '../error.js';
import type { DiffRow } from '../pair/table.js';
import type { PairedTensor, PairReport } from '../report.js';
import type { Side, Sides } from '../sides.js';

export interface TensorPair extends Sides<DumpTensor> {
  /** Set once they are compared, unless a side proves damaged. */
  result?: Comparison & Partial<Pick<PairReport, 'statistic'>>;
  damaged?: Side[];
}

/** Two tensors that are partners. */
export interface Pair extends TensorPair {
  readonly order: number;
  readonly rows: Sides<DiffRow>;
  /** It has a replay's value in place of an output. It serves the graph, and counts as no pair. */
  readonly isStandIn?: boolean;
  /** The side whose dump gives the execution order and the graph, and its tensor. */
  readonly leading: Side;
  readonly lead: DumpTensor;
  /** The task that the two differ in, if they do. */
  task: string | null;
  readonly op: string | null;
}

export type ComparedPair = Pair & Required<Pick<Pair, 'result'>>;

export const isCompared = (pair: Pair): pair is ComparedPair => pair.result !== undefined;

export const hasValues = ({ a, b }: TensorPair): boolean => a.stored && b.stored;

/** What orders pairs by how far apart they are. Those that could not be laid side by side come first. */
export function errorOf({ sameShape, error }: Pick<PairReport, 'sameShape' | 'error'>): number {
  return sameShape && error !== null ? Number(error) : Infinity;
}

/** The norm of the error over that of the reference. */
export function rmsOf(result: Comparison): number {
  return result.sameShape && result.snr !== null ? 10 ** (-result.snr / 20) : errorOf(result);
}

export function pairErrorOf(pair: ComparedPair): PairError {
  const { a, b, result } = pair;
  const [inA, inB] = [coarsenessOf(a.dtype), coarsenessOf(b.dtype)];
  const peak = errorOf(result);
  const isMeasured = result.sameShape && result.snr !== null;
  const isExact = peak === 0 && result.equal;
  return {
    peak: isExact ? 0 : Math.max(peak, Number.MIN_VALUE),
    rms: isExact ? 0 : rmsOf(result),
    maxAbs: isExact ? 0 : isMeasured ? Number(result.maxAbs) : Infinity,
    agrees: result.equal,
    byStatistics: !hasValues(pair),
    precision: inA < 0 || inB < 0 ? null : PRECISIONS[Math.max(inA, inB)],
    replayed: Number(a.replayed) | (Number(b.replayed) << 1),
  };
}

/** It shares no object with the pair. Otherwise V8 takes all pairs for long-lived, and memory grows threefold. */
export function describePair(pair: ComparedPair): PairReport {
  const { lead, result } = pair;
  const { worst } = result;
  return {
    name: lead.name,
    step: lead.step,
    task: pair.task,
    op: pair.task === lead.task ? pair.op : null,
    role: lead.role,
    order: pair.order,
    a: describeSide(pair.a, pair.rows.a),
    b: describeSide(pair.b, pair.rows.b),
    by: hasValues(pair) ? 'values' : 'statistics',
    statistic: null,
    ...result,
    tolerance: result.tolerance && { ...result.tolerance },
    maxAbs: jsonOrNull(result.maxAbs),
    maxRel: jsonOrNull(result.maxRel),
    snr: jsonOrNull(result.snr),
    error: jsonOrNull(result.error),
    worst: worst && { index: worst.index, a: element(worst.a), b: element(worst.b) },
  };
}

function describeSide(tensor: DumpTensor, { position }: DiffRow): PairedTensor {
  const { name, step, task, model, rank, dtype, shape, replayed, stream } = tensor;
  return { name, step, task, model, rank, dtype, shape: [...shape], replayed, process: processOf(stream), position };
}

const jsonOrNull = (value: number | null) => (value === null ? null : jsonNumber(value));

const element = (value: ElementValue): JsonElement => (typeof value === 'string' ? value : jsonElement(value));
