import { byWhom } from '../../analyze/finding.js';
import { nearestNames } from '../../analyze/nearest.js';
import { TensorDumpError } from '../../errors.js';
import { plural } from '../../format.js';
import type { Dump, DumpTensor, StreamInfo, TensorFilter } from '../../read/dump.js';
import { describeFilter } from '../options.js';

const SHOWN_HOLDERS = 4;

interface Found {
  readonly tensor: DumpTensor;
  /** How many tensors have the name and pass the filter. */
  readonly count: number;
  /** The other processes and threads that have one of those. */
  readonly others: readonly StreamInfo[];
}

/** The tensor with exactly this name, or the one at `occurrence` among several, which counts from the end if negative. */
export function findTensor(dump: Dump, name: string, filter: TensorFilter, occurrence: number): Found {
  const streams = new Set<StreamInfo>();
  const pick = (wanted: number) => {
    let tensor: DumpTensor | undefined;
    let count = 0;
    for (const candidate of dump.tensors({ ...filter, name })) {
      if (candidate.name !== name) continue;
      if (candidate.stream) streams.add(candidate.stream);
      if (count++ === wanted) tensor = candidate;
    }
    return { tensor, count };
  };
  let { tensor, count } = pick(occurrence);
  if (occurrence < 0 && count >= -occurrence) tensor = pick(count + occurrence).tensor;
  if (tensor) {
    const own = tensor.stream;
    const isOther = ({ host, pid, thread, rank }: StreamInfo) =>
      host !== own?.host || pid !== own.pid || thread !== own.thread || rank !== own.rank;
    return { tensor, count, others: [...streams].filter(isOther) };
  }
  const problem =
    count > 0
      ? `there is no occurrence ${occurrence} of "${name}": it is there ${plural(count, 'time')}, counted from 0`
      : whyMissing(dump, name, filter);
  throw new TensorDumpError('NOT_FOUND', problem);
}

/** ` in process 12, in process 13 and in 2 more` */
export function holdersOf(streams: readonly StreamInfo[], dump: Dump): string {
  const all = [...new Set(streams.map((stream) => byWhom({ rank: stream.rank, process: stream }, dump.streams)))];
  const more = all.length > SHOWN_HOLDERS ? ` and in ${all.length - SHOWN_HOLDERS} more` : '';
  return all.slice(0, SHOWN_HOLDERS).join(',') + more;
}

function whyMissing(dump: Dump, name: string, filter: TensorFilter): string {
  const steps = { first: Infinity, last: -Infinity };
  const streams = new Set<StreamInfo>();
  let exists = false;
  let isTask = false;
  function* names(): Generator<string> {
    for (const tensor of dump.tensors()) {
      isTask ||= tensor.task === name;
      if (tensor.name === name) {
        exists = true;
        if (tensor.stream) streams.add(tensor.stream);
        steps.first = Math.min(steps.first, tensor.step ?? Infinity);
        steps.last = Math.max(steps.last, tensor.step ?? -Infinity);
      }
      if (!exists) yield tensor.name;
    }
  }
  const nearest = nearestNames(name, names());
  if (exists) {
    const span =
      steps.first === steps.last ? `at step ${steps.first}` : `from step ${steps.first} to step ${steps.last}`;
    const whose = (filter.pid ?? filter.thread) === undefined ? '' : `,${holdersOf([...streams], dump)}`;
    const elsewhere =
      steps.first <= steps.last
        ? `It was recorded ${span}${whose.length > 1 ? whose : ''}.`
        : 'A file of tensors has no steps or tasks.';
    return `no tensor "${name}" matches ${describeFilter(filter)}. ${elsewhere}`;
  }
  if (isTask) return `"${name}" is a task, not a tensor. "tensordump ls --task" with that name lists its tensors.`;
  if (nearest.length === 0) return `there is no tensor "${name}", nor any other`;
  return `there is no tensor "${name}". The nearest names are:\n  ${nearest.join('\n  ')}`;
}
