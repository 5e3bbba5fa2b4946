// Sets up recording in a process or worker, before its program starts.
import { isMainThread } from 'node:worker_threads';
import { recordFromEnvironment, variableText } from '../record/environment.js';
import { foldAfterChildren } from '../record/fold.js';
import { variableOf } from '../record/options.js';
import { runFolderOf } from '../record/placement.js';
import { hookLoaders } from './hooks.js';
import { nodeOptionsWithPreload } from './node-options.js';
import { captureInto, type Registry } from './registry.js';

/** Set by the first process of a run that has no wrapper, which then speaks for all those below it. */
const REPORTER_VARIABLE = 'TENSORDUMP_REPORTER';

/** Does what `tensordump run` would: takes the recording into child processes, and says at the end what came of it. */
function standInForWrapper(registry: Registry): void {
  const { env } = process;
  env[REPORTER_VARIABLE] = String(process.pid);
  env.NODE_OPTIONS = nodeOptionsWithPreload();
  const runFolder = runFolderOf(env[variableOf('dir')] as string, env[variableOf('runId')] as string);
  foldAfterChildren(runFolder);
  process.on('exit', (code) => {
    // Not imported: loading the reader sets up process.stderr, which takes a descriptor from the program and makes a
    // pipe non-blocking.
    const { reportRun }: typeof import('./closing-line.js') = require('./closing-line.js');
    reportRun(runFolder, code, registry.attached);
  });
}

const recording = recordFromEnvironment();
if (recording) {
  const registry = captureInto(recording);
  hookLoaders(registry);
  const isFirst = isMainThread && !recording.supervised && !process.env[REPORTER_VARIABLE];
  if (isFirst) standInForWrapper(registry);
  if (isFirst && recording.timeoutMs !== undefined) {
    console.error(`tensordump: ${variableOf('timeoutMs')} has no effect here. Use "tensordump run --timeout".`);
  }
} else if (process.platform === 'win32' && variableText('level') !== 'off' && !process.env[REPORTER_VARIABLE]) {
  process.env[REPORTER_VARIABLE] = String(process.pid);
  console.error('tensordump: nothing is recorded on Windows. Use WSL 2.');
}
