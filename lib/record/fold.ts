// Without `tensordump run`, the first process of a run folds the arenas that its dead children leave behind.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { existsSync } from 'node:fs';
import { nativeCollector } from '../native/collector.js';
import { DEFAULTS } from './defaults.js';
import { optionsFromEnvironment } from './environment.js';

/** Folds whenever a child ends badly, and at exit. The addon is not loaded unless the run has recorded. */
export function foldAfterChildren(runFolder: string): void {
  let hasChildren = false;
  const fold = (): void => {
    try {
      if (!existsSync(runFolder)) return;
      const { stallTimeoutMs = DEFAULTS.stallTimeoutMs } = optionsFromEnvironment();
      nativeCollector().beginFold(runFolder, Math.ceil(stallTimeoutMs));
    } catch {
      // The addon does not load, which must not reach the program. The arenas are read all the same.
    }
  };
  subscribe('child_process', (message) => {
    hasChildren = true;
    // Any code but 0 may stand for a signal, if a shell or npm is in between.
    (message as { process: ChildProcess }).process.once('exit', (code) => code === 0 || fold());
  });
  process.on('exit', () => hasChildren && fold());
}
