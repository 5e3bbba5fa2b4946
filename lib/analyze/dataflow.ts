// Which tensor fed which task. `check`, `diff` and the viewer all ask here. The edges are those that were recorded. Only
// where there are none, as in format 1, are they inferred: by name for `reads`, and by statistics for inputs.
import type { Constant, DumpTensor, Edge, Reader, StreamInfo, TaskBegin, TaskEnd } from '../read/dump.js';
import { Blocks, type GraphEvent, REACH, type TaskPart } from './dataflow/blocks.js';

/** One argument of a task. */
export interface Operand {
  readonly name: string;
  /** The task's own copy of it, or else the tensor that it read. Null if neither is in the dump. */
  readonly tensor: DumpTensor | null;
  /** Its dtype and shape, if the task says that it is a weight. */
  readonly constant: Constant | null;
  /** With no `tensor`: true if the task had one that was left out or is gone, and false if none was ever recorded. */
  readonly missing: boolean;
}

export interface Operation {
  readonly begin: TaskBegin;
  /** The sequence number of the tensor that comes next after its start. */
  readonly beginsAt: number;
  /** Null if it never ended, or its end is not in the dump. */
  readonly end: TaskEnd | null;
  /** In the order of its arguments. */
  readonly operands: readonly Operand[];
  readonly outputs: readonly DumpTensor[];
}

/** The earlier tensor that another is a copy of. */
export interface Source {
  readonly tensor: DumpTensor;
  /** Only its statistics say so. */
  readonly inferred: boolean;
}

/** A task, put together from the blocks that it lies in. */
type WholeTask = TaskPart & Required<Pick<TaskPart, 'begin' | 'beginsAt'>>;

const isCopyEdge = ({ kind }: Edge): boolean => kind === 'copied' || kind === 'outside';

const EXACT = ['nan', 'posInf', 'negInf', 'zeros', 'firstNaN', 'firstInf', 'min', 'max'] as const;

/** Whether two tensors have the same values, as far as their statistics tell. */
export function looksAlike(a: DumpTensor, b: DumpTensor): boolean {
  if (a.size !== b.size || a.maxAbs !== b.maxAbs || a.dtype !== b.dtype) return false;
  const [x, y] = [a.stats, b.stats];
  // The last digits of these two depend on where the collector cut the values into pieces.
  const isNear = (key: 'mean' | 'std') => Math.abs((x[key] ?? 0) - (y[key] ?? 0)) <= 1e-7 * a.maxAbs;
  return EXACT.every((key) => x[key] === y[key]) && isNear('mean') && isNear('std');
}

function edgeOf(input: DumpTensor, { begin, inputs }: WholeTask): Edge | undefined {
  const edges = begin.edges.filter(isCopyEdge);
  return edges.length === inputs.length ? edges[input.sequence - inputs[0].sequence] : undefined;
}

/** The graph of a run. A file of tensors has no edges. */
export class Dataflow {
  readonly #blocks: Blocks;

  constructor(reader: Reader) {
    this.#blocks = new Blocks(reader);
  }

  tensorAt(stream: StreamInfo, sequence: number): DumpTensor | undefined {
    return this.#blocks.at(stream, this.#blocks.positionOf(stream, sequence)).tensorAt(sequence);
  }

  /** The task of an input or an output, if its start is in the dump. */
  operationOf({ stream, taskId, sequence }: DumpTensor): Operation | null {
    return stream && taskId !== 0 ? this.operation(stream, taskId, sequence) : null;
  }

