// The findings of `check` and `diff`, each with the tensors that it is about.

import { listedFailures, magnitudeLists, nanAsides, nanOriginOf } from '../analyze/check/asides.js';
import { failureSentence } from '../analyze/check/findings.js';
import { openOperation } from '../analyze/check/operation.js';
import type { CheckFinding, CheckReport, CheckTopic, Suspect } from '../analyze/check/report.js';
import type { UnendedTask } from '../analyze/check/scan.js';
import { describeTensor, type TensorRow } from '../analyze/describe.js';
import type { DiffTopic, ErrorSource, PairReport } from '../analyze/diff/report.js';
import { differenceLines } from '../analyze/diff/wording.js';
import { type Finding, finding, remarksOf, tensorLabel } from '../analyze/finding.js';
import { toJson } from '../json.js';
import type { AllTensors } from './all-tensors.js';
import type { Compared } from './comparison.js';
import type { IndexedDump } from './indexed-dump.js';
import { Linker } from './links.js';
import type { NamedRef, Statement } from './protocol.js';

const MOST_REFS = 6;
/** The others of a list are links, and have their figures in the full report. */
const SPELLED_MAGNITUDES = 2;

type TensorHints = Partial<TensorRow> & Pick<TensorRow, 'name' | 'step'>;

const SUBJECTS: Partial<Record<CheckTopic, (report: CheckReport, item: number) => (TensorRow | undefined)[]>> = {
  nan: ({ nanOrigin, bornLater }) => [nanOrigin?.tensor, nanOrigin?.fromInf?.tensor, bornLater?.tensor],
  'other-nan': ({ otherNaNs: { first } }, item) => [first[item].tensor, first[item].fromInf?.tensor],
  inf: ({ infs }, item) => [infs.first[item].tensor],
  suspect: ({ suspects }, item) => [suspects[item].origin ?? undefined, suspects[item].tensor],
  discarded: ({ discarded }) => discarded.first.map(({ tensor }) => tensor),
};

/** A report describes a tensor without placing it. This is the first that fits all that is said. */
function locate(wanted: TensorHints, { tensors }: IndexedDump): NamedRef | undefined {
  const { name, step, stats } = wanted;
  const at = tensors.where('steps', step ?? -1).find((index) => {
    const tensor = (!stats || Object.is(tensors.number(index, 'max'), stats.max ?? Number.NaN)) && tensors.get(index);
    const row = tensor && tensor.name === name && describeTensor(tensor);
    return row && toJson({ ...row, ...wanted }) === toJson(row);
  });
  return at === undefined ? undefined : { ...tensors.refTo(at), name };
}

function locateAll(rows: readonly (TensorHints | undefined)[], side: IndexedDump): NamedRef[] {
  const refs = rows.slice(0, MOST_REFS).flatMap((row) => (row && locate(row, side)) ?? []);
  return refs.filter(({ at }, i) => refs.findIndex((ref) => ref.at === at) === i);
}

function statementOf(found: Finding, refs: NamedRef[], caveats = remarksOf(found)): Statement {
  const { severity, text, command } = found;
  return { severity, text, ...(caveats.length > 0 && { caveats }), ...(command && { command }), refs };
}

/** The task that failed or never ended. It is found by its id, as other tasks may have been given the same. */
function openTaskOf({ topic }: CheckFinding, { dump, scan }: IndexedDump): UnendedTask | undefined {
  if (topic === 'failed') return scan.failed.first[0];
  const task = topic === 'ending' ? dump.summary().unfinished.at(-1) : undefined;
  return task && scan.of(task.stream).open.get(task.id);
}

function aboutTask(open: UnendedTask, all: AllTensors): Pick<Statement, 'refs' | 'task'> {
  const { begin, partial } = open;
  const operation = openOperation(open, all.a.graph);
  const own = [...operation.operands.map(({ tensor }) => tensor), ...partial].filter((it) => it?.taskId === begin.id);
  const refs = own.slice(0, MOST_REFS).flatMap((tensor) => (tensor && all.a.tensors.namedRefTo(tensor)) ?? []);
  return refs.length > 0 ? { refs } : { refs, task: new Linker(all, all.a).ofTask(operation) };
}

/** The errors after the first, which `check` prints under that one's finding. */
function laterFailures(report: CheckReport, all: AllTensors): Statement[] {
  return listedFailures(report)
    .slice(1)
    .map((task) => ({
      ...statementOf(finding('failed', 'warning', failureSentence(task, report), task), []),
      ...aboutTask(all.a.scan.failed.first[report.failed.first.indexOf(task)], all),
    }));
}

export function checkStatements(report: CheckReport, all: AllTensors): Statement[] {
  const findings = report.findings.flatMap((found) => {
    const { topic, item = 0 } = found;
    const nan = nanOriginOf(report, found);
    const asides = nan ? nanAsides(nan, report).map(({ sentence }) => sentence) : [];
    const refs = locateAll(SUBJECTS[topic]?.(report, item) ?? [], all.a);
    const task = openTaskOf(found, all.a);
    const statement = {
      ...statementOf(found, refs, [...remarksOf(found), ...asides]),
      ...(task && aboutTask(task, all)),
    };
    return topic === 'failed' ? [statement, ...laterFailures(report, all)] : [statement];
  });
  const magnitudes = magnitudeLists(report).map(({ title, isGrave, items }): Statement => {
    const tensors = items.map(({ tensor: { name, task, rank, process, step } }) => ({
      name,
      task,
      rank,
      process,
      step,
    }));
    return {
      severity: isGrave ? 'warning' : 'fine',
      text: title,
      caveats: items.slice(0, SPELLED_MAGNITUDES).map(({ tensor, figure }) => `${tensorLabel(tensor)} ${figure}.`),
      refs: locateAll(tensors, all.a),
    };
  });
  const notes = report.notes.map((text): Statement => ({ severity: 'fine', text, refs: [] }));
  return [...findings, ...magnitudes, ...notes];
}

export const suspectStatement = ({ message, origin, tensor }: Suspect, { a }: AllTensors): Statement => ({
  severity: 'warning',
  text: message,
  refs: locateAll([origin ?? undefined, tensor], a),
});

export const locateSource = ({ output: name, step, model }: ErrorSource, a: IndexedDump): NamedRef | undefined =>
  locate({ name, step, model }, a) ?? locate({ name, step }, a);

/** The answer comes first. */
export function diffStatements({ report, indexInA }: Compared, a: IndexedDump): Statement[] {
  const { findings, firstDivergence, errorJump, errorRegion, errorSources, largestError } = report;
  const refTo = (pair?: PairReport | null) => {
    const at = pair ? indexInA(pair.a.position) : undefined;
    return pair && at !== undefined ? { ...a.tensors.refTo(at), name: pair.a.name } : undefined;
  };
  const subjects: Partial<Record<DiffTopic, () => NamedRef | undefined>> = {
    divergence: () => refTo(firstDivergence),
    verdict: () => refTo(largestError),
    parting: () => refTo(report.parting?.input),
    jump: () => refTo((errorJump ?? errorRegion)?.output),
    sources: () => locateSource(errorSources[0], a),
  };
  return findings.map((found) => {
    const how =
      found.topic === 'divergence' && firstDivergence
        ? differenceLines(firstDivergence).slice(0, firstDivergence.relation ? 2 : 1)
        : [];
    const ref = subjects[found.topic]?.();
    return statementOf(found, ref ? [ref] : [], [...how, ...found.caveats]);
  });
}
