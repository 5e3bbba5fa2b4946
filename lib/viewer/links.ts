import { isReadAs } from '../analyze/check/excerpt.js';
import { taskLabel } from '../analyze/check/findings.js';
import { fingerprint } from '../analyze/check/lineage.js';
import { toJson } from '../json.js';
import { sameShape } from '../native/comparison.js';
import type { DumpTensor, TaskBegin, TaskEnd } from '../read/dump.js';
import type { Surroundings, TaskOrTensor } from './ledger.js';
import type { Detail, Link, Row } from './protocol.js';

const MOST_LINKS = 64;
const SCALAR_CHARACTERS = 2000;

type Links = Pick<Detail, 'task' | 'inputs' | 'outputs' | 'consumers'>;

const isTensor = (event: TaskOrTensor): event is DumpTensor => event.kind === 'tensor';
const labelOf = (begin: TaskBegin): string => taskLabel({ ...begin.details, name: begin.name });

/** A task records its own copy of an input, under its own key, so only the statistics tell which tensor that was. */
function looksLike(a: DumpTensor, b: DumpTensor): boolean {
  if (a.size !== b.size || a.maxAbs !== b.maxAbs || a.dtype !== b.dtype) return false;
  // The last digits of these two depend on where the collector cut the values into pieces.
  const isNear = (key: 'mean' | 'std') => Math.abs((a.stats[key] ?? 0) - (b.stats[key] ?? 0)) <= 1e-7 * a.maxAbs;
  return sameShape(a.shape, b.shape) && fingerprint(a) === fingerprint(b) && isNear('mean') && isNear('std');
}

/** The task of the tensor at a place, that task's tensors, and the tasks that read the tensor. */
export function linksOf(at: number, around: Surroundings, rowOf: (tensor: DumpTensor, at: number) => Row): Links {
  const { from, tensors, events } = around;
  const tensor = tensors[at - from];
  if (!tensor) return { task: null, inputs: [], outputs: [], consumers: [] };
  const row = (found: DumpTensor) => rowOf(found, from + tensors.indexOf(found));
  const link = (label: string, found: DumpTensor | undefined): Link => ({ label, row: found ? row(found) : null });
  const before = (event: TaskOrTensor) => events.slice(0, events.indexOf(event));
  const ofTask = (id: number, role: DumpTensor['role']) =>
    events.filter((it): it is DumpTensor => isTensor(it) && it.taskId === id && it.role === role).slice(0, MOST_LINKS);

  const consumers = readersOf(tensor, events).map((task) =>
    link(labelOf(task), ofTask(task.id, 'output')[0] ?? ofTask(task.id, 'input')[0]),
  );
  const begin = events.find((event): event is TaskBegin => event.kind === 'begin' && event.id === tensor.taskId);
  if (!begin) return { task: null, inputs: [], outputs: [], consumers };

  const earlier = before(begin);
  const { op, reads = [], scalars = {} } = begin.details;
  const named = reads.slice(0, MOST_LINKS).map((name) => {
    const read = earlier.findLast((event): event is DumpTensor => event.kind !== 'end' && isReadAs(name, begin, event));
    return link(name, read);
  });
  const copied = ofTask(begin.id, 'input').map((input): Link => {
    const source = earlier.findLast(
      (it): it is DumpTensor => isTensor(it) && it.role !== 'input' && looksLike(it, input),
    );
    // Adapters name an input after its operation, as in `dense/MatMul:a`, and only the end is news here.
    const key = op && input.name.split(`${op}:`)[1];
    return { ...link(key || input.name, input), source: source && row(source) };
  });
  const end = events.find((event): event is TaskEnd => event.kind === 'end' && event.id === begin.id);
  const settings = Object.entries(scalars).map(([key, value]) => `${key}=${toJson(value)}`);
  return {
    task: {
      label: labelOf(begin),
      scalars: settings.join('  ').slice(0, SCALAR_CHARACTERS),
      ending: end && end.error !== null ? `failed: ${end.error}` : null,
    },
    inputs: [...named, ...copied],
    outputs: ofTask(begin.id, 'output').map((output) => link(output.name, output)),
    consumers,
  };
}

/** The later tasks that name the tensor or record a copy of it, until another tensor has taken its name or its looks. */
function readersOf(tensor: DumpTensor, events: readonly TaskOrTensor[]): TaskBegin[] {
  const readers = new Set<TaskBegin>();
  const begun = new Map<number, TaskBegin>();
  const { name } = tensor;
  let [ownsName, ownsLooks] = [true, tensor.role !== 'input'];
  for (const event of events.slice(events.indexOf(tensor) + 1)) {
    if (readers.size === MOST_LINKS || !(ownsName || ownsLooks)) break;
    if (event.kind === 'begin') {
      begun.set(event.id, event);
      if (ownsName && isReadAs(name, event, tensor) && event.details.reads?.includes(name)) readers.add(event);
    } else if (event.kind === 'tensor') {
      if (event.step === tensor.step && event.name === name && event.model === tensor.model) ownsName = false;
      if (!ownsLooks || !looksLike(event, tensor)) continue;
      const task = begun.get(event.taskId);
      if (event.role !== 'input') ownsLooks = false;
      else if (task) readers.add(task);
    }
  }
  return [...readers];
}