  /** `near` is the sequence number of a tensor that was recorded after the task began, or of the next one. */
  operation(stream: StreamInfo, id: number, near: number): Operation | null {
    const task = this.#task(stream, id, near);
    if (!task) return null;
    const { begin, beginsAt, end = null, outputs } = task;
    return { begin, beginsAt, end, operands: this.#operands(task), outputs };
  }

  /**
   * What an input is a copy of, or the output of an inner task that an outer one hands on. `reach` bounds a search by
   * statistics, in blocks.
   */
  sourceOf(tensor: DumpTensor, reach = REACH): Source | null {
    const { stream, role } = tensor;
    const task = stream && role !== 'value' && this.#task(stream, tensor.taskId, tensor.sequence);
    if (!stream || !task) return null;
    if (role === 'output') {
      const isInner = (it: DumpTensor) => it.role === 'output' && it.taskId > tensor.taskId;
      // A task with an op computes its outputs, and any that began meanwhile are its neighbours. But a `jit` has parts.
      const { op } = task.begin.details;
      return task.encloses && (!op || op === 'jit') ? this.#alike(tensor, reach, 'made', isInner) : null;
    }
    const edge = edgeOf(tensor, task);
    const recorded = edge && edge.source !== null ? this.tensorAt(stream, edge.source) : null;
    // The program may have changed the array in between.
    const isSame = recorded && looksAlike(recorded, tensor);
    if (edge?.kind === 'outside') {
      // No task made it, so its edge leads only to an earlier copy. That matters only when following a NaN or an Inf.
      const twin = task.inputs.find((it) => it.sequence < tensor.sequence && looksAlike(it, tensor));
      const earlier = isSame ? recorded : twin;
      return earlier && !tensor.finite ? { tensor: earlier, inferred: !isSame } : null;
    }
    if (isSame) return { tensor: recorded, inferred: false };
    if (recorded === undefined) return null;
    return this.#alike(tensor, reach, 'made') ?? (tensor.finite ? null : this.#alike(tensor, reach, 'copies'));
  }

  /** Whether this input is a copy of a tensor in a part of the dump that is gone. */
  hasLostSource(input: DumpTensor): boolean {
    const { stream, taskId, sequence } = input;
    const task = stream && this.#task(stream, taskId, sequence);
    const source = (task && edgeOf(input, task)?.source) ?? null;
    return stream !== null && source !== null && !this.tensorAt(stream, source);
  }

  /** The tensor that it is a copy of, or else the task that computed it. */
  originOf(tensor: DumpTensor, reach = REACH): { source?: DumpTensor; operation: Operation | null } {
    const source = this.sourceOf(tensor, reach)?.tensor;
    const isComputed = !source && tensor.role === 'output' && !tensor.partial;
    return { source, operation: isComputed ? this.operationOf(tensor) : null };
  }

  /** The tensors that its values come from: its source if it is a copy, and otherwise its task's operands. */
  parentsOf(tensor: DumpTensor, reach = REACH): DumpTensor[] {
    const { source, operation } = this.originOf(tensor, reach);
    if (source) return [source];
    return (operation?.operands ?? []).flatMap((operand) =>
      operand.tensor && operand.tensor.sequence < tensor.sequence ? operand.tensor : [],
    );
  }

  /** The tasks that read it, of those that begin within some 20,000 tensors. */
  *readersOf(tensor: DumpTensor): Generator<Operation> {
    const { stream, sequence, maxAbs, name } = tensor;
    if (!stream) return;
    const isFed = ({ tensor: given }: Operand, id: number) =>
      (given?.taskId === id && given.role === 'input' ? this.sourceOf(given)?.tensor : given)?.sequence === sequence;
    for (const block of this.#blocks.around(stream, sequence, 1)) {
      for (const [id, { begin, beginsAt = 0, inputs }] of block.tasks) {
        if (!begin || beginsAt <= sequence) continue;
        const mayRead =
          inputs.some((input) => input.maxAbs === maxAbs) ||
          (stream.format === 1 ? begin.details.reads?.includes(name) : begin.edges.some((e) => e.source === sequence));
        const operation = mayRead ? this.operation(stream, id, beginsAt) : null;
        if (operation?.operands.some((operand) => isFed(operand, id))) yield operation;
      }
    }
  }

  /** The tensors and the starts and ends of tasks around a tensor, nearest first. */
  *eventsFrom(stream: StreamInfo | null, sequence: number, direction: 1 | -1, reach = REACH): Generator<GraphEvent> {
    let isPast = false;
    for (const { events } of this.#blocks.around(stream, sequence, direction, reach)) {
      for (const event of direction > 0 ? events : events.toReversed()) {
        isPast ||= event.kind === 'tensor' && (event.sequence - sequence) * direction >= 0;
        if (isPast) yield event;
      }
    }
  }

  #task(stream: StreamInfo, id: number, near: number): WholeTask | undefined {
    const blocks = this.#blocks;
    const last = blocks.positionOf(stream, near);
    let position = last;
    let first = blocks.at(stream, position).tasks.get(id);
    while (!first?.begin) {
      if (position === 0 || blocks.at(stream, position).firstId < id) return undefined;
      first = blocks.at(stream, --position).tasks.get(id);
    }
    const task = first as WholeTask;
    if (task.end) return task;
    let [inputs, outputs, encloses] = [task.inputs, task.outputs, blocks.at(stream, position).lastId > id];
    // Its inputs follow its start, and its outputs come just before its end. What lies far from both is not read.
    const end = Math.min(last + 3, blocks.count(stream));
    for (let later = position + 1; later < end; later = Math.max(later + 1, last - 1)) {
      const block = blocks.at(stream, later);
      const part = block.tasks.get(id);
      [inputs, outputs] = [inputs.concat(part?.inputs ?? []), outputs.concat(part?.outputs ?? [])];
      encloses ||= part?.end ? part.encloses === true : block.lastId > id;
      if (part?.end) return { ...task, inputs, outputs, encloses, end: part.end, endsAt: part.endsAt };
    }
    return { ...task, inputs, outputs, encloses };
  }

