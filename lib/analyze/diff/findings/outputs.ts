// A reference may hold more than a run does. That is harmless only if what the model put out was compared.
import { EAGER_MODEL } from '../../../native/format.js';
import { isNameFilter } from '../../finding.js';
import type { Catalog } from '../pair/catalog.js';
import type { Entry } from '../pair/track.js';

/** Stands for outputs whose names the run does not have. */
const FILTERED_OUT = '(what the filters left out)';

/** The last tensor with a new name, and the other outputs of its task. Later steps repeat the names of the first. */
function lastResults(entries: readonly Entry[]): Entry[] {
  const seen = new Set<string>();
  let results: Entry[] = [];
  for (const entry of entries) {
    const { name, role, taskId, scope } = entry;
    const [last] = results;
    if (seen.has(name) || (last && role === 'input')) continue;
    seen.add(name);
    if (last && scope.model === EAGER_MODEL && last.scope.model !== EAGER_MODEL) continue;
    if (last?.role === 'output' && taskId === last.taskId && scope.track === last.scope.track) results.push(entry);
    else results = [entry];
  }
  return results;
}

function isReadByNode(entry: Entry, run: Catalog): boolean {
  const tensor = run.tensorInGraph(entry);
  for (const { begin } of tensor ? run.graph.readersOf(tensor) : []) if (begin.replayed) return true;
  return false;
}

/**
 * The names of the run's outputs that were never compared. Where a replay tells the program's outputs from inner
 * values, they are those that no later node reads. Otherwise they are the run's last results.
 */
export function uncomparedOutputs(run: Catalog): string[] {
  const paired = run.selected.filter(({ partner }) => partner);
  const [names, scopes] = [new Set(paired.map(({ name }) => name)), new Set(paired.map(({ scope }) => scope))];
  const own = run.selected.filter(({ replayed }) => !replayed);
  const ends = lastResults(own).filter(({ name, role }) => role === 'input' || !names.has(name));
  const outputs = own.filter(
    ({ role, scope }) => role === 'output' && run.replayedModels.has(scope.model) && scopes.has(scope),
  );
  const lastOfEachName = new Map(outputs.map((entry) => [entry.name, entry])).values();
  const unread = [...lastOfEachName].filter((entry) => !names.has(entry.name) && !isReadByNode(entry, run));
  // Under a filter, the last results that were recorded need not be the model's.
  const mayBeFiltered = run.gaps.some(isNameFilter) && !outputs.some(({ name }) => names.has(name));
  return [...new Set([...ends, ...unread].map(({ name }) => name)), ...(mayBeFiltered ? [FILTERED_OUT] : [])];
}
