// The two changes that are ever made to a stream after its collector has gone. Neither alters what a reader sees.
import {
  closeSync,
  constants,
  fdatasyncSync,
  ftruncateSync,
  openSync,
  readFileSync,
  renameSync,
  rmSync,
  writeFileSync,
  writeSync,
} from 'node:fs';
import { join } from 'node:path';
import { Descriptors } from '../descriptors.js';
import type { Status } from '../dump.js';
import { streamsOf } from './discover.js';
import { readState, STATE_AT } from './state.js';
import { indexPath, StreamBytes, segmentPath } from './stream-bytes.js';
import { walk } from './walk.js';

function withFile(path: string, flags: string | number, work: (fd: number) => void): void {
  const fd = openSync(path, flags, 0o600);
  try {
    work(fd);
  } finally {
    closeSync(fd);
  }
}

/** A dump that cannot be written to stays as it is, and is read all the same. */
function ifWritable(work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error as NodeJS.ErrnoException).syscall) throw error;
  }
}

/** Writes again each index that is missing, damaged or short. */
export function mendIndexes(stream: StreamBytes): void {
  if (stream.state.isLocked || stream.arena) return;
  for (const span of stream.spans) {
    let isShort = false;
    for (const batch of walk(stream, span, { index: 'trusted' })) {
      isShort = !batch.isFromIndex;
      if (isShort) break;
    }
    if (!isShort || !span.path) continue;
    const path = indexPath(span.path);
    const draft = `${path}.${process.pid}`;
    ifWritable(() => {
      try {
        withFile(draft, 'wx', (fd) => {
          for (const { heads } of walk(stream, span, { index: 'trusted' })) writeFileSync(fd, heads.bytes);
        });
        renameSync(draft, path);
      } finally {
        rmSync(draft, { force: true });
      }
    });
  }
}

function moveToSegments(stream: StreamBytes): void {
  const { folder, state, arena } = stream;
  const last = stream.spans.at(-1);
  if (!arena) return;
  // If the arena continues no segment, it may start inside a frame.
  let position =
    !last || last.path ? arena.start : (walk(stream, last, { index: 'unused' }).next().value?.start ?? state.head);
  while (position < state.head) {
    const boundary = position - (position % state.segmentBytes);
    const start = last?.path && last.start >= boundary ? last.start : position;
    const end = Math.min(boundary + state.segmentBytes, state.head);
    withFile(segmentPath(folder, start), constants.O_WRONLY | constants.O_CREAT, (fd) => {
      while (position < end)
        position += writeSync(fd, arena.bytes, position - arena.start, end - position, position - start);
      ftruncateSync(fd, end - start);
      fdatasyncSync(fd);
    });
  }
  const stored = new BigUint64Array([BigInt(state.head)]);
  const path = join(folder, 'state');
  const used = Math.max(readFileSync(path).findLastIndex(Boolean) + 1, STATE_AT.tasks);
  withFile(path, 'r+', (fd) => {
    writeSync(fd, stored, 0, stored.byteLength, STATE_AT.stored);
    ftruncateSync(fd, used);
  });
  rmSync(join(folder, 'arena'));
}

/** The streams that ran under a wrapper, its own included. */
export function supervisedStreams(runFolder: string, supervisor: string): { folder: string; status: Status }[] {
  return streamsOf(runFolder).flatMap((folder) => {
    const { status, identity } = readState(folder);
    return identity.supervisor === supervisor ? { folder, status } : [];
  });
}

/** Moves what a killed stream's arena holds into its segments, and removes the arena. */
export function foldArena(folder: string): void {
  const descriptors = new Descriptors();
  try {
    ifWritable(() => moveToSegments(new StreamBytes(folder, readState(folder), descriptors)));
    mendIndexes(new StreamBytes(folder, readState(folder), descriptors));
  } finally {
    descriptors.close();
  }
}
