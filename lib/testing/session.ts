// What jest and vitest share: which test is running, its collector, and what becomes of its dump.
import { AsyncLocalStorage } from 'node:async_hooks';
import { stripVTControlCharacters } from 'node:util';
import type { TensorDumpCollector } from '../record/collector.js';
import { type CollectorSource, inertCollector, setFallbackSource } from '../record/current.js';
import type { Ending } from '../record/stream.js';
import { TestDumps } from './dumps.js';
import { type RunnerSnapshots, SnapshotFolder, type TestSnapshots } from './snapshots/folder.js';

/** A test as its file declares it. */
export interface Test {
  /** The names of the suites around it, and its own. */
  readonly names: readonly string[];
  /** `test.fails` or `test.failing`. */
  readonly expectsFailure: boolean;
  /** How many tests before it in the file have the same names. */
  readonly namesakes: number;
  /** The dumps of its tries that failed. */
  readonly kept: string[];
}

/** One try of a test, its `beforeEach` and `afterEach` hooks included. */
export interface Attempt {
  readonly test: Test;
  isOver: boolean;
  collector?: TensorDumpCollector;
  snapshots?: TestSnapshots;
}

const titleOf = ({ names }: Test): string => names.join(' > ');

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
  readonly #running = new Map<object, Attempt>();
  /** The tries that are over, and whose verdict is still to come. */
  readonly #stopped = new Map<object, Attempt>();
  readonly #passed = new Set<Test>();
  readonly #scope = new AsyncLocalStorage<Attempt>();
  readonly #outside: CollectorSource | undefined;
  readonly #snapshots: SnapshotFolder;

  constructor(file: string, snapshots: RunnerSnapshots) {
    this.#file = file;
    this.#snapshots = new SnapshotFolder(snapshots);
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
    if (test) this.#running.set(key, { test, isOver: false });
  }

  /** Makes `body`, and the asynchronous work that it starts, a part of the test that is running under this key. */
  within<Result>(key: object | undefined, body: () => Result): Result {
    const attempt = key && this.#running.get(key);
    return attempt ? this.#scope.run(attempt, body) : body();
  }

  /** Finalizes the dump of a try ahead of its verdict, with the failure that it ended in, if any. */
  stop(key: object, failure: string | undefined): void {
    const attempt = this.#end(key);
    if (!attempt) return;
    this.#stopped.set(key, attempt);
    attempt.collector?.finalizeSync(endingOf(failure));
  }

  /** Ends a try that did not fail. It takes the dumps of earlier tries with it if the test as a whole has passed. */
  discard(key: object, hasPassed: boolean): void {
    const attempt = this.#end(key);
    if (!attempt) return;
    const { test, collector } = attempt;
    if (collector) this.dumps.discard(collector);
    if (!hasPassed) return;
    for (const path of test.kept.splice(0)) this.dumps.remove(path);
    if (!test.expectsFailure) this.#passed.add(test);
  }

  /** Ends a try that failed. Returns what its failure should say of its dump, if it has one. */
  keep(key: object, failure: string): string | undefined {
    const attempt = this.#end(key);
    if (!attempt?.collector || this.dumps.isOff) return undefined;
    const { describeDump }: typeof import('./failure.js') = require('./failure.js');
    const summary = attempt.collector.finalizeSync(endingOf(failure));
    attempt.test.kept.push(summary.path);
    return describeDump(summary);
  }

  /** Where the running test keeps its snapshots. Undefined outside a test, and in what is left of one that is over. */
  snapshots(): TestSnapshots | undefined {
    const attempt = this.#current();
    if (!attempt || attempt.isOver) return undefined;
    attempt.snapshots ??= this.#snapshots.begin(attempt.test);
    return attempt.snapshots;
  }

  /** Called when the file's tests are over. */
  close(): void {
    // Until then Node would carry it into every promise of the worker's later files.
    this.#scope.disable();
    setFallbackSource(this.#outside);
    const tests = [...this.#tests.values()];
    this.#snapshots.close(tests.filter((test) => !this.#passed.has(test)));
    this.dumps.close();
  }

  #end(key: object): Attempt | undefined {
    const attempt = this.#running.get(key) ?? this.#stopped.get(key);
    if (!attempt) return undefined;
    this.#running.delete(key);
    this.#stopped.delete(key);
    this.#passed.delete(attempt.test);
    attempt.isOver = true;
    return attempt;
  }

  /** A callback of something that was made outside the tests, such as a server, belongs to the only test running. */
  #current(): Attempt | undefined {
    return this.#scope.getStore() ?? (this.#running.size === 1 ? this.#running.values().next().value : undefined);
  }

  #collector(): TensorDumpCollector {
    const attempt = this.#current();
    if (!attempt) return (this.#outside ?? inertCollector)();
    // The body of a test that timed out may go on, and must neither start a dump nor write into the next test's.
    if (attempt.isOver) return attempt.collector ?? inertCollector();
    attempt.collector ??= this.dumps.start(titleOf(attempt.test), this.#file);
    return attempt.collector;
  }
}
