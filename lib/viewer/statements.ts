import type { CheckReport, CheckTopic, TaskReport } from '../analyze/check/report.js';
import { describeTensor, type TensorRow } from '../analyze/describe.js';
import type { DiffReport, DiffTopic, PairReport } from '../analyze/diff/report.js';
import { differenceLines } from '../analyze/diff/wording.js';
import { remarksOf } from '../analyze/finding.js';
import { toJson } from '../json.js';
import type { Ref, Statement } from './protocol.js';
import type { TensorIndex } from './tensor-index.js';

const MOST_REFS = 6;

const tensorsOf = ({ inputs = [], outputs = [] }: Partial<TaskReport> = {}) => [
  ...inputs.map(({ tensor }) => tensor),
  ...outputs,
];

const SUBJECTS: Partial<Record<CheckTopic, (report: CheckReport, item: number) => (TensorRow | null | undefined)[]>> = {
  nan: ({ nanOrigin }) => [nanOrigin?.tensor, nanOrigin?.fromInf?.tensor],
  inf: ({ infs }, item) => [infs.first[item].tensor],
  suspect: ({ suspects }, item) => [suspects[item].origin, suspects[item].tensor],
  discarded: ({ discarded }) => discarded.first.map(({ tensor }) => tensor),
  ending: ({ unfinished }) => tensorsOf(unfinished.at(-1)),
  failed: ({ failed }) => tensorsOf(failed.first[0]),
};

/** What `check` found. */
export function checkStatements(report: CheckReport, tensors: TensorIndex): Statement[] {
  return report.findings.map((found) => {
    const { topic, severity, text, item = 0 } = found;
    const caveats = remarksOf(found);
    const rows = (SUBJECTS[topic]?.(report, item) ?? []).flatMap((row) => row ?? []).slice(0, MOST_REFS);
    // Of tensors that are alike, a task that hangs was given the last, and any other finding is about the first.
    return {
      severity,
      text,
      ...(caveats.length > 0 && { caveats }),
      refs: rows.flatMap((row) => locate(row, tensors, topic === 'ending' ? 'findLast' : 'find')),
    };
  });
}

/** A report describes a tensor without placing it. */
function locate(row: TensorRow, tensors: TensorIndex, search: 'find' | 'findLast'): Required<Ref>[] {
  const { name, step, stats } = row;
  const at = tensors.where('steps', step ?? -1)[search]((index) => {
    const tensor = Object.is(tensors.number(index, 'max'), stats.max ?? Number.NaN) && tensors.get(index);
    return tensor && tensor.name === name && toJson(describeTensor(tensor)) === toJson(row);
  });
  return at === undefined ? [] : [{ at, name, step }];
}

/** What `diff` found, the answer first. */
export function diffStatements(report: DiffReport, indexOf: (position: number) => number | undefined): Statement[] {
  const { findings, firstDivergence, errorJump, errorRegion, largestError } = report;
  const subjects: Partial<Record<DiffTopic, PairReport | null>> = {
    divergence: firstDivergence,
    verdict: largestError,
    parting: report.parting?.input,
    jump: (errorJump ?? errorRegion)?.output,
  };
  return findings.map(({ topic, severity, text, caveats: limits }) => {
    const how =
      topic === 'divergence' && firstDivergence
        ? differenceLines(firstDivergence).slice(0, firstDivergence.relation ? 2 : 1)
        : [];
    const caveats = [...how, ...limits];
    const tensor = subjects[topic]?.a;
    const at = tensor && indexOf(tensor.position);
    const refs = tensor && at !== undefined ? [{ at, name: tensor.name, step: tensor.step }] : [];
    return { severity, text, ...(caveats.length > 0 && { caveats }), refs };
  });
}
