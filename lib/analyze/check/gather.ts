import type { Dump, DumpTensor, StreamInfo, TaskBegin } from '../../read/dump.js';
import { addToOperation, type Excerpt, type Operation, startOperation } from './excerpt.js';

/** How many events are remembered before a finding, shared among the streams that have one. */
const REMEMBERED_EVENTS = 2 ** 16;
const FEWEST_REMEMBERED = 2 ** 12;
/** How many are kept after a NaN or Inf that no task made, among which a task may make its own. */
const FOLLOWING_EVENTS = 2 ** 14;
/** After one that a task made, only that task's other outputs matter. */
const FOLLOWING_OUTPUTS = 64;

export interface WantedTask {
  readonly id: number;
  readonly stream: StreamInfo;
}

export interface Surroundings {
  /** The wanted tensor, as the excerpt holds it. */
  readonly tensor: DumpTensor;
  readonly excerpt: Excerpt;
}

export interface Gathered {
  readonly surroundings: Map<DumpTensor, Surroundings>;
  readonly operations: Map<WantedTask, Operation>;
}

/** Collects what is wanted of one stream. */
class StreamWatch {
  readonly tensors: DumpTensor[] = [];
  readonly tasks = new Map<number, WantedTask>();
  #recent: Excerpt[number][] = [];
  readonly #open = new Map<number, Operation>();
  #growing: { excerpt: Excerpt[number][]; room: number }[] = [];

  constructor(
    private readonly gathered: Gathered,
    private readonly remembered: number,
  ) {}

  get done(): boolean {
    return this.tensors.length === 0 && this.tasks.size === 0 && this.#growing.length === 0;
  }

  add(event: DumpTensor | TaskBegin): void {
    if (this.#growing.length > 0) this.#growing = this.#growing.filter((it) => it.excerpt.push(event) < it.room);
    if (this.#recent.push(event) >= 2 * this.remembered) this.#recent = this.#recent.slice(this.remembered);
    if (event.kind === 'begin') this.#begin(event);
    else this.#tensor(event);
  }

  end(id: number): void {
    if (this.#open.delete(id)) this.tasks.delete(id);
  }

  #begin(begin: TaskBegin): void {
    const wanted = this.tasks.size > 0 && this.tasks.get(begin.id);
    if (!wanted) return;
    const operation = startOperation(begin, this.#recent);
    this.#open.set(begin.id, operation);
    this.gathered.operations.set(wanted, operation);
  }

  #tensor(tensor: DumpTensor): void {
    const operation = this.#open.size > 0 && this.#open.get(tensor.taskId);
    if (operation) addToOperation(operation, tensor);
    if (tensor.finite) return;
    for (const wanted of this.tensors.filter((candidate) => isSame(candidate, tensor))) {
      const excerpt = [...this.#recent];
      const room = excerpt.length + (tensor.role === 'output' ? FOLLOWING_OUTPUTS : FOLLOWING_EVENTS);
      this.#growing.push({ excerpt, room });
      this.gathered.surroundings.set(wanted, { tensor, excerpt });
      this.tensors.splice(this.tensors.indexOf(wanted), 1);
    }
  }
}

/** Each pass makes its own objects, and a running dump may have lost its start since the last, so counts are no use. */
function isSame(a: DumpTensor, b: DumpTensor): boolean {
  if (a.step !== b.step || a.taskId !== b.taskId || a.role !== b.role || a.name !== b.name) return false;
  return a.stats.firstNaN === b.stats.firstNaN && a.stats.firstInf === b.stats.firstInf;
}

/** A second pass, which collects what explains some non-finite tensors and some tasks, and stops once it has that. */
export function gather(dump: Dump, tensors: readonly DumpTensor[], tasks: readonly WantedTask[]): Gathered {
  const gathered: Gathered = { surroundings: new Map(), operations: new Map() };
  const ids = new Set([...tensors, ...tasks].flatMap(({ stream }) => stream?.id ?? []));
  const remembered = Math.max(FEWEST_REMEMBERED, Math.floor(REMEMBERED_EVENTS / ids.size));
  const watches = new Map([...ids].map((id) => [id, new StreamWatch(gathered, remembered)]));
  for (const tensor of tensors) watches.get(tensor.stream?.id ?? '')?.tensors.push(tensor);
  for (const task of tasks) watches.get(task.stream.id)?.tasks.set(task.id, task);
  if (watches.size === 0) return gathered;

  let stream: StreamInfo | null = null;
  let watch: StreamWatch | undefined;
  for (const event of dump.events()) {
    if (event.stream !== stream) {
      stream = event.stream;
      watch = watches.get(stream?.id ?? '');
    }
    if (!watch) continue;
    if (event.kind === 'tensor' || event.kind === 'begin') watch.add(event);
    else if (event.kind === 'end') watch.end(event.id);
    if (watch.done && watches.delete(stream?.id ?? '') && watches.size === 0) break;
  }
  return gathered;
}
