import { findings, type Topic } from '../analyze/check/findings.js';
import type { CheckReport, TaskReport } from '../analyze/check/report.js';
import type { TensorRow } from '../analyze/describe.js';
import type { DiffReport, PairReport } from '../analyze/diff/report.js';
import { formatCount, formatNumber, formatShape, plural } from '../format.js';
import { toJson } from '../json.js';
import type { DumpTensor } from '../read/dump.js';
import type { Ref, Statement } from './protocol.js';

const MOST_REFS = 6;

const tensorsOf = ({ inputs = [], outputs = [] }: Partial<TaskReport> = {}) => [
  ...inputs.map(({ tensor }) => tensor),
  ...outputs,
];

const SUBJECTS: Partial<Record<Topic, (report: CheckReport) => (TensorRow | null | undefined)[]>> = {
  nan: ({ nanOrigin }) => [nanOrigin?.tensor, nanOrigin?.fromInf?.tensor],
  inf: ({ infOrigin }) => [infOrigin?.tensor],
  ending: ({ unfinished }) => tensorsOf(unfinished.at(-1)),
  failed: ({ failed }) => tensorsOf(failed.first[0]),
};

interface Sought {
  readonly row: TensorRow;
  /** Of tensors that are alike, a task that hangs was given the last, and any other finding is about the first. */
  readonly takesLast: boolean;
  at?: number;
}

/** What `check` found. Its report describes tensors without placing them, so they are watched for in a pass. */
export class CheckStatements {
  readonly #found: (Omit<Statement, 'refs'> & { sought: Sought[] })[];
  readonly #sought: Sought[];

  constructor(report: CheckReport) {
    this.#found = findings(report).map(({ topic, severity, text }) => {
      const rows = (SUBJECTS[topic]?.(report) ?? []).flatMap((row) => row ?? []).slice(0, MOST_REFS);
      return { severity, text, sought: rows.map((row) => ({ row, takesLast: topic === 'ending' })) };
    });
    this.#sought = this.#found.flatMap(({ sought }) => sought);
  }

  watch(tensor: DumpTensor, at: number): void {
    for (const sought of this.#sought) {
      if (sought.row.step !== tensor.step || (sought.at !== undefined && !sought.takesLast)) continue;
      if (describes(sought.row, tensor)) sought.at = at;
    }
  }

  result(): Statement[] {
    return this.#found.map(({ severity, text, sought }) => ({
      severity,
      text,
      refs: sought.flatMap(({ at, row: { name, step } }) => (at === undefined ? [] : { at, name, step })),
    }));
  }
}

function describes(row: TensorRow, tensor: DumpTensor): boolean {
  const { min, max, nan } = tensor.stats;
  if (row.stats.min !== min || row.stats.max !== max || row.stats.nan !== nan) return false;
  const same = (['role', 'rank', 'name', 'task', 'model'] as const).every((key) => row[key] === tensor[key]);
  return same && toJson(row.stats) === toJson(tensor.stats);
}

const refOf = ({ a }: PairReport): Required<Ref> => ({ at: a.position, name: a.name, step: a.step });

function divergenceSentence({ name, task, step, a, b, sameShape, statistic, differing, maxAbs }: PairReport): string {
  const place = `${name}${task === null || task === name ? '' : ` of ${task}`}${step === null ? '' : ` at step ${step}`}`;
  const how = !sameShape
    ? `the shapes are ${formatShape(a.shape)} and ${formatShape(b.shape)}`
    : statistic
      ? `the statistic ${statistic.name} differs`
      : `${plural(differing ?? 0, 'value differs', 'values differ')}, by up to ${formatNumber(Number(maxAbs), 3)}`;
  return `First divergence in ${place}: ${how}`;
}

/** What `diff` found, the answer first. */
export function diffStatements(report: DiffReport): Statement[] {
  const { firstDivergence: first, errorJump: jump, largestError, compared, different, byStatistics, a, b } = report;
  const said: Statement[] = [];
  const say = (severity: Statement['severity'], text: string, pair?: PairReport | null) =>
    said.push({ severity, text, refs: pair ? [refOf(pair)] : [] });

  const agree = plural(compared, 'pair agrees', 'pairs agree');
  if (first) say('error', divergenceSentence(first), first);
  else if (compared === 0) say('error', 'Nothing was compared: no tensor has a partner');
  else if (report.equal) say('fine', `Equal: ${agree}${largestError ? ' within the tolerance' : ''}`, largestError);
  else say('error', `Not equal: ${agree}, but some tensors could not be compared`, largestError);

  if (first && jump && jump.output.order !== first.order)
    say('warning', `The error jumps in ${jump.task}, although its inputs agree`, jump.output);
  const remarks = [
    different > 1 && `${formatCount(different)} of ${plural(compared, 'pair')} differ`,
    byStatistics > 0 && `${plural(byStatistics, 'pair')} compared by statistics only`,
    a.unpaired > 0 && `${plural(a.unpaired, 'tensor')} only in A`,
    b.unpaired > 0 && `${plural(b.unpaired, 'tensor')} only in B`,
  ].filter(Boolean);
  if (remarks.length > 0) say('warning', remarks.join('; '));
  return said;
}
