import type { Scanned } from '../analyze/check/explain.js';
import type { Scan } from '../analyze/check/scan.js';
import { type CheckOptions, scanBatches } from '../analyze/check.js';
import { Dataflow, type Operation } from '../analyze/dataflow.js';
import type { Dump, DumpTensor } from '../read/dump.js';
import { SeriesIndex } from './series.js';
import { type BatchColumns, columnsOf, TensorIndex } from './tensor-index.js';

export const MOST_LINKS = 64;
const MOST_REMEMBERED = 256;

/** A dump after the one pass over it, so that `check` and all answers see a running dump at the same moment. */
export class IndexedDump implements Scanned {
  readonly scan: Scan;
  readonly graph: Dataflow;
  readonly tensors: TensorIndex;
  readonly series: SeriesIndex;
  /** Finding them takes a search, and the links, the graph and the heatmap all ask. The oldest comes first. */
  readonly #readers = new Map<number, Operation[]>();

  /** B is indexed `after` A. */
  constructor(
    readonly dump: Dump,
    options: CheckOptions,
    after?: IndexedDump,
  ) {
    const reader = dump.reader();
    const batches: BatchColumns[] = [];
    this.scan = scanBatches(reader, options, (batch) => batches.push(columnsOf(batch)));
    this.graph = new Dataflow(reader);
    this.tensors = new TensorIndex(dump, reader, batches, after?.tensors);
    this.series = new SeriesIndex(this.tensors, this.graph);
  }

  /** The operation that has a tensor as its own input. The input of a whole graph has none. */
  operationFedBy(tensor: DumpTensor): Operation | null {
    return tensor.role === 'input' && tensor.task !== tensor.model ? this.graph.operationOf(tensor) : null;
  }

  /** The tensor that stands for a task that reads `read`, and whether only their statistics link the two. */
  linkTo({ operands, outputs, begin }: Operation, read: DumpTensor): { tensor?: DumpTensor; inferred?: boolean } {
    for (const { tensor: copy } of operands) {
      const source = copy?.taskId === begin.id ? this.graph.sourceOf(copy) : null;
      if (copy && source?.tensor.sequence === read.sequence)
        return { tensor: outputs[0] ?? copy, inferred: source.inferred };
    }
    return { tensor: outputs[0] };
  }

  /** The first of the tasks that read a tensor. */
  readersOf(tensor: DumpTensor): readonly Operation[] {
    const at = this.tensors.indexOf(tensor);
    const known = this.#readers.get(at);
    if (known) return known;
    const readers: Operation[] = [];
    for (const reader of this.graph.readersOf(tensor)) if (readers.push(reader) === MOST_LINKS) break;
    if (this.#readers.set(at, readers).size > MOST_REMEMBERED) this.#readers.delete([...this.#readers.keys()][0]);
    return readers;
  }
}
