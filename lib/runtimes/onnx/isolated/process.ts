// The child process in which replays run, so that a crash or a hang in one is only a loss to the dump. Each call blocks
// until it is answered, so none of the program's timers or callbacks runs meanwhile.
import childProcess, { type ChildProcess } from 'node:child_process';
import { basename } from 'node:path';
import { performance } from 'node:perf_hooks';
import { distPath } from '../../../dist-path.js';
import { processes } from '../../../native/processes.js';
import { ReplayStopped } from '../stopped.js';
import { Channel, ChannelClosed } from './channel.js';
import { type Calls, IDLE_MS, type Reply, type Request, type RuntimeToLoad } from './protocol.js';

// Taken now, so that the program's spies and stubs get none of these calls.
const { spawn } = childProcess;

/** How often each side looks at the clock while it waits. */
const TICK_MS = 100;

/** The options with which Yarn's Plug'n'Play finds packages. */
const YARN_PRELOAD = /--(require|experimental-loader) ("[^"]*|\S*)\.pnp\.(cjs|loader\.mjs)"?/g;

/**
 * False if the executable might be the program itself, which would then run a second time: Electron, a single executable
 * application, or Bun. A child inherits the program's permissions, and needs a thread to watch its parent.
 */
export function canStartProcess(): boolean {
  const isNode = /^node(js)?[-.\d]*$/.test(basename(process.execPath)) && !process.versions.bun;
  return isNode && ['child', 'worker'].every((scope) => process.permission?.has(scope) ?? true);
}

function start(runtime: RuntimeToLoad, socket: number): ChildProcess {
  const wasmFlags = process.execArgv.filter((flag) => /^--(no-)?(experimental-)?(wasm|liftoff)/.test(flag));
  const args = [distPath('runtimes/onnx/isolated/main.js'), String(process.pid), JSON.stringify(runtime)];
  // The program's own preloads must not run a second time.
  const NODE_OPTIONS = process.env.NODE_OPTIONS?.match(YARN_PRELOAD)?.join(' ');
  // Its threads count towards the same limit as the program's. V8 needs several only to compile WebAssembly.
  const flags = runtime.wasm ? wasmFlags : ['--v8-pool-size=1'];
  const child = spawn(process.execPath, [...flags, ...args], {
    env: { ...process.env, NODE_OPTIONS, UV_THREADPOOL_SIZE: '1' },
    stdio: ['ignore', 'ignore', 'ignore', socket],
    // Ctrl-C is for the program, which may go on.
    detached: true,
  });
  // One that could not start is seen as one that has ended.
  child.on('error', () => {}).unref();
  return child;
}

export class ReplayProcess {
  readonly #child?: ChildProcess;
  readonly #channel: Channel<Request, Reply>;
  /** Undefined once the process has ended. */
  #socket: number | undefined;
  readonly #sessions = new Set<number>();
  #lastCall = performance.now();
  readonly #untie: () => void;
  /** What is left of a call's timeout, as of `#lastLook`. */
  #leftMs = 0;
  #lastLook = 0;

  constructor(runtime: RuntimeToLoad) {
    const [ours, theirs] = processes().socketPair(TICK_MS);
    if (ours < 0) throw new ReplayStopped('crash');
    this.#socket = ours;
    this.#channel = new Channel(ours, () => this.#onWait());
    try {
      this.#child = start(runtime, theirs).on('exit', () => this.end());
    } catch {
      // As when there is no memory to fork. The first call finds the socket closed.
    }
    processes().closeSocket(theirs);
    this.#untie = processes().endWithThread(this.#child?.pid ?? 0, ours);
  }

  /** Ends the process if it might end by itself before another call reaches it. Returns whether it has ended. */
  endIfIdle(): boolean {
    if (this.#sessions.size === 0 && performance.now() - this.#lastCall > IDLE_MS / 2) this.end();
    return this.#socket === undefined;
  }

  call<Name extends keyof Calls>(
    timeoutMs: number,
    name: Name,
    ...args: Parameters<Calls[Name]>
  ): Awaited<ReturnType<Calls[Name]>> {
    if (this.#socket === undefined) throw new ReplayStopped('crash');
    [this.#leftMs, this.#lastLook] = [timeoutMs, performance.now()];
    const reply = this.#exchange({ name, args });
    this.#lastCall = performance.now();
    if ('error' in reply) throw new Error(reply.error);
    if (name === 'load') this.#sessions.add(args[0] as number);
    if (name === 'dispose') this.#sessions.delete(args[0] as number);
    return reply.result as Awaited<ReturnType<Calls[Name]>>;
  }

  /** A long gap between two looks is time in which this process was suspended, as by Ctrl-Z, and does not count. */
  #onWait(): void {
    const now = performance.now();
    this.#leftMs -= Math.min(now - this.#lastLook, 2 * TICK_MS);
    this.#lastLook = now;
    if (this.#leftMs < 0) throw new ReplayStopped('hang');
  }

  #exchange(request: Request): Reply {
    try {
      this.#channel.send(request);
      return this.#channel.receive();
    } catch (error) {
      this.end();
      throw error instanceof ChannelClosed ? new ReplayStopped('crash') : error;
    }
  }

  end(): void {
    if (this.#socket === undefined) return;
    // If it could not start, Node 20 would send the signal to this process's whole group.
    if (this.#child?.pid) this.#child.kill('SIGKILL');
    this.#untie();
    processes().closeSocket(this.#socket);
    this.#socket = undefined;
  }
}
