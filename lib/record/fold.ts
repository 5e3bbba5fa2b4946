// With no wrapper, the first process of a run has the arenas of its children folded, though it may record nothing itself.
import type { ChildProcess } from 'node:child_process';
import { subscribe } from 'node:diagnostics_channel';
import { existsSync } from 'node:fs';
import { optionsFromEnvironment } from './environment.js';
import { DEFAULTS } from './options.js';

/** Folds whenever a child ends badly, and at exit. The addon is not loaded unless the run has recorded. */
export function foldAfterChildren(runFolder: string): void {
  let hasChildren = false;
  const fold = (): void => {
    try {
      if (!existsSync(runFolder)) return;
      const { nativeCollector }: typeof import('../native/collector.js') = require('../native/collector.js');
      const { stallTimeoutMs = DEFAULTS.stallTimeoutMs } = optionsFromEnvironment();
      nativeCollector().beginFold(runFolder, Math.ceil(stallTimeoutMs));
    } catch {
      // The addon does not load, which must not reach the program. The arenas are read all the same.
    }
  };
  subscribe('child_process', (message) => {
    hasChildren = true;
    // A shell or npm between turns a signal into a code.
    (message as { process: ChildProcess }).process.once('exit', (code) => code === 0 || fold());
  });
  process.on('exit', () => hasChildren && fold());
}
