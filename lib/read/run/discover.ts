import { type Dirent, readdirSync, statSync } from 'node:fs';
import { join } from 'node:path';
import type { Status } from '../dump.js';
import { readState } from './state.js';
import { SEGMENT_NAME } from './stream-bytes.js';

/** How far below the given folder a run may lie, as in `machines/host-3/tensor-dumps/RUN`. */
const DEEPEST = 3;

/** host-pid-thread-suffix */
export const STREAM_NAME = /-\d+-\d+-[0-9a-z]{6}$/;

export interface FoundRun {
  readonly runId: string;
  /** One for each machine whose folder was copied here. */
  readonly folders: readonly string[];
  readonly startedAt: number;
}

export function entriesOf(folder: string): Dirent[] {
  try {
    return readdirSync(folder, { withFileTypes: true });
  } catch (error) {
    // A run that was just removed.
    if (['ENOENT', 'ENOTDIR', 'ELOOP'].includes((error as NodeJS.ErrnoException).code ?? '')) return [];
    throw error;
  }
}

const subfolders = (folder: string): string[] =>
  entriesOf(folder)
    .filter((entry) => (entry.isDirectory() || entry.isSymbolicLink()) && !/^(\.|node_modules$)/.test(entry.name))
    .map((entry) => join(folder, entry.name))
    .sort();

export const streamsOf = (runFolder: string): string[] =>
  subfolders(runFolder).filter((folder) =>
    entriesOf(folder).some(({ name }) => SEGMENT_NAME.test(name) || (name === 'state' && STREAM_NAME.test(folder))),
  );

/** The streams that ran under a wrapper, its own included. */
export function supervisedStreams(runFolder: string, supervisor: string): { folder: string; status: Status }[] {
  return streamsOf(runFolder).flatMap((folder) => {
    const { status, identity } = readState(folder);
    return identity.supervisor === supervisor ? { folder, status } : [];
  });
}

function describe(folder: string, streams: readonly string[]): FoundRun {
  for (const stream of streams) {
    const { condition, identity } = readState(stream);
    if (condition === 'intact') return { runId: identity.runId, folders: [folder], startedAt: identity.startedAt };
  }
  return { runId: readState(streams[0]).identity.runId, folders: [folder], startedAt: statSync(folder).mtimeMs };
}

function* runsBelow(folder: string, depth: number, deepest: number): Generator<FoundRun> {
  try {
    const streams = streamsOf(folder);
    if (streams.length > 0) yield describe(folder, streams);
    else if (depth < deepest) for (const below of subfolders(folder)) yield* runsBelow(below, depth + 1, deepest);
  } catch (error) {
    // Other users' runs are closed to this one.
    if (depth === 0 || (error as NodeJS.ErrnoException).code !== 'EACCES') throw error;
  }
}

export type RunFilter = (run: FoundRun) => boolean;

/** The newest wanted run in a folder or below it. Folders that share an id are one run. */
export function findRun(folder: string, isWanted: RunFilter, deepest = DEEPEST): FoundRun | undefined {
  const runs = new Map<string, FoundRun>();
  for (const found of runsBelow(folder, 0, deepest)) {
    if (!isWanted(found)) continue;
    const run = runs.get(found.runId);
    const folders = [...(run?.folders ?? []), ...found.folders];
    runs.set(found.runId, { ...found, folders, startedAt: Math.max(run?.startedAt ?? 0, found.startedAt) });
  }
  return [...runs.values()].sort((a, b) => a.startedAt - b.startedAt).at(-1);
}
