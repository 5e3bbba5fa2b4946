import { fileURLToPath } from 'node:url';
import { messageOf } from '../errors.js';
import { currentCollector } from '../record/current.js';
import type { StepSource } from '../record/recorder.js';
import { printable } from '../text.js';
import { threadState } from '../thread-state.js';
import type { AdapterContext } from './adapter.js';
import { ADAPTERS, type AdapterEntry } from './adapters.js';
import { isMainFile } from './package-entry.js';
import { REGISTRY_KEY } from './self-report.js';
import { untestedVersion } from './versions.js';

/** Where the adapters record, and how. */
interface CaptureSettings {
  /** By default, `currentCollector`. */
  collector?(): StepSource;
  readonly asOptimized?: boolean;
}

/** The adapters of one thread, and what each has been attached to. */
export class Registry implements AdapterContext {
  readonly entries = new Map(ADAPTERS.map((entry) => [entry.name, entry]));
  /** Whether this thread's hooks are in place, and which packages the hooks on the loader's thread know. */
  readonly hooked = { inThread: false, onThread: '' };
  readonly #attached = new Map<string, WeakSet<object>>();
  readonly #warned = new Set<string>();
  /** The adapters that have met an untested version. One runtime may be several packages. */
  readonly #untested = new Set<string>();

  constructor(public settings: CaptureSettings = {}) {}

  readonly collector = (): StepSource => (this.settings.collector ?? currentCollector)();

  get asOptimized(): boolean {
    return this.settings.asOptimized ?? false;
  }

  get packages(): string[] {
    return [...this.entries.values()].flatMap((entry) => entry.packages);
  }

  get esModules(): string[] {
    return [...this.entries.values()].flatMap((entry) => entry.esModules);
  }

  /** Which of the packages has this path as its CommonJS main file. */
  packageAt(path: string): string | undefined {
    return this.packages.find((name) => isMainFile(path, name));
  }

  /** The names of the adapters whose runtime has been loaded. */
  get attached(): string[] {
    return [...this.#attached.keys()];
  }

  /** Attaches the adapters of a package that has just been loaded, from a file with this path or URL. */
  loaded(packageName: string | undefined, exports: unknown, file?: string): void {
    for (const entry of this.entries.values()) {
      if (packageName && entry.packages.includes(packageName)) this.attach(entry, exports, file);
    }
  }

  /** Never throws, and does nothing the second time. */
  attach(entry: AdapterEntry, runtime: unknown, file?: string): void {
    try {
      const seen = this.#attached.get(entry.name) ?? new WeakSet();
      if (seen.has(runtime as object)) return;
      this.#attached.set(entry.name, seen.add(runtime as object));
      const path = file?.startsWith('file:') ? fileURLToPath(file) : file;
      const warning = this.#untested.has(entry.name) ? undefined : untestedVersion(entry, runtime, path);
      if (warning) {
        this.#untested.add(entry.name);
        this.warn(warning);
      }
      entry.load().attach(runtime, this, path);
    } catch (error) {
      this.warn(`the ${entry.name} adapter could not be attached, so that runtime is not captured`, error);
    }
  }

  readonly warn = (message: string, cause?: unknown): void => {
    if (this.#warned.has(message)) return;
    this.#warned.add(message);
    const text = cause === undefined ? message : `${message}: ${messageOf(cause)}`;
    // The collector may be the very thing that failed, and a test's set-up may have made the console throw.
    for (const say of [() => console.error(`tensordump: ${printable(text)}`), () => this.collector().note(text)]) {
      try {
        say();
      } catch {
        // A warning must not become the program's error.
      }
    }
  };
}

export const sharedRegistry = (): Registry => threadState(REGISTRY_KEY, () => new Registry());

/** Gives this thread's registry, which captures with these settings from now on. */
export const captureInto = (settings: CaptureSettings): Registry => Object.assign(sharedRegistry(), { settings });
