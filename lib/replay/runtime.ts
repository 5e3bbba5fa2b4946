// The ONNX Runtime of the user's project. It is looked for from the working folder, never by a path in a dump.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { dirname, join, resolve } from 'node:path';
import { TensorDumpError } from '../errors.js';
import type { Value } from '../onnx/elements.js';
import { browserProvider } from '../onnx/session-options.js';
import type { RuntimeVersion } from '../replayed.js';
import { FATAL_ONLY, type Handler, type ValueMap } from '../runtimes/onnx/backend.js';
import { weightFilesOf } from '../runtimes/onnx/identity.js';
import type { NativeRuntime } from '../runtimes/onnx/native.js';
import type { SessionOptions } from '../runtimes/onnx/source.js';
import type { WebRuntime } from '../runtimes/onnx/wasm.js';
import { manifestAbove } from '../runtimes/package-entry.js';

export interface InstalledRuntime extends RuntimeVersion {
  /** What `require` loads. */
  readonly file: string;
}

export interface OnnxSession {
  readonly inputNames: readonly string[];
  readonly handler: Handler;
  run(feeds: ValueMap, options: object): Promise<ValueMap>;
  /** Version 1.14 has none. */
  release?(): Promise<void>;
}

/** The exports of either package. */
type OnnxRuntime = NativeRuntime &
  WebRuntime & {
    readonly InferenceSession: { create(model: string | Uint8Array, options: SessionOptions): Promise<OnnxSession> };
    readonly Tensor: new (type: string, data: unknown, dims: readonly number[]) => Value;
  };

/** They bring a runtime of their own, which a package manager may keep where only they find it. */
const HOSTS = ['@huggingface/transformers', '@xenova/transformers'];

function resolveFrom(file: string, name: string): string[] {
  try {
    return [createRequire(file).resolve(name)];
  } catch {
    return [];
  }
}

/** The recorded package if the project has it, and of its copies the one of the recorded version. */
export function findRuntime(recorded?: RuntimeVersion, provider?: string): InstalledRuntime {
  const wantsWeb = provider === undefined ? recorded?.name === 'onnxruntime-web' : provider === 'wasm';
  const both = wantsWeb
    ? (['onnxruntime-web', 'onnxruntime-node'] as const)
    : (['onnxruntime-node', 'onnxruntime-web'] as const);
  const names = provider === undefined || provider === 'cpu' ? both : [both[0]];
  // From this package too, which is in the project even where the working folder is not.
  const starts = [resolve('index.js'), __filename].flatMap((start) => [
    start,
    ...HOSTS.flatMap((host) => resolveFrom(start, host)),
  ]);
  for (const name of names) {
    const files = starts.flatMap((start) => resolveFrom(start, name));
    const copies = files.map((file) => ({ name, file, version: String(manifestAbove(file)?.version) }));
    if (copies.length > 0) return copies.find(({ version }) => version === recorded?.version) ?? copies[0];
  }
  const problem = `this needs the project's ONNX Runtime, and ${names[0]} was not found from ${resolve('')}`;
  throw new TensorDumpError('NOT_FOUND', `${problem}. Run it in the project's folder, or "npm install ${names[0]}".`);
}

/** Only a child process calls this: a runtime may crash or hang. */
export function loadRuntime({ name, file }: InstalledRuntime): OnnxRuntime {
  const runtime: OnnxRuntime = require(file);
  if (name === 'onnxruntime-web') Object.assign(runtime.env.wasm, { numThreads: 1 });
  return runtime;
}

/** A step of onnxruntime-web may be replayed where only the native runtime is installed, and that of a page with no GPU. */
export function optionsFor({ name }: InstalledRuntime, given: SessionOptions): SessionOptions {
  if (browserProvider(name, given)) return { ...given, executionProviders: ['wasm'] };
  // Version 1.14 refuses an option that is there and undefined.
  if (name !== 'onnxruntime-node' || !given.executionProviders) return given;
  return { ...given, executionProviders: given.executionProviders.map((each) => (each === 'wasm' ? 'cpu' : each)) };
}

/** The arguments of `InferenceSession.create`. onnxruntime-web finds no external data by itself. */
export function sessionArguments(
  runtime: InstalledRuntime,
  model: string | Uint8Array,
  given: SessionOptions,
): [string | Uint8Array, SessionOptions] {
  const options = { ...optionsFor(runtime, given), logSeverityLevel: FATAL_ONLY };
  if (runtime.name === 'onnxruntime-node' || typeof model !== 'string') return [model, options];
  const externalData = weightFilesOf(model).map((path) => ({ path, data: readFileSync(join(dirname(model), path)) }));
  return [model, { ...options, externalData }];
}
