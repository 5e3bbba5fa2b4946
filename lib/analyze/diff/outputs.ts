// A reference may hold more than a run does. That is harmless only if what the model put out was compared.
import { EAGER_MODEL } from '../../native/format.js';
import type { DumpTensor } from '../../read/dump.js';
import { isNameFilter } from '../finding.js';
import type { Catalog } from './catalog.js';

/** Stands for outputs whose names the run does not have. */
const FILTERED_OUT = '(what the filters left out)';

/** The last tensor with a new name, and the other outputs of its task. Later steps repeat the names of the first. */
class LastResults {
  tensors: DumpTensor[] = [];
  readonly #seen: Uint8Array;

  constructor(names: number) {
    this.#seen = new Uint8Array(names);
  }

  add(tensor: DumpTensor, name: number): void {
    if (tensor.role === 'input' && this.tensors.length > 0) return;
    const [last] = this.tensors;
    const isNew = this.#seen[name] === 0;
    this.#seen[name] = 1;
    if (!isNew || (tensor.model === EAGER_MODEL && last && last.model !== EAGER_MODEL)) return;
    const isSibling = last?.role === 'output' && tensor.taskId === last.taskId && tensor.stream === last.stream;
    if (isSibling) this.tensors.push(tensor);
    else this.tensors = [tensor];
  }
}

/**
 * The names of the run's outputs that were never compared. Where a replay tells the program's outputs from inner
 * values, they are those that no later node reads. Otherwise they are the run's last results.
 */
export function uncomparedOutputs(run: Catalog, partners: Int32Array): string[] {
  const isCompared = new Uint8Array(run.vocabulary.size);
  const comparedScopes = new Set<number>();
  for (const position of run.positions()) {
    if (partners[position] < 0) continue;
    isCompared[run.nameAt(position)] = 1;
    comparedScopes.add(run.scopeAt(position));
  }

  const last = new LastResults(run.vocabulary.size);
  const replayedModels = new Set<string | null>();
  const unread = new Set<string>();
  let [position, hasComparedOutput] = [0, false];
  for (const event of run.events()) {
    if (event.kind === 'begin' && event.replayed) {
      replayedModels.add(event.model);
      if (unread.size > 0) for (const name of event.details.reads ?? []) unread.delete(name);
    }
    if (event.kind !== 'tensor') continue;
    const at = position++;
    if (at >= run.count || !run.isSelected(at) || event.replayed) continue;
    last.add(event, run.nameAt(at));
    const isOutput = event.role === 'output' && replayedModels.has(event.model) && comparedScopes.has(run.scopeAt(at));
    if (isOutput && !isCompared[run.nameAt(at)]) unread.add(event.name);
    else hasComparedOutput ||= isOutput;
  }
  const ends = last.tensors.filter(({ name, role }) => role === 'input' || !isCompared[run.vocabulary.idOf(name)]);
  // Under a filter, the last results that were recorded need not be the model's.
  const isFiltered = run.gaps.some(isNameFilter);
  return [
    ...new Set([
      ...ends.map(({ name }) => name),
      ...unread,
      ...(isFiltered && !hasComparedOutput ? [FILTERED_OUT] : []),
    ]),
  ];
}
