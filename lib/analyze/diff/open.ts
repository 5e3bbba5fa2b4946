// Opens the two sides of a comparison, so that a run is never set against itself by accident.
import { realpathSync } from 'node:fs';
import { TensorDumpError } from '../../errors.js';
import type { Dump } from '../../read/dump.js';
import { type DumpSource, dumpOf, openRunBefore } from '../../read/open.js';
import { type DiffOptions, ONE_SIDED } from './options.js';
import type { Sides } from './sides.js';

/** Whether the options pick two different parts, so that one dump can be both sides. */
export function selectsTwo(options: DiffOptions): boolean {
  return ONE_SIDED.some((key) => {
    const [inA = options[key], inB = options[key]] = [options[`${key}A`], options[`${key}B`]];
    return inA !== undefined && inB !== undefined && inA !== inB;
  });
}

const isSame = (a: Dump, b: Dump): boolean => a.runId === b.runId && realpathSync(a.path) === realpathSync(b.path);

const isPath = (source: DumpSource): source is string | URL => typeof source === 'string' || source instanceof URL;

/** Whether the path is of a folder that the run was picked from. */
const isAbove = (source: DumpSource, dump: Dump): source is string | URL =>
  isPath(source) && realpathSync(source) !== realpathSync(dump.path);

/**
 * A folder of runs on both sides stands for its newest run and the one before. Both sides are one object if the only
 * dump there is was given twice in the same way. `close` closes what was opened here.
 */
export function openSides(
  sourceA: DumpSource,
  sourceB: DumpSource,
  options: DiffOptions,
): Sides<Dump> & { close(): void } {
  const opened: Dump[] = [];
  const close = () => {
    for (const dump of opened) dump.close();
  };
  const open = (source: DumpSource): Dump => {
    const dump = dumpOf(source, 'diffDumps', options);
    if (dump !== source) opened.push(dump);
    return dump;
  };
  try {
    const a = open(sourceA);
    const isRepeated = isPath(sourceA) && isPath(sourceB) ? String(sourceA) === String(sourceB) : sourceA === sourceB;
    const b = isRepeated ? a : open(sourceB);
    if (selectsTwo(options) || (a === b ? !isAbove(sourceA, a) : !isSame(a, b))) return { a, b, close };
    const earlier = isAbove(sourceA, a) && isAbove(sourceB, b) ? openRunBefore(sourceB, b) : undefined;
    if (!earlier && a === b) return { a, b, close };
    if (!earlier) {
      const advice = 'Give another for B, or pick two parts of it, as with --step-a and --step-b.';
      throw new TensorDumpError('ARGUMENT', `A and B are the same ${a.kind}, ${a.path}. ${advice}`);
    }
    opened.push(earlier);
    return { a, b: earlier, close };
  } catch (error) {
    close();
    throw error;
  }
}
