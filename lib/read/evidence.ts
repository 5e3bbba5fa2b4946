// An output's name means what the program got. What a replay made of it is evidence, and has a name of its own.

import { programName, replayedName } from '../names.js';
import { ONNX_RUN } from '../native/nan-use.js';
import type { Dump, DumpEvent, DumpTensor, TaskBegin, TensorFilter } from './dump.js';
import { filterTensors } from './filter.js';

/** Whether it is a replay's second value of a name. Such a tensor explains a result, and is never part of one. */
export const isEvidence = (tensor: DumpTensor): boolean => tensor.replayed && programName(tensor.name) !== tensor.name;

/** Whether it is the task that stands for one whole run of an ONNX model, and not for a node of its replay. */
export const isOnnxRun = (task: TaskBegin): boolean =>
  !task.replayed && task.name === task.model && task.details.op === ONNX_RUN;

/** Format 1 has this note once for each output that a replay ever failed to reproduce. */
const DISAGREEMENT_NOTE = /: the program's output .* disagrees with the one recorded node by node/s;

/** How the name of an ONNX model ends. */
const SIGNATURE = /@[0-9a-f]{4}/;

function mayHoldOutputsTwice(dump: Dump): boolean {
  if (dump.kind === 'file') return true;
  if (dump.streams.every(({ format }) => format > 1)) return false;
  for (const { highlights } of dump.reader().batches())
    if (highlights.some(({ event }) => event.kind === 'note' && DISAGREEMENT_NOTE.test(event.message))) return true;
  return false;
}

/** The positions of the nodes' outputs that the whole run's task gave again. */
function supersededIn(dump: Dump): Set<number> {
  const superseded = new Set<number>();
  /** The nodes' outputs in each step that is open, and the steps by the id of their task. */
  const outputs = new Map<string, Map<string, number>>();
  const steps = new Map<string, string>();
  let position = -1;
  for (const event of dump.events()) {
    if (event.kind === 'begin' && isOnnxRun(event)) {
      steps.set(`${event.stream.id} ${event.id}`, `${event.stream.id} ${event.step} ${event.model}`);
    } else if (event.kind === 'end') {
      const task = `${event.stream.id} ${event.id}`;
      outputs.delete(steps.get(task) ?? '');
      steps.delete(task);
    } else if (event.kind === 'tensor') {
      position++;
      const { stream, rank, origin, step, model, task, name, role, replayed } = event;
      // A file has no format number. One without steps is no export, and one that marks what is replayed is a new one.
      if (!stream && (step === null || replayed)) break;
      if (role !== 'output' || !SIGNATURE.test(model ?? '') || (stream && stream.format > 1)) continue;
      const key = `${stream?.id ?? [rank, origin]} ${step} ${model}`;
      // By its name, as the start of the run's task may have been evicted.
      if (task !== model) outputs.set(key, (outputs.get(key) ?? new Map()).set(name, position));
      else if (outputs.get(key)?.has(name)) superseded.add(outputs.get(key)?.get(name) as number);
    }
  }
  return superseded;
}

/** The object with some properties replaced. Its class has private fields, so it cannot be copied or inherited from. */
export function overriding<Target extends object>(target: Target, changes: Partial<Target>): Target {
  return new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(Object.hasOwn(changes, key) ? changes : target, key);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}

/**
 * Format 1 holds an output that the replay did not reproduce twice under one name, the program's last, and so do the
 * exports and snapshots of its time. This gives such a dump the names and events of today's format, and returns any
 * other as it is.
 */
export function withEvidenceApart(dump: Dump): Dump {
  const superseded = mayHoldOutputsTwice(dump) ? supersededIn(dump) : undefined;
  if (!superseded?.size) return dump;
  function* events(): Generator<DumpEvent> {
    let position = 0;
    for (const event of dump.events()) {
      if (event.kind !== 'tensor' || !superseded?.has(position++)) {
        yield event;
        continue;
      }
      const { name, step, model, stream } = event;
      if (stream)
        yield { kind: 'disagreement', outputs: [name], count: 1, cause: 'unknown', step: step ?? 0, model, stream };
      yield overriding(event, { name: replayedName(name), replayed: true });
    }
  }
  const tensors = (filter?: TensorFilter) => filterTensors(events(), filter);
  return overriding(dump, { events, tensors });
}
