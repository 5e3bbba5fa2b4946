// Finds what went into a model and what came out of it, in one step.
import { replayedName } from '../../../names.js';
import { EAGER_MODEL } from '../../../native/format.js';
import type { DumpTensor, TaskBegin, TaskEnd } from '../../../read/dump.js';
import { isOnnxRun } from '../../../read/evidence.js';
import type { GraphEvent } from '../../dataflow/blocks.js';
import { looksAlike, type Operand } from '../../dataflow.js';
import type { Scanned } from '../explain.js';
import type { SampledStep } from './steps.js';

/** No more than this many tensors of one step are looked at. */
const LONGEST_STEP = 2 ** 15;
/** An eager step may be all of a program, and a wrong input shows soon. */
const LONGEST_EAGER_STEP = 2 ** 12;
/** A program's own step may hold many runs of an ONNX model. */
const MOST_RUNS_IN_A_STEP = 4;

/** One call of a model. */
export interface ModelCall {
  /** With TensorFlow.js, the weights are among them, as the dump cannot tell those apart. */
  readonly inputs: readonly DumpTensor[];
  /** Those of `inputs` that are taken to be data. */
  readonly feeds: readonly DumpTensor[];
  /** What the program got. Empty where the dump does not show which those are. */
  readonly outputs: readonly DumpTensor[];
  /** Everything that its tasks put out, in order. */
  readonly computed: readonly DumpTensor[];
  /** The op of the task that put a tensor out, or that task's name. */
  opOf(tensor: DumpTensor): string;
  /** That task's other arguments. */
  scalarsOf(tensor: DumpTensor): Readonly<Record<string, unknown>>;
  /** That task's operands in their order, each with the tensor that `parentsOf` gives for it. */
  operandsOf(tensor: DumpTensor): Operand[];
  /** The tensors that went into one, within the call. An operand that is a copy is replaced by what it is a copy of. */
  parentsOf(tensor: DumpTensor): DumpTensor[];
}

function eventsOf({ stream, step, first, last }: SampledStep, { graph }: Scanned): GraphEvent[] {
  const start = graph.tensorAt(stream, first);
  const begin = start && graph.operationOf(start)?.begin;
  if (!start) return [];
  const events: GraphEvent[] = begin ? [begin] : [];
  const end = Math.min(last, first + (start.model === EAGER_MODEL ? LONGEST_EAGER_STEP : LONGEST_STEP));
  for (const event of graph.eventsFrom(stream, first, 1, Infinity)) {
    if (event.kind === 'tensor' && event.sequence > end) break;
    if (event.kind === 'end' || (event.step === step && event.model === start.model)) events.push(event);
  }
  return events;
}

export function callsIn(range: SampledStep, scanned: Scanned): ModelCall[] {
  const { graph } = scanned;
  const events = eventsOf(range, scanned);
  const tasks = new Map(events.filter((event) => event.kind === 'begin').map((task) => [task.id, task]));
  const tensors = events.filter((event) => event.kind === 'tensor');
  const originalOf = (tensor: DumpTensor): DumpTensor => {
    const source = tensor.role === 'input' && !isRun(tasks.get(tensor.taskId)) && graph.sourceOf(tensor, 1)?.tensor;
    return source && source.sequence >= range.first ? originalOf(source) : tensor;
  };
  const links: Omit<ModelCall, keyof CallTensors> = {
    opOf({ taskId }) {
      const { name = '', details: { op = name } = {} } = tasks.get(taskId) ?? {};
      // jax-js compiles some of its own functions, such as `tanh`.
      return op === 'jit' ? name : op;
    },
    scalarsOf: ({ taskId }) => tasks.get(taskId)?.details.scalars ?? {},
    operandsOf(tensor) {
      const { operands = [] } = graph.originOf(tensor, 1).operation ?? {};
      return operands.map((operand) => ({ ...operand, tensor: operand.tensor && originalOf(operand.tensor) }));
    },
    parentsOf(tensor) {
      if (tensor.role !== 'output') return [];
      if (!isRun(tasks.get(tensor.taskId))) return graph.parentsOf(tensor, 1).map(originalOf);
      // An output that the replay did not reproduce belongs to the whole run. The replay's value leads to the nodes.
      const name = replayedName(tensor.name);
      const replayed = tensors.findLast((it) => it.sequence < tensor.sequence && it.name === name);
      return replayed ? [replayed] : [];
    },
  };
  const found = [...tasks.values()].some(isRun)
    ? onnxRuns(events, tasks)
    : otherCall(range, events, tasks, scanned, originalOf);
  return found.map((call) => ({ ...call, ...links }));
}

