import { randomBytes } from 'node:crypto';
import { lstatSync, mkdirSync, renameSync, rmdirSync, rmSync, statSync } from 'node:fs';
import { dirname, join, resolve } from 'node:path';
import { TensorDumpError } from '../errors.js';

/**
 * The files of one export. They are written under hidden names, which no reader of a folder or table takes up, and get
 * their own only once all are whole.
 */
export class Output {
  readonly #token = randomBytes(6).toString('hex');
  readonly #staged = new Map<string, string>();
  readonly #obsolete: string[] = [];
  readonly #newFolders: string[] = [];

  constructor(private readonly force: boolean) {}

  /** Where to write what is to become `path`. */
  stage(path: string): string {
    this.#mayReplace(path);
    const folder = dirname(resolve(path));
    const outermost = mkdirSync(folder, { recursive: true });
    for (let made = folder; outermost && made.length >= outermost.length; made = dirname(made))
      this.#newFolders.push(made);
    const temporary = join(folder, `.tensordump-${this.#token}-${this.#staged.size}.partial`);
    this.#staged.set(path, temporary);
    return temporary;
  }

  /** Marks a file of an earlier export, which goes unless this one replaces it. */
  supersede(path: string): void {
    if (this.#mayReplace(path)) this.#obsolete.push(path);
  }

  commit(): void {
    for (const path of this.#staged.keys()) this.#mayReplace(path);
    // Removed first: where case is not told apart, an old name may be a new one.
    for (const path of this.#obsolete) if (!this.#staged.has(path)) rmSync(path, { force: true });
    for (const [path, temporary] of this.#staged) renameSync(temporary, path);
  }

  discard(): void {
    for (const temporary of this.#staged.values()) rmSync(temporary, { recursive: true, force: true });
    for (const folder of this.#newFolders.sort().reverse()) {
      try {
        rmdirSync(folder);
      } catch {
        // Another export has put files there meanwhile.
      }
    }
  }

  /** False if there is nothing to replace. Throws if there is something that must stay. */
  #mayReplace(path: string): boolean {
    if (!lstatSync(path, { throwIfNoEntry: false })) return false;
    // A rename would put a plain file in the place of a device such as /dev/null.
    if (statSync(path, { throwIfNoEntry: false })?.isFile() === false)
      throw new TensorDumpError('EXISTS', `${path} exists and is not a plain file. Give --out another path.`);
    if (!this.force) throw new TensorDumpError('EXISTS', `${path} exists. Pass --force to replace it.`);
    return true;
  }
}

/** Whether there is a folder at a path where there must be one or nothing. */
export function folderExists(path: string): boolean {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (stats && !stats.isDirectory())
    throw new TensorDumpError(
      'EXISTS',
      `${path} is a file, and a folder is to be made there. Give --out another path.`,
    );
  return stats !== undefined;
}

/** Has `write` stage files, and then gives them their names. If that fails, nothing is left or replaced. */
export function writeAtomically(force: boolean, write: (output: Output) => void): void {
  const output = new Output(force);
  try {
    write(output);
    output.commit();
  } catch (error) {
    output.discard();
    throw error;
  }
}

/** Has `write` make a file at a temporary path, and then gives it its name, in the place of any file that had it. */
export const replaceFile = (path: string, write: (temporary: string) => void): void =>
  writeAtomically(true, (output) => write(output.stage(path)));
