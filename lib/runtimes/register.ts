// `node --import tensordump/register`, and what `tensordump run` puts in NODE_OPTIONS.
import { isMainThread, parentPort } from 'node:worker_threads';

// Node runs `--require` on the thread of the module hooks too, while the program waits. Unlike a worker, that thread has
// no port to a parent.
if (isMainThread || parentPort) require('./preload.js');
