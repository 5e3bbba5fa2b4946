// What jest and vitest share: which test is running, its collector, and what becomes of its dump.
import { AsyncLocalStorage } from 'node:async_hooks';
import { stripVTControlCharacters } from 'node:util';
import type { TensorDumpCollector } from '../record/collector.js';
import { type CollectorSource, inertCollector, setFallbackSource } from '../record/current.js';
import type { Ending } from '../record/sink.js';
import { endReplayProcesses } from '../runtimes/onnx/isolated/backend.js';
import { TestDumps } from './dumps.js';
import { describeDump } from './failure.js';
import { isSandboxed } from './sandbox.js';
import { type DeclaredTest, type NextSlot, SnapshotFolder, type SnapshotState } from './snapshots/folder.js';

interface Test extends DeclaredTest {
  /** The dumps of its tries that failed. */
  readonly kept: string[];
  hasPassed?: boolean;
}

/** One try of a test, its `beforeEach` and `afterEach` hooks included. */
interface Attempt {
  readonly test: Test;
  isOver: boolean;
  collector?: TensorDumpCollector;
  snapshots?: NextSlot;
}

function endingOf(failure: string | undefined): Ending {
  if (failure === undefined) return { status: 'complete', unsynced: true };
  return { status: 'aborted', reason: `the test failed: ${stripVTControlCharacters(failure).trim().split('\n')[0]}` };
}

/** The tests of one file. A runner knows each by an object of its own, the key. */
export class Session {
  readonly dumps = new TestDumps();
  readonly #file: string;
  readonly #tests = new Map<object, Test>();
  readonly #namesakes = new Map<string, number>();
  /** The tries whose verdict is still to come. */
  readonly #open = new Map<object, Attempt>();
  readonly #scope = new AsyncLocalStorage<Attempt>();
  readonly #outside: CollectorSource | undefined;
  readonly #snapshots: SnapshotFolder;

  constructor(file: string, snapshotState: () => SnapshotState | undefined, snapshotKeySuffix = '') {
    this.#file = file;
    this.#snapshots = new SnapshotFolder(snapshotState, snapshotKeySuffix);
    // As the fallback, so that a `withTensorDump` in a test comes first.
    this.#outside = setFallbackSource(() => this.#collector());
  }

  /** Every test is declared, in the order of the file, whether it will run or not. */
  declare(key: object, names: readonly string[], expectsFailure: boolean): void {
    const id = JSON.stringify(names);
    const namesakes = this.#namesakes.get(id) ?? 0;
    this.#namesakes.set(id, namesakes + 1);
    this.#tests.set(key, { names, expectsFailure, namesakes, kept: [] });
  }

  begin(key: object): void {
    const test = this.#tests.get(key);
    if (test) this.#open.set(key, { test, isOver: false });
  }

  isRunning(key: object): boolean {
    return this.#open.has(key);
  }

  /** Makes `body`, and the asynchronous work that it starts, a part of the test that is running under this key. */
  within<Result>(key: object | null, body: () => Result): Result {
    const attempt = key && this.#open.get(key);
    return attempt ? this.#scope.run(attempt, body) : body();
  }

  /** Finalizes the dump of a try ahead of its verdict, with the failure that it ended in, if any. */
  stop(key: object, failure: string | undefined): void {
    const attempt = this.#open.get(key);
    if (!attempt) return;
    attempt.isOver = true;
    attempt.collector?.finalizeSync(endingOf(failure));
  }

  /** Ends a try whose dump is not wanted. */
  discard(key: object): void {
    const collector = this.#end(key)?.collector;
    if (collector) this.dumps.discard(collector);
  }

  /** The test as a whole has passed, so the dumps of its earlier tries go too. */
  pass(key: object): void {
    this.discard(key);
    const test = this.#tests.get(key);
    if (!test) return;
    for (const path of test.kept.splice(0)) this.dumps.remove(path);
    test.hasPassed = !test.expectsFailure;
  }

  /** Ends the tries that the runner has skipped after they began, and so gives no verdict. */
  discardIf(isSkipped: (key: object) => boolean): void {
    for (const key of this.#open.keys()) if (isSkipped(key)) this.discard(key);
  }

  /** Ends a try that failed. Returns what its failure should say of its dump, if it has one. */
  keep(key: object, failure: string): string | undefined {
    const attempt = this.#end(key);
    if (!attempt?.collector || this.dumps.isOff) return undefined;
    const summary = attempt.collector.finalizeSync(endingOf(failure));
    attempt.test.kept.push(summary.path);
    return describeDump(summary);
  }

  /** Where the running test keeps its snapshots. Undefined outside a test, and in what is left of one that is over. */
  snapshots(): NextSlot | undefined {
    const attempt = this.#current();
    if (!attempt || attempt.isOver) return undefined;
    attempt.snapshots ??= this.#snapshots.begin(attempt.test);
    return attempt.snapshots;
  }

  /** Called when the file's tests are over. */
  close(): void {
    this.discardIf(() => true);
    // Otherwise Node would go on tracking this storage in every promise of the worker's later files.
    this.#scope.disable();
    setFallbackSource(this.#outside);
    this.#snapshots.close([...this.#tests.values()].filter((test) => !test.hasPassed));
    this.dumps.close();
    if (isSandboxed()) endReplayProcesses();
  }

  #end(key: object): Attempt | undefined {
    const attempt = this.#open.get(key);
    if (!attempt) return undefined;
    this.#open.delete(key);
    attempt.test.hasPassed = false;
    attempt.isOver = true;
    return attempt;
  }

  /** A callback of something that was made outside the tests, such as a server, belongs to the only test running. */
  #current(): Attempt | undefined {
    const scoped = this.#scope.getStore();
    if (scoped) return scoped;
    const running = [...this.#open.values()].filter(({ isOver }) => !isOver);
    return running.length === 1 ? running[0] : undefined;
  }

  #collector(): TensorDumpCollector {
    const attempt = this.#current();
    if (!attempt) return (this.#outside ?? inertCollector)();
    // The body of a test that timed out may go on, and must neither start a dump nor write into the next test's.
    if (attempt.isOver) return attempt.collector ?? inertCollector();
    attempt.collector ??= this.dumps.start(attempt.test.names.join(' > '), this.#file);
    return attempt.collector;
  }
}
