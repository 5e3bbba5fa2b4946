import type { CheckReport, CheckTopic, TaskReport } from '../analyze/check/report.js';
import { describeTensor, type TensorRow } from '../analyze/describe.js';
import type { DiffReport, PairReport } from '../analyze/diff/report.js';
import { tensorLabel } from '../analyze/finding.js';
import { formatCount, formatNumber, formatShape, plural } from '../format.js';
import { toJson } from '../json.js';
import { describeDrift } from '../native/drift.js';
import type { Ledger } from './ledger.js';
import type { Ref, Statement } from './protocol.js';

const MOST_REFS = 6;

const tensorsOf = ({ inputs = [], outputs = [] }: Partial<TaskReport> = {}) => [
  ...inputs.map(({ tensor }) => tensor),
  ...outputs,
];

const SUBJECTS: Partial<Record<CheckTopic, (report: CheckReport, item: number) => (TensorRow | null | undefined)[]>> = {
  nan: ({ nanOrigin }) => [nanOrigin?.tensor, nanOrigin?.fromInf?.tensor],
  inf: ({ infs }, item) => [infs.first[item].tensor],
  discarded: ({ discarded }) => discarded.first.map(({ tensor }) => tensor),
  ending: ({ unfinished }) => tensorsOf(unfinished.at(-1)),
  failed: ({ failed }) => tensorsOf(failed.first[0]),
};

/** What `check` found. */
export function checkStatements(report: CheckReport, ledger: Ledger): Statement[] {
  return report.findings.map(({ topic, severity, text, caveats, item = 0 }) => {
    const rows = (SUBJECTS[topic]?.(report, item) ?? []).flatMap((row) => row ?? []).slice(0, MOST_REFS);
    // Of tensors that are alike, a task that hangs was given the last, and any other finding is about the first.
    return {
      severity,
      text,
      ...(caveats.length > 0 && { caveats }),
      refs: rows.flatMap((row) => locate(row, ledger, topic === 'ending' ? 'findLast' : 'find')),
    };
  });
}

/** A report describes a tensor without placing it. */
function locate(row: TensorRow, ledger: Ledger, search: 'find' | 'findLast'): Required<Ref>[] {
  const { name, step, stats } = row;
  const at = ledger.where('step', step ?? -1)[search]((place) => {
    const tensor = Object.is(ledger.number(place, 'max'), stats.max ?? Number.NaN) && ledger.get(place);
    return tensor && tensor.name === name && toJson(describeTensor(tensor)) === toJson(row);
  });
  return at === undefined ? [] : [{ at, name, step }];
}

function divergenceSentence({
  name,
  task,
  step,
  a,
  b,
  sameShape,
  statistic,
  differing,
  drift,
  maxAbs,
}: PairReport): string {
  const place = `${tensorLabel({ name, task })}${step === null ? '' : ` at step ${step}`}`;
  const how = !sameShape
    ? `the shapes are ${formatShape(a.shape)} and ${formatShape(b.shape)}`
    : statistic
      ? `the statistic ${statistic.name} differs`
      : drift
        ? describeDrift(drift)
        : `${plural(differing ?? 0, 'value differs', 'values differ')}, by up to ${formatNumber(Number(maxAbs), 3)}`;
  return `First divergence in ${place}: ${how}`;
}

/** What `diff` found, the answer first. */
export function diffStatements(report: DiffReport, placeOf: (position: number) => number | undefined): Statement[] {
  const { firstDivergence: first, errorJump: jump, largestError, compared, different, byStatistics, a, b } = report;
  const said: Statement[] = [];
  const say = (severity: Statement['severity'], text: string, pair?: PairReport | null) => {
    const at = pair ? placeOf(pair.a.position) : undefined;
    said.push({
      severity,
      text,
      refs: pair && at !== undefined ? [{ at, name: pair.a.name, step: pair.a.step }] : [],
    });
  };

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
