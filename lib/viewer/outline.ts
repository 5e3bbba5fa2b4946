// The ways into a dump beside its table: by module, by error, by suspect and by step.
import type { CheckReport } from '../analyze/check/report.js';
import type { AllTensors } from './all-tensors.js';
import { moduleTree } from './module-tree.js';
import type { Outline, OutlinePart, Overview } from './protocol.js';
import { locateSource, suspectStatement } from './statements.js';
import { stepList } from './step-list.js';

/** The page needs this for its first paint, and the outline itself only later. */
export function partsOf({ a, compared }: AllTensors, { suspects, steps, watched }: CheckReport): OutlinePart[] {
  const has: Record<OutlinePart, unknown> = {
    sources: compared?.report.errorSources.length,
    layers: (compared?.report.errorByModule.length ?? 0) > 1,
    modules: a.series.hasModules,
    suspects: suspects.length,
    steps: steps && (steps.last > steps.first || watched > 0 || a.tensors.get(0)?.label),
  };
  return (Object.keys(has) as OutlinePart[]).filter((part) => has[part]);
}

export function outlineOf(all: AllTensors, check: CheckReport, { parts, statements }: Overview): Outline {
  const { errorSources = [], errorByModule = [] } = all.compared?.report ?? {};
  const suspects = check.suspects.map((suspect) => suspectStatement(suspect, all));
  // The first few suspects are among the statements too.
  const unlisted = suspects.slice(check.findings.filter(({ topic }) => topic === 'suspect').length);
  const findings = [...statements, ...unlisted].flatMap(({ severity, refs }) => (severity !== 'fine' && refs[0]) || []);
  return {
    modules: parts.includes('modules') ? moduleTree(all, findings) : [],
    sources: errorSources.map((source) => ({ ...source, ref: locateSource(source, all.a) })),
    layers: errorByModule,
    suspects,
    ...(parts.includes('steps') ? stepList(all) : { steps: [], stepCount: 0 }),
  };
}