const isRun = (task: TaskBegin | undefined): boolean => task !== undefined && isOnnxRun(task);

type CallTensors = Pick<ModelCall, 'inputs' | 'feeds' | 'outputs' | 'computed'>;

/** A run's nodes are recorded together, just before its end. */
function onnxRuns(events: readonly GraphEvent[], tasks: ReadonlyMap<number, TaskBegin>): CallTensors[] {
  const runs: CallTensors[] = [];
  const inputs: DumpTensor[] = [];
  let computed: DumpTensor[] = [];
  for (const event of events) {
    if (event.kind === 'tensor' && event.role !== 'value') (event.role === 'input' ? inputs : computed).push(event);
    if (event.kind !== 'end' || !isRun(tasks.get(event.id))) continue;
    const feeds = inputs.filter(({ taskId }) => taskId === event.id);
    const outputs = computed.filter(({ replayed }) => !replayed);
    if (event.error === null) runs.push({ inputs: feeds, feeds, outputs, computed });
    if (runs.length === MOST_RUNS_IN_A_STEP) break;
    computed = [];
  }
  return runs;
}

/** Other runtimes do not say what a model's outputs are. They are what no task reads, if the step is whole. */
function otherCall(
  { stream, first, last }: SampledStep,
  events: readonly GraphEvent[],
  tasks: ReadonlyMap<number, TaskBegin>,
  { scan }: Scanned,
  originalOf: (tensor: DumpTensor) => DumpTensor,
): CallTensors[] {
  const { holes, next } = scan.of(stream);
  if ([...holes.values()].some(({ cause }) => cause === 'dropped' || cause === 'damaged')) return [];
  // Zero gradients and states that stay the same are usual in training, so only the forward pass is looked at.
  const backward = events.findIndex((event) => event.kind === 'begin' && event.details.phase === 'backward');
  const tensors = (backward < 0 ? events : events.slice(0, backward)).filter((event) => event.kind === 'tensor');
  const computed = tensors.filter(({ role }) => role === 'output');
  const operands = tensors.filter(({ role }) => role === 'input').map(originalOf);
  const inputs = operands.filter(({ role }) => role !== 'output');
  const model = tensors[0]?.model;
  // Eager operations have no one input, and any batch may be data.
  if (model === EAGER_MODEL)
    return [{ inputs, feeds: inputs.filter(({ shape }) => shape.length > 1), outputs: [], computed }];
  // Each operation that reads the model's input has a copy of its own.
  const feeds = model === null ? inputs : inputs.filter((it) => looksAlike(it, inputs[0]));

  const ends = events.filter((event): event is TaskEnd => event.kind === 'end' && tasks.has(event.id));
  const isCutShort = last - first > LONGEST_STEP || (last + 1 === next && stream.status !== 'complete');
  const endedWell = ends.length === tasks.size && ends.every(({ error }) => error === null);
  if (isCutShort || !endedWell || backward >= 0) return [{ inputs, feeds, outputs: [], computed }];

  const read = new Set([...tasks.values()].flatMap(({ edges }) => edges.map(({ source }) => source)));
  const usedTasks = new Set([...operands, ...computed.filter((it) => read.has(it.sequence))].map(producerOf));
  // A program's own tasks often lack the edges between them, so only the last is taken to give the result.
  const isResult = ({ taskId, model }: DumpTensor) =>
    model === null ? taskId === ends.at(-1)?.id : !usedTasks.has(taskId);
  return [{ inputs, feeds, outputs: computed.filter(isResult), computed }];
}

const producerOf = ({ role, taskId }: DumpTensor): number => (role === 'output' ? taskId : 0);
