import { fileURLToPath } from 'node:url';
import { messageOf } from '../errors.js';
import type { StepSource } from '../record/recorder.js';
import { printable } from '../text.js';
import type { AdapterContext } from './adapter.js';
import { ADAPTERS, type AdapterEntry } from './adapters.js';

/** Where the adapters record, and how. */
export interface CaptureSettings {
  collector(): StepSource;
  readonly asOptimized?: boolean;
}

/** The adapters of one thread, and what each has been attached to. */
export class Registry {
  readonly entries = new Map(ADAPTERS.map((entry) => [entry.name, entry]));
  /** The hooks that are in place. */
  readonly hooked = { require: false, imports: new Set<string>() };
  readonly #attached = new Map<string, WeakSet<object>>();
  readonly #warned = new Set<string>();
  /** The adapters that have met an untested version. One runtime may be several packages. */
  readonly #untested = new Set<string>();
  readonly #context: AdapterContext;

  constructor(public settings: CaptureSettings) {
    const registry = this;
    this.#context = {
      collector: () => this.settings.collector(),
      get asOptimized() {
        return registry.settings.asOptimized ?? false;
      },
      warn: (message, cause) => this.warn(message, cause),
    };
  }

  /** The names of the adapters whose runtime has been loaded. */
  get attached(): string[] {
    return [...this.#attached.keys()];
  }

  /** Attaches the adapters of a package that has just been loaded, from a file with this path or URL. */
  loaded(packageName: string, exports: unknown, file?: string): void {
    for (const entry of this.entries.values()) {
      if (entry.packages.includes(packageName)) this.attach(entry, exports, file);
    }
  }

  /** Never throws, and does nothing the second time. */
  attach(entry: AdapterEntry, runtime: unknown, file?: string): void {
    try {
      const seen = this.#attached.get(entry.name) ?? new WeakSet();
      if (seen.has(runtime as object)) return;
      this.#attached.set(entry.name, seen.add(runtime as object));
      const path = file?.startsWith('file:') ? fileURLToPath(file) : file;
      this.#checkVersion(entry, runtime, path);
      entry.load().attach(runtime, this.#context, path);
    } catch (error) {
      this.warn(`the ${entry.name} adapter could not be attached, so that runtime is not captured`, error);
    }
  }

  #checkVersion(entry: AdapterEntry, runtime: unknown, file: string | undefined): void {
    if (this.#untested.has(entry.name)) return;
    const { untestedVersion }: typeof import('./versions.js') = require('./versions.js');
    const warning = untestedVersion(entry, runtime, file);
    if (warning === undefined) return;
    this.#untested.add(entry.name);
    this.warn(warning);
  }

  warn(message: string, cause?: unknown): void {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    const text = cause === undefined ? message : `${message}: ${messageOf(cause)}`;
    // The collector may be the very thing that failed, and a test's set-up may have made the console throw.
    for (const say of [
      () => console.error(`tensordump: ${printable(text)}`),
      () => this.settings.collector().note(text),
    ]) {
      try {
        say();
      } catch {
        // A warning must not become the program's error.
      }
    }
  }
}

/** On the global object, so that the preload's copy of this package and the program's own share one registry. */
export const REGISTRY_KEY = 'tensordump.runtimes';

/** This thread's registry. The settings count only if it has none yet. */
export function sharedRegistry(settings: CaptureSettings): Registry {
  const key = Symbol.for(REGISTRY_KEY);
  if (!Object.hasOwn(globalThis, key)) Object.defineProperty(globalThis, key, { value: new Registry(settings) });
  return Reflect.get(globalThis, key);
}
