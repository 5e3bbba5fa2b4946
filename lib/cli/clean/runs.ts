// Tells the runs in a folder, and their own files, from all else. It follows no link below the folder.
import { lstatSync, readFileSync, rmdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { messageOf } from '../../errors.js';
import { storage } from '../../native/storage.js';
import { withFile } from '../../read/descriptors.js';
import { entriesOf, STREAM_NAME } from '../../read/run/discover.js';
import { ADVICE_FILE, isReplay, REPLAY_MARK } from '../../read/run/replay-files.js';
import { readState, type StreamState } from '../../read/run/state.js';

const STREAM_FILE = /^(state|arena|heartbeat|kept(\.new)?|[0-9a-f]{16}\.(segment|index(\.\d+)?))$/;
const IGNORE_FILE = '.gitignore';
/** The other files of a run's folder. Their names are common, so their sizes must be right too. */
const RUN_FILES: readonly (readonly [name: RegExp, sizes: readonly number[]])[] = [
  [/\.budget$/, [8, 17]],
  [/^\.advised$/, [0]],
];
/** A collector whose lock may not show writes its state or heartbeat several times a second. This allows for caches and clocks. */
const LONGEST_SILENCE_MS = 5 * 60_000;

export interface RunFiles {
  readonly folder: string;
  readonly startedAt: number;
  readonly isRunning: boolean;
  readonly streams: readonly string[];
  /** The dump's own files, in the order to remove them. A `state` comes last, so what is left is still a stream. */
  readonly files: readonly string[];
  readonly bytes: number;
}

const statusOf = (path: string) => lstatSync(path, { throwIfNoEntry: false });

const filesIn = (folder: string, isWanted: (name: string) => boolean): string[] =>
  entriesOf(folder).flatMap((entry) => (entry.isFile() && isWanted(entry.name) ? join(folder, entry.name) : []));

function isRunning(stream: string, { isLocked, status, arenaBytes, condition }: StreamState): boolean {
  if (isLocked) return true;
  if (condition !== 'intact' || status !== 'killed') return false;
  const signOfLife = statusOf(join(stream, arenaBytes === 0 ? 'state' : 'heartbeat'));
  if (signOfLife) return Date.now() - signOfLife.mtimeMs < LONGEST_SILENCE_MS;
  // Its collector has only its lock to show, which may not reach this side of a shared mount.
  return withFile(join(stream, 'arena'), (fd) => !storage().showsLocks(fd)) ?? false;
}

/** Undefined unless the folder has a stream whose state is sound. */
export function runAt(folder: string): RunFiles | undefined {
  const streams = entriesOf(folder)
    .filter((entry) => entry.isDirectory() && STREAM_NAME.test(entry.name))
    .map(({ name }) => join(folder, name))
    .filter((stream) => statusOf(join(stream, 'state'))?.isFile());
  const states = streams.map(readState);
  const intact = states.filter(({ condition }) => condition === 'intact');
  if (intact.length === 0) return undefined;

  const isOfRun = (name: string): boolean =>
    RUN_FILES.some(
      ([pattern, sizes]) => pattern.test(name) && sizes.includes(statusOf(join(folder, name))?.size ?? -1),
    );
  const files = [
    ...streams.flatMap((stream) => filesIn(stream, (name) => name !== 'state' && STREAM_FILE.test(name))),
    ...filesIn(folder, isOfRun),
    ...(isReplay(folder) ? filesIn(folder, (name) => name === ADVICE_FILE || name === REPLAY_MARK) : []),
    ...streams.map((stream) => join(stream, 'state')),
  ];
  return {
    folder,
    startedAt: intact.reduce((first, { identity }) => Math.min(first, identity.startedAt), Infinity),
    isRunning: streams.some((stream, i) => isRunning(stream, states[i])),
    streams,
    files,
    bytes: files.reduce((total, path) => total + (statusOf(path)?.size ?? 0), 0),
  };
}

/** The runs that lie directly in a folder, oldest first, or the run that it is. */
export function runsIn(dir: string, onUnreadable: (folder: string, cause: string) => void): RunFiles[] {
  const itself = runAt(dir);
  if (itself) return [itself];
  const runs = entriesOf(dir).flatMap((entry) => {
    const folder = join(dir, entry.name);
    try {
      return (entry.isDirectory() && runAt(folder)) || [];
    } catch (error) {
      onUnreadable(folder, messageOf(error));
      return [];
    }
  });
  return runs.sort((a, b) => a.startedAt - b.startedAt);
}

/** False if the folder stays, as it holds files that are not the dump's. */
export function removeRun({ folder, streams, files }: RunFiles): boolean {
  for (const path of files) rmSync(path, { force: true });
  for (const stream of streams) if (entriesOf(stream).length === 0) rmdirSync(stream);
  const ignoreFile = filesIn(folder, (name) => name === IGNORE_FILE).filter((it) => readFileSync(it, 'utf8') === '*\n');
  // It stays with what the user has put here, which may be as private as the dump.
  if (entriesOf(folder).length > ignoreFile.length) return false;
  for (const path of ignoreFile) rmSync(path, { force: true });
  rmdirSync(folder);
  return true;
}
