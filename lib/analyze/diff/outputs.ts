// A reference may hold more than a run does. That is harmless only if what the model put out was compared.
import type { DumpTensor } from '../../read/dump.js';
import type { Catalog } from './catalog.js';

/** The model of the operations that run between one model's step and the next. */
const EAGER = 'eager';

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
    if (!isNew || (tensor.model === EAGER && last && last.model !== EAGER)) return;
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
  let position = 0;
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
  }
  const ends = last.tensors.filter(({ name, role }) => role === 'input' || !isCompared[run.vocabulary.idOf(name)]);
  return [...new Set([...ends.map(({ name }) => name), ...unread])];
}
