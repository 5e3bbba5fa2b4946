// A program: the process that `Child` starts.
import { Worker } from 'node:worker_threads';
import { distPath } from '../dist-path.js';
import { messageOf } from '../errors.js';
import { type ChildMessage, JOBS, type Jobs } from './jobs.js';

const send = (message: ChildMessage): void => void process.send?.(message);

process.on('message', async ({ name, job }: { name: keyof Jobs; job: never }) => {
  try {
    send({ kind: 'done', result: await JOBS[name](job, (progress) => send({ kind: 'progress', ...progress })) });
  } catch (error) {
    send({ kind: 'error', message: messageOf(error) });
  }
});

new Worker(distPath('orphan-watch.js'), { workerData: Number(process.argv[2]) }).unref();
