// `node --import tensordump/register`, and what `tensordump run` puts in NODE_OPTIONS.
import { isMainThread, parentPort } from 'node:worker_threads';

// Node's permission model lets a preload be read, but not what that requires.
const isReadable = process.permission?.has('fs.read', `${__dirname}/preload.js`) ?? true;
if (!isReadable) console.error('tensordump: this process is not recorded, as --allow-fs-read leaves tensordump out');
// Node runs `--require` on the thread of the module hooks too, while the program waits. Unlike a worker, that thread has
// no port to a parent.
else if (isMainThread || parentPort) require('./preload.js');
