// The one change that a reader ever makes to a stream. It does not alter what any reader sees.
import { closeSync, openSync, renameSync, rmSync, writeFileSync } from 'node:fs';
import { framesOf } from './recovery.js';
import { indexPath, type Span, type StreamBytes } from './stream-bytes.js';

function writeIndex(stream: StreamBytes, span: Span, path: string): void {
  const draft = `${path}.${process.pid}`;
  const fd = openSync(draft, 'wx', 0o600);
  try {
    for (const { heads } of framesOf(stream, span)) writeFileSync(fd, heads.bytes);
    renameSync(draft, path);
  } finally {
    closeSync(fd);
    rmSync(draft, { force: true });
  }
}

function isAllIndexed(stream: StreamBytes, span: Span): boolean {
  for (const { indexOffset } of framesOf(stream, span)) if (indexOffset === Infinity) return false;
  return true;
}

/** Writes again each index that is missing, damaged or short. */
export function mendIndexes(stream: StreamBytes): void {
  if (stream.state.isLocked || stream.arena) return;
  for (const span of stream.spans) {
    if (!span.path || isAllIndexed(stream, span)) continue;
    try {
      writeIndex(stream, span, indexPath(span.path));
    } catch (error) {
      // A dump that cannot be written to stays as it is, and is read all the same.
      if (!(error as NodeJS.ErrnoException).syscall) throw error;
    }
  }
}
