// Which file a snapshot is, when it may be written, and which files no test uses any more.
import { createHash } from 'node:crypto';
import fs from 'node:fs';
import { join } from 'node:path';
import { slug } from '../../text.js';

// Taken before any test runs. A spy that called a snapshot missing would have it written anew, and the test pass.
const { existsSync, readdirSync, rmdirSync, rmSync } = fs;

const OUTCOMES = ['added', 'matched', 'unmatched', 'updated'] as const;
export type SnapshotOutcome = (typeof OUTCOMES)[number];

/** What jest's and vitest's `SnapshotState` have in common. Neither has a public way to these. */
export interface SnapshotState extends Record<SnapshotOutcome, number> {
  readonly _updateSnapshot: 'all' | 'new' | 'none';
  readonly _uncheckedKeys: Set<string>;
  readonly snapshotPath?: string;
  readonly _snapshotPath?: string;
}

/** A test as its file declares it. */
export interface DeclaredTest {
  /** The names of the suites around it, and its own. */
  readonly names: readonly string[];
  /** `test.fails` or `test.failing`. */
  readonly expectsFailure: boolean;
  /** How many tests before it in the file have the same names. */
  readonly namesakes: number;
}

/** One call of the matcher. */
export interface Slot {
  readonly path: string;
  /** False also for a file that an earlier try of the same test added. */
  readonly exists: boolean;
  readonly mayWrite: boolean;
  /** Whether the runner was asked to update its snapshots. */
  readonly updating: boolean;
  count(outcome: SnapshotOutcome): void;
}

/** Gives the next snapshot of one try of a test. */
export type NextSlot = (hint: string) => Slot;

/** STEM.N.safetensors or STEM.HINT-N.safetensors. Any other file in the folder is not ours. */
const FILE_NAME = /^([a-z0-9-]*[0-9a-f]{8})\.[a-z0-9-]*\d\.safetensors$/;

/** The hash keeps apart the names that differ in case, in signs, or only in the part that is cut off. */
function stemOf({ names, namesakes }: DeclaredTest): string {
  const hash = createHash('sha256').update(JSON.stringify([names, namesakes]));
  return [slug(names.join(' '), 60), hash.digest('hex').slice(0, 8)].filter(Boolean).join('-');
}

/** The tensor snapshots of one test file. They lie where the runner keeps that file's own. */
export class SnapshotFolder {
  readonly #used = new Set<string>();
  readonly #added = new Set<string>();
  /** Of each test's last try. */
  readonly #outcomes = new Map<DeclaredTest, SnapshotOutcome[]>();

  constructor(
    /** Undefined until a test has run. */
    private readonly runnerState: () => SnapshotState | undefined,
    /** What follows a file's name in the runner's list of obsolete snapshots. */
    private readonly keySuffix: string,
  ) {}

  get #path(): string {
    const state = this.runnerState();
    return `${(state?.snapshotPath ?? state?._snapshotPath ?? '').replace(/\.snap$/, '')}.tensors`;
  }

  begin(test: DeclaredTest): NextSlot {
    const stem = stemOf(test);
    const calls = new Map<string, number>();
    const outcomes: SnapshotOutcome[] = [];
    const update = this.runnerState()?._updateSnapshot;
    this.#outcomes.set(test, outcomes);
    return (hint) => {
      const label = slug(hint, 40);
      calls.set(label, (calls.get(label) ?? 0) + 1);
      const name = `${stem}.${label && `${label}-`}${calls.get(label)}.safetensors`;
      const path = join(this.#path, name);
      const exists = !this.#added.has(name) && existsSync(path);
      this.#used.add(name);
      // A test that is meant to fail has the wrong values.
      const mayWrite = !test.expectsFailure && (update === 'all' || (update === 'new' && !exists));
      const count = (outcome: SnapshotOutcome): void => {
        if (outcome === 'added') this.#added.add(name);
        if (!test.expectsFailure) outcomes.push(outcome);
      };
      return { path, exists, mayWrite, updating: update === 'all', count };
    };
  }

  /** Hands the counts to the runner, and the obsolete files. Those of `unproven` tests, which did not pass, stay. */
  close(unproven: readonly DeclaredTest[]): void {
    const runner = this.runnerState();
    if (!runner) return;
    for (const outcome of [...this.#outcomes.values()].flat()) runner[outcome] += 1;
    const folder = this.#path;
    if (!existsSync(folder)) return;
    const spared = new Set(unproven.map(stemOf));
    const mayRemove = runner._updateSnapshot === 'all';
    for (const name of readdirSync(folder)) {
      const [, stem] = FILE_NAME.exec(name) ?? [];
      if (stem === undefined || this.#used.has(name) || spared.has(stem)) continue;
      runner._uncheckedKeys.add(name + this.keySuffix);
      if (mayRemove) rmSync(join(folder, name), { force: true });
    }
    if (mayRemove && readdirSync(folder).length === 0) rmdirSync(folder);
  }
}
