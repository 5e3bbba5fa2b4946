// A program: the process in which replays run. Its arguments are its parent's id, and the runtime to load as JSON.
import { writeFileSync } from 'node:fs';
import { setImmediate } from 'node:timers/promises';
import { Worker } from 'node:worker_threads';
import { distPath } from '../../../dist-path.js';
import { messageOf } from '../../../errors.js';
import { identityModel } from '../../../onnx/build.js';
import { type Handler, type OrtBackend, runHandler } from '../backend.js';
import { free } from '../memory.js';
import { nativeBackend } from '../native.js';
import { wasmBackend } from '../wasm.js';
import { Channel } from './channel.js';
import { type Calls, IDLE_MS, type Reply, type Request, type RuntimeToLoad, SOCKET_FD, toSend } from './protocol.js';

async function backendOf({ file, version, wasm }: RuntimeToLoad): Promise<OrtBackend> {
  const runtime = require(file);
  const kind = wasm ? 'web' : 'node';
  const installed = runtime.env.versions?.[kind];
  if (installed !== version)
    throw new Error(`the program has onnxruntime-${kind} ${version}, and ${installed} is installed`);
  if (!wasm) {
    const { handler } = await runtime.InferenceSession.create(identityModel('float32'), { intraOpNumThreads: 1 });
    return nativeBackend(handler, runtime);
  }
  Object.assign(runtime.env.wasm, wasm, { numThreads: 1, proxy: false, initTimeout: 0, trace: false });
  return wasmBackend(runtime);
}

let backend: Promise<OrtBackend> | undefined;
const handlers = new Map<number, Handler>();
/** The arrays that are of no more use once the reply has been sent. */
const spent: unknown[] = [];

const calls: Calls = {
  async ping() {},
  async load(id, model, ...rest) {
    spent.push(model);
    backend ??= backendOf(JSON.parse(process.argv[3]));
    const handler = await (await backend).load(model, ...rest);
    handlers.set(id, handler);
    return { outputMetadata: handler.outputMetadata };
  },
  async run(id, feeds, fetches) {
    const handler = handlers.get(id) as Handler;
    spent.push(...feeds.map(([, { data }]) => data));
    const outputs = toSend(await runHandler(handler, feeds, fetches), fetches);
    spent.push(...outputs.map(([, { data }]) => data));
    return { outputs, nodesOnCpu: handler.nodesOnCpu };
  },
  async dispose(id) {
    await handlers.get(id)?.dispose();
    handlers.delete(id);
  },
};

async function answer({ name, args }: Request): Promise<Reply> {
  try {
    return { result: await Reflect.apply(calls[name], calls, args) };
  } catch (error) {
    // A trap is WebAssembly's crash, and can leave every session of the instance broken.
    if (Object(error).name === 'RuntimeError') throw error;
    return { error: messageOf(error) };
  }
}

async function serve(): Promise<never> {
  let idleSince = 0;
  const channel = new Channel<Reply, Request>(SOCKET_FD, () => {
    if (handlers.size === 0 && performance.now() - idleSince > IDLE_MS) throw new Error('it is no longer needed');
  });
  for (;;) {
    idleSince = performance.now();
    channel.send(await answer(channel.receive()));
    free(spent.splice(0));
    // The runtime's finalizers run in the event loop.
    await setImmediate();
  }
}

try {
  // When memory runs out, Linux is to kill this process and not the program.
  writeFileSync('/proc/self/oom_score_adj', '1000');
} catch {
  // Another system, or a sandbox.
}
new Worker(distPath('orphan-watch.js'), { workerData: Number(process.argv[2]) });
// There is nothing to save, and an orderly exit would wait for V8 to compile WebAssembly.
serve().catch(() => process.kill(process.pid, 'SIGKILL'));
