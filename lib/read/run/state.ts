// A stream's `state` file, as docs/format.md specifies it.
import { readdirSync, readSync } from 'node:fs';
import { basename, dirname, join } from 'node:path';
import { TensorDumpError } from '../../errors.js';
import { FORMAT_VERSION, STATE_AT, STATE_BYTES, STATUSES, TASK_SLOT } from '../../layout.js';
import type { Identity } from '../../native/format.js';
import { checksum } from '../../native/kernels.js';
import { storage } from '../../native/storage.js';
import { withFile } from '../descriptors.js';
import type { Status } from '../dump.js';

const MAGIC = Buffer.from('\xffTDMPST1', 'latin1');

const COUNTERS = [
  'version',
  'arenaBytes',
  'sealed',
  'stored',
  'head',
  'offered',
  'recorded',
  'lastDropReason',
  'lostTaskEnds',
  'watched',
  'wentWrong',
  'keptSteps',
] as const;
type Counters = Readonly<Record<(typeof COUNTERS)[number], number>>;

export interface StreamState extends Counters {
  /** `unborn`: the collector was still making its files. `damaged` too leaves every counter 0. */
  readonly condition: 'intact' | 'unborn' | 'damaged';
  readonly identity: Identity;
  readonly evicts: boolean;
  readonly status: Status;
  readonly reason: string | null;
  /** Its collector may still write. */
  readonly isLocked: boolean;
  readonly openTasks: readonly { id: number; step: number; name: string }[];
}

const word = (bytes: Buffer, at: number): number => Number(bytes.readBigUInt64LE(at));

function text(bytes: Buffer, from: number, to: number): string {
  const zero = bytes.indexOf(0, from);
  return bytes.toString('utf8', from, zero < 0 ? to : Math.min(zero, to));
}

function conditionOf(bytes: Buffer, length: number, folder: string): StreamState['condition'] {
  if (length === STATE_BYTES ? word(bytes, 0) === 0 : length === 0 && readdirSync(folder).join() === 'state')
    return 'unborn';
  if (length < STATE_AT.tasks || !bytes.subarray(0, 8).equals(MAGIC)) return 'damaged';
  const fixed = checksum(bytes.subarray(STATE_AT.version, STATE_AT.fixedChecksum));
  if (checksum(bytes.subarray(STATE_AT.identity, STATE_AT.tasks), fixed) !== word(bytes, STATE_AT.fixedChecksum)) {
    return 'damaged';
  }
  const version = word(bytes, STATE_AT.version);
  if (version > FORMAT_VERSION) {
    throw new TensorDumpError('FORMAT', `${folder} has dump format ${version}, which needs a newer tensordump`);
  }
  const final = word(bytes, STATE_AT.finalChecksum);
  const isWhole = final === 0 || final === 2 ** 32 + checksum(bytes.subarray(STATE_AT.head));
  return isWhole && word(bytes, STATE_AT.status) < STATUSES.length ? 'intact' : 'damaged';
}

function openTasksOf(bytes: Buffer, length: number): StreamState['openTasks'] {
  const tasks = [];
  for (let at = STATE_AT.tasks; at < length; at += TASK_SLOT.bytes) {
    const id = word(bytes, at);
    const name = text(bytes, at + TASK_SLOT.name, at + TASK_SLOT.bytes);
    if (id !== 0) tasks.push({ id, step: word(bytes, at + TASK_SLOT.step), name });
  }
  return tasks;
}

export function readState(folder: string): StreamState {
  const bytes = Buffer.alloc(STATE_BYTES);
  // The lock first: a collector that finalizes in between would otherwise look killed.
  const load = (fd: number) => ({ isLocked: storage().isLocked(fd), length: readSync(fd, bytes, 0, STATE_BYTES, 0) });
  const { isLocked = false, length = 0 } = withFile(join(folder, 'state'), load) ?? {};
  const condition = conditionOf(bytes, length, folder);
  if (condition === 'damaged') bytes.fill(0);
  const status = STATUSES[word(bytes, STATE_AT.status)] ?? 'killed';
  return {
    condition,
    identity:
      condition === 'intact'
        ? JSON.parse(text(bytes, STATE_AT.identity, STATE_AT.tasks))
        : { runId: basename(dirname(folder)), host: '', pid: 0, thread: 0, rank: 0, level: 'full', startedAt: 0 },
    evicts: word(bytes, STATE_AT.evicts) !== 0,
    status: status === 'running' && !isLocked ? 'killed' : status,
    reason: text(bytes, STATE_AT.reason, STATE_AT.identity) || null,
    isLocked,
    openTasks: openTasksOf(bytes, length),
    ...(Object.fromEntries(COUNTERS.map((name) => [name, word(bytes, STATE_AT[name])])) as Counters),
  };
}
