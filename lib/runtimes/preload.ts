// Sets up recording in a process or worker, before its program starts.
import { existsSync } from 'node:fs';
import { isMainThread } from 'node:worker_threads';
import { currentCollector } from '../record/current.js';
import { recordFromEnvironment, variableText } from '../record/environment.js';
import { variableOf } from '../record/options.js';
import { runFolderOf } from '../record/placement.js';
import { installHooks } from './hooks.js';
import { nodeOptionsWithPreload } from './node-options.js';

/** Set by the first process of a run that has no wrapper, which then speaks for all those below it. */
const REPORTER_VARIABLE = 'TENSORDUMP_REPORTER';

/** Does what `tensordump run` would: takes the recording into child processes, and says at the end what came of it. */
function standInForWrapper(attached: () => string[]): void {
  const { env } = process;
  env[REPORTER_VARIABLE] = String(process.pid);
  env.NODE_OPTIONS = nodeOptionsWithPreload();
  const runFolder = runFolderOf(env[variableOf('dir')] as string, env[variableOf('runId')] as string);
  (require('../record/fold.js') as typeof import('../record/fold.js')).foldAfterChildren(runFolder);
  process.on('exit', (code) => {
    // The main thread may have no collector of its own to do this for the workers.
    if (existsSync(runFolder)) (require('../record/exit.js') as typeof import('../record/exit.js')).announceExit(code);
    const { printClosingLine }: typeof import('./closing-line.js') = require('./closing-line.js');
    printClosingLine(runFolder, attached());
  });
}

const recording = recordFromEnvironment();
if (recording) {
  const registry = installHooks({ collector: currentCollector, asOptimized: recording.asOptimized });
  const isFirst = isMainThread && !recording.supervised && !process.env[REPORTER_VARIABLE];
  if (isFirst) standInForWrapper(() => registry.attached);
  if (isFirst && recording.timeoutMs !== undefined) {
    console.error(`tensordump: ${variableOf('timeoutMs')} has no effect here. Use "tensordump run --timeout".`);
  }
} else if (process.platform === 'win32' && variableText('level') !== 'off' && !process.env[REPORTER_VARIABLE]) {
  process.env[REPORTER_VARIABLE] = String(process.pid);
  console.error('tensordump: nothing is recorded on Windows. Use WSL 2.');
}
