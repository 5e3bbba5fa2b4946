// A block is a batch with its tensors and tasks ready to be looked up. Only those that an edge leads to are read, so
// the graph of a run of any length fits in memory.
import type { Batch, BatchInfo, DumpTensor, Reader, StreamInfo, TaskBegin, TaskEnd } from '../../read/dump.js';
import { lastAtMost } from '../../sorted.js';
import { groupBy } from '../group.js';

/** How many blocks a search covers where no recorded edge leads. Each has some 1,000 tensors. */
export const REACH = 24;
const MOST_HELD = 2 * REACH + 8;

export type GraphEvent = DumpTensor | TaskBegin | TaskEnd;

/** What one block has of a task. */
export interface TaskPart {
  begin?: TaskBegin;
  end?: TaskEnd;
  /** The sequence numbers of the tensors that come next after its start, and after its end. */
  beginsAt?: number;
  endsAt?: number;
  /** Whether another task began before its end. */
  encloses?: boolean;
  readonly inputs: DumpTensor[];
  readonly outputs: DumpTensor[];
}

/** A cheap hash, which tells most tensors apart. */
function looksOf(tensor: DumpTensor, isCopy: boolean): number {
  const { nan = 0, negInf = 0, firstInf = 0 } = tensor.finite ? {} : tensor.stats;
  const hash =
    Math.log1p(tensor.maxAbs) + tensor.size * Math.PI + nan * Math.E + negInf * Math.SQRT2 + (firstInf ?? 0) * Math.LN2;
  return isCopy ? -1 - hash : hash;
}

export class Block {
  readonly events: GraphEvent[] = [];
  readonly tensors: DumpTensor[] = [];
  readonly tasks = new Map<number, TaskPart>();
  /** The ids of the first and the last task that begin in it. Ids rise. */
  readonly firstId: number = Infinity;
  readonly lastId: number = 0;
  #byName: Map<string, DumpTensor[]> | undefined;
  #byLooks: Map<number, DumpTensor[]> | undefined;

  constructor(batch: Batch) {
    let next = batch.firstSequence;
    for (const { event } of batch.entries()) {
      if (event.kind === 'tensor') {
        this.tensors.push(event);
        next = event.sequence + 1;
        if (event.role !== 'value')
          this.#partOf(event.taskId)[event.role === 'input' ? 'inputs' : 'outputs'].push(event);
      } else if (event.kind === 'begin') {
        Object.assign(this.#partOf(event.id), { begin: event, beginsAt: next });
        this.firstId = Math.min(this.firstId, event.id);
        this.lastId = event.id;
      } else if (event.kind === 'end') {
        Object.assign(this.#partOf(event.id), { end: event, endsAt: next, encloses: this.lastId > event.id });
      } else continue;
      this.events.push(event);
    }
  }

  tensorAt(sequence: number): DumpTensor | undefined {
    const found = this.tensors[lastAtMost(this.tensors.length, (at) => this.tensors[at].sequence, sequence)];
    return found?.sequence === sequence ? found : undefined;
  }

  named(name: string): readonly DumpTensor[] {
    this.#byName ??= groupBy(this.tensors, (tensor) => tensor.name);
    return this.#byName.get(name) ?? [];
  }

  /** Those that may have the same values as a tensor: among the tasks' copies of their inputs, or among all others. */
  like(tensor: DumpTensor, copies: boolean): readonly DumpTensor[] {
    this.#byLooks ??= groupBy(this.tensors, (it) => looksOf(it, it.role === 'input'));
    return this.#byLooks.get(looksOf(tensor, copies)) ?? [];
  }

  #partOf(id: number): TaskPart {
    const part = this.tasks.get(id) ?? { inputs: [], outputs: [] };
    this.tasks.set(id, part);
    return part;
  }
}

/** The blocks of all streams of a run, of which those that were read last are held. */
export class Blocks {
  /** The oldest first. */
  readonly #held = new Map<BatchInfo, Block>();

  constructor(private readonly reader: Reader) {}

  count(stream: StreamInfo): number {
    return this.reader.index(stream).length;
  }

  at(stream: StreamInfo, position: number): Block {
    const batch = this.reader.index(stream)[position];
    const block = this.#held.get(batch) ?? new Block(batch.reload());
    if (this.#held.set(batch, block).size > MOST_HELD) this.#held.delete(this.#held.keys().next().value as BatchInfo);
    return block;
  }

  /** The block that has the tensor with this sequence number, or would. */
  positionOf(stream: StreamInfo, sequence: number): number {
    const index = this.reader.index(stream);
    const position = lastAtMost(index.length, (at) => index[at].firstSequence, sequence);
    return Math.max(0, position);
  }

  /** From the block of a tensor on, backwards or forwards. A file of tensors has no stream, and no blocks. */
  *around(stream: StreamInfo | null, sequence: number, direction: 1 | -1, reach = REACH): Generator<Block> {
    if (!stream) return;
    const [first, count] = [this.positionOf(stream, sequence), this.count(stream)];
    for (let at = first; at >= 0 && at < count && Math.abs(at - first) <= reach; at += direction)
      yield this.at(stream, at);
  }
}
