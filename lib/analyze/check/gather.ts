// Reads again, in full, the few places of a dump that a finding points to.
import type { DumpTensor } from '../../read/dump.js';
import type { Skim } from '../../read/skim.js';
import { addToOperation, type Excerpt, type Operation, startOperation } from './excerpt.js';
import type { First, OpenTask } from './scan.js';

/** How many events are kept after a NaN that no task made, among which a task may make its own. */
const FOLLOWING_EVENTS = 2 ** 13;
/** A task's inputs follow its start, and its outputs one another, within this many. */
const OWN_EVENTS = 2 ** 10;
/** What has not come after this many has been overwritten since. */
const LONGEST_SEARCH = 2 ** 18;

export interface Surroundings {
  /** The wanted tensor, as the excerpt holds it. */
  readonly tensor: DumpTensor;
  readonly excerpt: Excerpt;
}

/** Each reading makes its own objects. */
function isSame(a: DumpTensor, b: DumpTensor): boolean {
  if (a.finite || a.step !== b.step || a.taskId !== b.taskId || a.role !== b.role || a.name !== b.name) return false;
  return a.stats.firstNaN === b.stats.firstNaN && a.stats.firstInf === b.stats.firstInf;
}

/** The events around a non-finite tensor. There are none in a file, or if a running dump has overwritten them since. */
export function gatherSurroundings(skim: Skim, { tensor, place }: First): Surroundings {
  const excerpt: Excerpt[number][] = [];
  let found: DumpTensor | undefined;
  let room = tensor.role === 'output' ? OWN_EVENTS : FOLLOWING_EVENTS;
  for (const event of tensor.stream ? skim.reread(tensor.stream, place, tensor.step ?? 0) : []) {
    if (event.kind !== 'tensor' && event.kind !== 'begin') continue;
    excerpt.push(event);
    if (!found && event.kind === 'tensor' && isSame(event, tensor)) found = event;
    if (found ? room-- === 0 : excerpt.length > LONGEST_SEARCH) break;
  }
  return found ? { tensor: found, excerpt } : { tensor, excerpt: [] };
}

/** A task that failed or never ended, with its inputs and what it had put out. */
export function gatherOperation(skim: Skim, { begin, place, partial }: OpenTask): Operation {
  const before: Excerpt[number][] = [];
  let operation: Operation | undefined;
  let room = OWN_EVENTS;
  for (const event of skim.reread(begin.stream, place, begin.details.reads ? begin.step : undefined)) {
    if (operation) {
      const isOwn = event.kind === 'tensor' && event.taskId === begin.id;
      if (isOwn && !event.partial) addToOperation(operation, event);
      if ((event.kind === 'end' && event.id === begin.id) || (!isOwn && room-- === 0)) break;
    } else if (event.kind === 'begin' && event.id === begin.id) operation = startOperation(begin, before);
    else if (event.kind === 'tensor' && before.push(event) > LONGEST_SEARCH) break;
  }
  operation ??= startOperation(begin, []);
  operation.outputs.push(...partial);
  return operation;
}
