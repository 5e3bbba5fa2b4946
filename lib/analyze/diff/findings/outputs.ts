// A reference may hold more than a run does. That is harmless only if what the model put out was compared.
import { EAGER_MODEL } from '../../../native/format.js';
import { isNameFilter } from '../../finding.js';
import type { Catalog } from '../pair/catalog.js';
import { type DiffRow, isPaired, isSelected } from '../pair/table.js';
import type { ModelScope } from '../pair/track.js';

/** Stands for outputs whose names the run does not have. */
const FILTERED_OUT = '(what the filters left out)';

/** The last tensor with a new name, and the other outputs of its task. Later steps repeat the names of the first. */
function lastResults(rows: Iterable<DiffRow>): DiffRow[] {
  const seen = new Set<string>();
  let results: DiffRow[] = [];
  for (const row of rows) {
    const { name, role, taskId, scope } = row;
    const [last] = results;
    if (seen.has(name) || (last && role === 'input')) continue;
    seen.add(name);
    if (last && scope.model === EAGER_MODEL && last.scope.model !== EAGER_MODEL) continue;
    if (last?.role === 'output' && taskId === last.taskId && scope.track === last.scope.track) results.push(row);
    else results = [row];
  }
  return results;
}

function isReadByNode(row: DiffRow, run: Catalog): boolean {
  const tensor = run.tensorInGraph(row);
  for (const { begin } of tensor ? run.graph.readersOf(tensor) : []) if (begin.replayed) return true;
  return false;
}

/**
 * The names of the run's outputs that were never compared. Where a replay tells the program's outputs from inner
 * values, they are those that no later node reads. Otherwise they are the run's last results.
 */
export function uncomparedOutputs(run: Catalog): string[] {
  const [names, scopes] = [new Set<string>(), new Set<ModelScope>()];
  for (const { name, scope } of run.table.where(isPaired)) {
    names.add(name);
    scopes.add(scope);
  }
  const own = () => run.table.where((row) => !row.replayed && isSelected(row));
  const ends = lastResults(own()).filter(({ name, role }) => role === 'input' || !names.has(name));
  const lastOfEachName = new Map<string, DiffRow>();
  for (const row of own())
    if (row.role === 'output' && run.replayedModels.has(row.scope.model) && scopes.has(row.scope))
      lastOfEachName.set(row.name, row);
  const outputs = [...lastOfEachName.values()];
  const unread = outputs.filter((row) => !names.has(row.name) && !isReadByNode(row, run));
  // Under a filter, the last results that were recorded need not be the model's.
  const mayBeFiltered = run.gaps.some(isNameFilter) && !outputs.some(({ name }) => names.has(name));
  return [...new Set([...ends, ...unread].map(({ name }) => name)), ...(mayBeFiltered ? [FILTERED_OUT] : [])];
}
