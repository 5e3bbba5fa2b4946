// A back end whose sessions live in a child process.
import type { Handler, OrtBackend } from '../backend.js';
import { ReplayProcess } from './process.js';
import { type RuntimeToLoad, toSend } from './protocol.js';

/** Node hangs as it starts if the system refuses it a thread. */
const STARTING_MS = 10_000;
/** For loading or freeing one session. */
const LOADING_MS = 60_000;

/** By the file of their runtime. All the models of a thread share one. */
const running = new Map<string, ReplayProcess>();
let sessions = 0;

function dispose([child, id]: [ReplayProcess, number]): void {
  try {
    child.call(LOADING_MS, 'dispose', id);
  } catch {
    // The process has ended, and the session with it.
  }
}

/** The garbage collector frees a session that the program drops without releasing it, and so its replay's too. */
const abandoned = new FinalizationRegistry(dispose);

function processFor(runtime: RuntimeToLoad): ReplayProcess {
  const known = running.get(runtime.file);
  if (known && !known.endIfIdle()) return known;
  const started = new ReplayProcess(runtime);
  running.set(runtime.file, started);
  started.call(STARTING_MS, 'ping');
  return started;
}

/** For a test runner, which drops this module with each file's sandbox while its thread lives on. */
export function endReplayProcesses(): void {
  for (const child of running.values()) child.end();
}

/** `like` is the same runtime's back end in this process. `timeoutMs` gives the time that a session's run may take. */
export function isolatedBackend(like: OrtBackend, runtime: RuntimeToLoad, timeoutMs: () => number): OrtBackend {
  return {
    ...like,
    async load(...args): Promise<Handler> {
      const [child, id] = [processFor(runtime), sessions++];
      const handler: Handler & { nodesOnCpu?: ReadonlySet<string> } = {
        ...child.call(LOADING_MS, 'load', id, ...args),
        async run(feeds, fetches) {
          const { outputs, nodesOnCpu } = child.call(timeoutMs(), 'run', id, toSend(feeds), Object.keys(fetches));
          handler.nodesOnCpu = nodesOnCpu;
          return Object.fromEntries(outputs);
        },
        async dispose() {
          abandoned.unregister(handler);
          dispose([child, id]);
        },
      };
      abandoned.register(handler, [child, id], handler);
      return handler;
    },
  };
}
