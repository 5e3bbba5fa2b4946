// Finds the program's runtime again, for a child process to load.
import { createRequire } from 'node:module';
import { resolve } from 'node:path';
import type { NativeRuntime } from '../native.js';
import type { WebRuntime } from '../wasm.js';
import { canStartProcess } from './process.js';
import type { RuntimeToLoad } from './protocol.js';

const requireFromMain = () => createRequire(resolve(process.argv[1] ?? 'index.js'));

/** `file` is the one that the program loaded, which is not known if it attached the adapter itself. */
export function nativeToLoad(runtime: NativeRuntime, file: string | undefined): RuntimeToLoad | undefined {
  if (!canStartProcess()) return undefined;
  const found = file ?? Object.values(requireFromMain().cache).find((each) => each?.exports === runtime)?.filename;
  return found ? { file: found, version: runtime.env?.versions?.node } : undefined;
}

/** Each build that is an ES module has a CommonJS twin. A bundled runtime has no file, but its package may be near. */
export function webToLoad({ env }: WebRuntime, file: string | undefined): RuntimeToLoad {
  if (!canStartProcess()) throw new Error('onnxruntime-web is replayed in a child process, and none can be started');
  return {
    file: file?.replace(/(\.bundle)?(\.min)?\.mjs$/, '$2.js') ?? requireFromMain().resolve('onnxruntime-web'),
    version: env.versions?.web,
    wasm: { ...env.wasm, wasmBinary: undefined },
  };
}
