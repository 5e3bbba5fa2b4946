// Ends everything that a command started. If the wrapper is killed and cannot, its sentinel runs this file as a program.
import { setTimeout as sleep } from 'node:timers/promises';
import { processes } from '../../native/processes.js';

/** How long a process gets to clean up before it is killed, and then to be gone. */
const GRACE_MS = 2000;

function signalEach(pids: Iterable<number>, signal: NodeJS.Signals): void {
  for (const pid of pids) {
    try {
      process.kill(pid, signal);
    } catch {
      // It has just ended, or has become another user's.
    }
  }
}

/** `root` is the command, or 0 once it has ended. `marker` is an entry that its descendants' environments have. */
export async function endTree(root: number, marker: string): Promise<void> {
  // A process that has cleared its environment is found only through its parent, which may end first.
  let known = [root];
  const living = (): number[] => {
    const found = new Set(processes().processTree(0, marker));
    for (const pid of known)
      if (!found.has(pid)) for (const below of processes().processTree(pid, marker)) found.add(below);
    known = [...found];
    return known;
  };
  signalEach(living(), 'SIGTERM');
  for (const start = performance.now(); living().length > 0; await sleep(5)) {
    const waited = performance.now() - start;
    if (waited > 2 * GRACE_MS) return;
    if (waited > GRACE_MS) signalEach(known, 'SIGKILL');
  }
}

if (require.main === module) void endTree(Number(process.argv[2]), process.argv[3]);
