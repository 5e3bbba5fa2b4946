// A thread of a child process, which ends it once its parent has gone. A node that hangs blocks the main thread.
import { workerData as parentPid } from 'node:worker_threads';

setInterval(() => {
  if (process.ppid !== parentPid) process.kill(process.pid, 'SIGKILL');
}, 200);
