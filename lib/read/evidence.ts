// An output's name means what the program got. What a replay made of it is evidence, and has a name of its own.
import { programName, replayedName } from '../replayed.js';
import type { Dump, DumpEvent, DumpTensor, StreamInfo, TensorFilter } from './dump.js';
import { filterTensors } from './filter.js';

/** Whether it is a replay's second value of a name. Such a tensor explains a result, and is never part of one. */
export const isEvidence = (tensor: DumpTensor): boolean => tensor.replayed && programName(tensor.name) !== tensor.name;

/** Format 1 has this note once for each output that a replay ever failed to reproduce. */
const DISAGREEMENT_NOTE = /: the program's output .* disagrees with the one recorded node by node/s;

const RUN_OP = 'InferenceSession.run';

function hasNote(dump: Dump): boolean {
  if (!dump.skim || dump.streams.every(({ format }) => format > 1)) return false;
  for (const event of dump.skim().events)
    if (event.kind === 'note' && DISAGREEMENT_NOTE.test(event.message)) return true;
  return false;
}

/** By stream, the sequence numbers of the nodes' outputs that the whole run's task gave again. */
function supersededIn(dump: Dump): Map<StreamInfo, Set<number>> {
  const superseded = new Map(dump.streams.map((stream) => [stream, new Set<number>()]));
  /** The nodes' outputs in each step that is open, and the steps by the id of their task. */
  const outputs = new Map<string, Map<string, number>>();
  const steps = new Map<string, string>();
  for (const event of dump.events()) {
    if (event.kind === 'end') {
      const task = `${event.stream.id} ${event.id}`;
      if (outputs.delete(steps.get(task) ?? '')) steps.delete(task);
    }
    if ((event.kind !== 'tensor' && event.kind !== 'begin') || !event.stream || event.stream.format > 1) continue;
    const step = `${event.stream.id} ${event.step} ${event.model}`;
    if (event.kind === 'begin') {
      if (event.name === event.model && event.details.op === RUN_OP) steps.set(`${event.stream.id} ${event.id}`, step);
    } else if (event.role === 'output') {
      // By its name, as the start of the run's task may have been evicted.
      const earlier = event.task === event.model ? outputs.get(step)?.get(event.name) : undefined;
      if (earlier !== undefined) superseded.get(event.stream)?.add(earlier);
      else if (event.model !== null)
        outputs.set(step, (outputs.get(step) ?? new Map()).set(event.name, event.sequence));
    }
  }
  return superseded;
}

/** The object with some properties replaced. Its class has private fields, so it cannot be copied or inherited from. */
function overriding<Target extends object>(target: Target, changes: Partial<Target>): Target {
  return new Proxy(target, {
    get(_, key) {
      const value = Reflect.get(Object.hasOwn(changes, key) ? changes : target, key);
      return typeof value === 'function' ? value.bind(target) : value;
    },
  });
}

/**
 * Format 1 holds an output that the replay did not reproduce twice under one name, the program's last. This gives such
 * a dump the names and events of today's format, and returns any other as it is.
 */
export function withEvidenceApart(dump: Dump): Dump {
  if (!hasNote(dump)) return dump;
  const superseded = supersededIn(dump);
  function* events(): Generator<DumpEvent> {
    for (const event of dump.events()) {
      if (event.kind !== 'tensor' || !event.stream || !superseded.get(event.stream)?.has(event.sequence)) {
        yield event;
        continue;
      }
      const { name, step, model, stream } = event;
      yield { kind: 'disagreement', outputs: [name], count: 1, cause: 'unknown', step: step ?? 0, model, stream };
      yield overriding(event, { name: replayedName(name), replayed: true });
    }
  }
  const tensors = (filter?: TensorFilter) => filterTensors(events(), filter);
  return overriding(dump, { events, tensors });
}