  #operands(task: WholeTask): Operand[] {
    const { begin, inputs } = task;
    const { edges, stream } = begin;
    const hasReads = stream.format === 1 || edges[0]?.kind === 'named';
    const { reads = [], constants = {} } = hasReads ? begin.details : {};
    const linked = (source: number | null) => (source === null ? null : (this.tensorAt(stream, source) ?? null));
    const operands = reads.map((name, at): Operand => {
      const found = at < edges.length ? edges[at].source : this.#named(name, task);
      const tensor = found === 'ambiguous' ? null : linked(found);
      const constant = Object.hasOwn(constants, name) ? constants[name] : null;
      return { name, tensor, constant, missing: !tensor && (found !== null || constant?.finite === false) };
    });

    const copies = inputs.map((tensor): Operand => ({ name: tensor.name, tensor, constant: null, missing: false }));
    const given = edges.slice(reads.length);
    const other = (tensor: DumpTensor | null): Operand => {
      const name = tensor?.name ?? `(input ${operands.length + 1})`;
      return { name, tensor, constant: null, missing: !tensor };
    };
    // If copies were dropped or evicted, the edges do not tell which.
    if (given.filter(isCopyEdge).length > copies.length) return [...operands, ...copies, other(null)];
    for (const edge of given)
      operands.push(isCopyEdge(edge) ? (copies.shift() as Operand) : other(linked(edge.source)));
    return operands.concat(copies);
  }

  /** The latest tensor of a name in the task's step and model. */
  #named(name: string, { begin, beginsAt }: WholeTask): number | null | 'ambiguous' {
    const { stream, step, model } = begin;
    const isMeant = (it: DumpTensor) => it.sequence < beginsAt && it.step === step && it.model === model;
    for (const block of this.#blocks.around(stream, beginsAt, -1)) {
      const [latest, earlier] = block.named(name).filter(isMeant).reverse();
      if (!latest) continue;
      // Two runs that are under way at once each have a feed of this name.
      const rival = earlier?.role === 'input' && this.#task(stream, earlier.taskId, beginsAt);
      const own = rival && latest.role === 'input' && this.#task(stream, latest.taskId, beginsAt);
      return own && rival && (rival.endsAt ?? Infinity) > beginsAt ? 'ambiguous' : latest.sequence;
    }
    return null;
  }

  /** The latest earlier tensor with the same statistics. */
  #alike(tensor: DumpTensor, reach: number, among: 'made' | 'copies', isFit = (_: DumpTensor) => true): Source | null {
    for (const block of this.#blocks.around(tensor.stream, tensor.sequence, -1, reach)) {
      const found = block
        .like(tensor, among === 'copies')
        .findLast((it) => it.sequence < tensor.sequence && isFit(it) && looksAlike(it, tensor));
      if (found) return { tensor: found, inferred: true };
    }
    return null;
  }
}
