// Finds a recorded `InferenceSession.run` in a dump, and reads what it was given.
import type { CheckReport } from '../analyze/check/report.js';
import { holdsNaN, type Process } from '../analyze/describe.js';
import { groupBy } from '../analyze/group.js';
import { TensorDumpError } from '../errors.js';
import { ONNX_RUN } from '../native/nan-use.js';
import type { Value } from '../onnx/elements.js';
import type { Dump, DumpTensor, TaskBegin } from '../read/dump.js';
import { isOnnxRun } from '../read/evidence.js';
import type { SessionIdentity } from '../replayed.js';

/** What is left out matches any step. */
export interface StepChoice {
  readonly step?: number | null;
  /** The model's name in the dump, such as `encoder@3f2a`. */
  readonly model?: string | null;
  readonly label?: string | null;
  readonly rank?: number;
  readonly process?: Process | null;
}

export interface RecordedStep {
  /** The task of the whole run, with its `step`, `model` and `stream`. */
  readonly task: TaskBegin;
  /** Undefined if the dump does not know the model. */
  readonly session: SessionIdentity | undefined;
  readonly inputs: DumpTensor[];
  /** `unfinished` is a crash or a hang. */
  ending: 'ended' | 'failed' | 'unfinished';
  hasNaN: boolean;
}

export const RECORD_AGAIN = 'Record it with "tensordump run --dump-tensor -- COMMAND", or at level watch';

/** The step of the first finding that has one. */
export function stepOfFinding(report: CheckReport): StepChoice | undefined {
  for (const { topic, severity, item = 0 } of report.findings) {
    const places: Partial<Record<string, StepChoice>> = {
      nan: report.nanOrigin?.tensor,
      failed: report.failed.first[0],
      ending: report.unfinished.at(-1),
      disagreement: report.disagreements[item]?.cause === 'random' ? undefined : report.disagreements[item],
      suspect: report.suspects[item]?.tensor,
      inf: report.infs.first[item]?.tensor,
    };
    const place = severity === 'fine' ? undefined : places[topic];
    if (place) return place;
  }
  return undefined;
}

function isChosen({ step, model, label, stream }: TaskBegin, choice: StepChoice): boolean {
  const { host, pid, thread } = choice.process ?? stream;
  const isOfProcess = host === stream.host && pid === stream.pid && thread === stream.thread;
  return (
    isOfProcess &&
    (choice.step ?? step) === step &&
    (choice.model ?? model) === model &&
    (choice.label ?? label) === label &&
    (choice.rank ?? stream.rank) === stream.rank
  );
}

/** The chosen runs of ONNX Runtime, in the order in which they began. */
export function recordedSteps(dump: Dump, choice: StepChoice = {}): RecordedStep[] {
  const steps: RecordedStep[] = [];
  const open = new Map<string, RecordedStep>();
  for (const event of dump.events()) {
    if (event.kind === 'begin' && isChosen(event, choice) && isOnnxRun(event)) {
      const { session } = event.details;
      const step: RecordedStep = { task: event, session, inputs: [], ending: 'unfinished', hasNaN: false };
      open.set(`${event.stream.id} ${event.id}`, step);
      steps.push(step);
    } else if (event.kind === 'end' && open.size > 0) {
      const key = `${event.stream.id} ${event.id}`;
      const step = open.get(key);
      if (step) step.ending = event.error === null ? 'ended' : 'failed';
      open.delete(key);
    } else if (event.kind === 'tensor' && open.size > 0) {
      if (event.role === 'input') open.get(`${event.stream?.id} ${event.taskId}`)?.inputs.push(event);
      if (!holdsNaN(event)) continue;
      // Runs that share a step are replayed one at a time, the oldest first.
      const owner = [...open.values()].find(
        ({ task }) => task.stream.id === event.stream?.id && task.model === event.model && task.step === event.step,
      );
      if (owner) owner.hasNaN = true;
    }
  }
  return steps;
}

export const wentWrong = ({ ending, hasNaN }: RecordedStep): boolean => hasNaN || ending !== 'ended';

const LISTED = 8;

/** Level watch and sampling leave gaps, and a range would claim the steps in them. */
function stepsInWords(steps: readonly number[]): string {
  const [first, last] = [steps[0], steps[steps.length - 1]];
  if (steps.length === 1) return `step ${first}`;
  if (last - first === steps.length - 1) return `steps ${first} to ${last}`;
  return `steps ${steps.slice(0, LISTED).join(', ')}${steps.length > LISTED ? ' and more' : ''}`;
}

function noSuchStep(dump: Dump, { step, model, label }: StepChoice): TensorDumpError {
  const all = recordedSteps(dump);
  if (all.length === 0) {
    const problem = `${dump.path} holds no step of ONNX Runtime, and only those can be run again`;
    return new TensorDumpError('NOT_FOUND', `${problem}. ${RECORD_AGAIN}, from a program that calls ${ONNX_RUN}.`);
  }
  const held = [...groupBy(all, ({ task }) => task.model)]
    .slice(0, LISTED)
    .map(([name, steps]) => `${name} at ${stepsInWords([...new Set(steps.map(({ task }) => task.step))])}`);
  const wanted = [
    typeof step === 'number' ? `step ${step}` : 'step',
    model && `of ${model}`,
    label && `with the label ${JSON.stringify(label)}`,
  ]
    .filter(Boolean)
    .join(' ');
  return new TensorDumpError(
    'NOT_FOUND',
    `${dump.path} has no ${wanted} that ONNX Runtime ran. It has ${held.join(', ')}.`,
  );
}

/**
 * The chosen step. Several runs may have one number. Of those that `suits` holds of, or else of all, it is the first
 * that went wrong, or else the first. `others` are the names of the other models that ran in a step of that number.
 */
export function findStep(
  dump: Dump,
  choice: StepChoice,
  suits = (step: RecordedStep) => Boolean(step.session?.path),
): RecordedStep & { others: string[] } {
  const steps = recordedSteps(dump, choice);
  if (steps.length === 0) throw noSuchStep(dump, choice);
  // A label may span many steps, as a generation does.
  const { step: number } = ((choice.label && steps.find(wentWrong)) || steps[0]).task;
  const alike = steps.filter(({ task }) => task.step === number);
  const suited = alike.length > 1 && alike.some(suits) ? alike.filter(suits) : alike;
  const found = suited.find(wentWrong) ?? suited[0];
  const names = new Set(alike.map(({ task }) => task.name));
  return { ...found, others: [...names].filter((name) => name !== found.task.name) };
}

/** A stored tensor as a session takes it. */
export const storedValue = (tensor: DumpTensor): Value => ({
  type: tensor.dtype,
  dims: tensor.shape,
  data: tensor.read(),
  location: 'cpu',
});

/** The feeds of a step, by name. */
export function feedsOf({ task, inputs }: RecordedStep): Map<string, Value> {
  const unstored = inputs.find(({ stored }) => !stored);
  if (!unstored) return new Map(inputs.map((input) => [input.name, storedValue(input)]));
  const problem = `the dump has the statistics of the input ${unstored.name} at step ${task.step}, but not its values`;
  throw new TensorDumpError('NOT_STORED', `${problem}. ${RECORD_AGAIN}, or add --mark with the names of the inputs.`);
}
