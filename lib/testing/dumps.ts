import { existsSync, mkdirSync, mkdtempSync, rmdirSync, rmSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { TensorDumpCollector } from '../record/collector.js';
import { DEFAULTS } from '../record/defaults.js';
import { optionsFromEnvironment, SUPERVISOR_VARIABLE } from '../record/environment.js';
import type { CollectorOptions } from '../record/options.js';
import { newRunId } from '../record/placement.js';
import { slug } from '../text.js';

/** A suite runs many collectors at once, and each page of an arena costs time to make and to free. */
const BUFFER_BYTES = 2 * 2 ** 20;
const FOLDER_TRIES = 100;
const MAX_PENDING_REMOVALS = 8;

/** The runs of the tests of one file, set by the TENSORDUMP_* variables as they are when it is loaded. */
export class TestDumps {
  readonly asOptimized: boolean;
  readonly #options: CollectorOptions;
  readonly #dir: string;
  /** The run of `tensordump run`, if the test runner is its command. */
  readonly #wrapper: { runId?: string; supervisor: string } | undefined;
  /** The outermost folder that goes when it is empty. Another worker may be the one that made the default. */
  #removable: string | undefined;
  #hasStarted = false;
  /** Oldest first. */
  readonly #discarded: TensorDumpCollector[] = [];

  constructor() {
    const { asOptimized = false, timeoutMs: _onlyForRun, dir, runId, ...options } = optionsFromEnvironment();
    const supervisor = process.env[SUPERVISOR_VARIABLE];
    this.asOptimized = asOptimized;
    this.#options = { bufferBytes: BUFFER_BYTES, ...options };
    this.#dir = resolve(dir ?? DEFAULTS.dir);
    this.#removable = dir === undefined ? this.#dir : undefined;
    this.#wrapper = supervisor ? { runId, supervisor } : undefined;
  }

  get isOff(): boolean {
    return this.#options.level === 'off';
  }

  /** Starts a run that is named after a test. */
  start(title: string, file: string): TensorDumpCollector {
    const runId = this.isOff ? undefined : this.#reserve(title, newRunId());
    this.#hasStarted = !this.isOff;
    const collector = new TensorDumpCollector({ ...this.#options, dir: this.#dir, runId }, { isOfTest: true });
    collector.note(`the test "${title}" in ${basename(file)}`);
    return collector;
  }

  /**
   * Has the collector's own threads remove its run. Waiting for them would cost a test more than all else, most of all
   * on a busy machine, and they finish even if the next test never yields.
   */
  discard(collector: TensorDumpCollector): void {
    if (this.isOff) return;
    collector.discard();
    this.#discarded.push(collector);
    this.#join(MAX_PENDING_REMOVALS);
  }

  /** Removes a run that has been finalized. */
  remove(path: string): void {
    try {
      rmSync(path, { recursive: true, force: true });
    } catch {
      // A fault of the disk is no reason for a test to fail.
    }
  }

  /** Waits until the discarded runs have gone, and removes their folder if it has no others. */
  close(): void {
    if (!this.#hasStarted) return;
    this.#join(0);
    this.#tellWrapper();
    const outermost = this.#removable;
    if (!outermost) return;
    try {
      for (let folder = this.#dir; folder.length >= outermost.length; folder = dirname(folder)) rmdirSync(folder);
    } catch {
      // It holds other runs.
    }
  }

  /** Leaves a remark in the run of `tensordump run`, which would otherwise not know where the tensors went. */
  #tellWrapper(): void {
    if (!this.#wrapper) return;
    const { runId, supervisor } = this.#wrapper;
    const collector = new TensorDumpCollector({ dir: this.#dir, runId, bufferBytes: 1 }, { supervisor });
    collector.note('each test had a dump of its own, which was kept only if it failed');
    collector.finalizeSync();
  }

  /** Waits for the discarded runs to go, except for the newest `spared` of them. */
  #join(spared: number): void {
    for (const collector of this.#discarded.splice(0, this.#discarded.length - spared)) {
      const { path } = collector.finalizeSync();
      // It is still there if the test finalized it, or put files of its own in it.
      if (existsSync(path)) this.remove(path);
    }
  }

  /** Makes the run's folder before its collector does, since another worker may at any moment remove an empty `dir`. */
  #reserve(title: string, plainId: string): string {
    const prefix = [plainId.slice(0, plainId.lastIndexOf('-')), slug(title, 40), ''].join('-').replace('--', '-');
    for (let tries = 0; tries < FOLDER_TRIES; tries++) {
      try {
        const made = mkdirSync(this.#dir, { recursive: true });
        this.#removable ??= made;
        return basename(mkdtempSync(join(this.#dir, prefix)));
      } catch (error) {
        if ((error as NodeJS.ErrnoException).code !== 'ENOENT') break;
      }
    }
    // The collector meets the same fault, and reports it as any other.
    return plainId;
  }
}
