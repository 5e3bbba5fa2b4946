// A back end whose sessions live in a child process.
import type { Handler, OrtBackend } from '../backend.js';
import { ReplayProcess } from './process.js';
import { type RuntimeToLoad, toSend } from './protocol.js';

/** For starting the process, and for loading or freeing one session. */
const LOADING_MS = 60_000;

/** By the file of their runtime. All the models of a thread share one. */
const running = new Map<string, ReplayProcess>();
let sessions = 0;

function processFor(runtime: RuntimeToLoad): ReplayProcess {
  const known = running.get(runtime.file);
  if (known && !known.endIfIdle()) return known;
  const started = new ReplayProcess(runtime);
  running.set(runtime.file, started);
  return started;
}

/** `like` is the same runtime's back end in this process. `timeoutMs` gives the time that a session's run may take. */
export function isolatedBackend(like: OrtBackend, runtime: RuntimeToLoad, timeoutMs: () => number): OrtBackend {
  return {
    ...like,
    async load(...args): Promise<Handler> {
      const [child, id] = [processFor(runtime), sessions++];
      let nodesOnCpu: Handler['nodesOnCpu'];
      return {
        ...child.call(LOADING_MS, 'load', id, ...args),
        get nodesOnCpu() {
          return nodesOnCpu;
        },
        async run(feeds, fetches) {
          const result = child.call(timeoutMs(), 'run', id, toSend(feeds), Object.keys(fetches));
          nodesOnCpu = result.nodesOnCpu;
          return Object.fromEntries(result.outputs);
        },
        async dispose() {
          try {
            child.call(LOADING_MS, 'dispose', id);
          } catch {
            // The process has ended, and the session with it.
          }
        },
      };
    },
  };
}
