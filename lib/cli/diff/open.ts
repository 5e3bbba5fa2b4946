import { realpathSync } from 'node:fs';
import { openSides, selectsTwo } from '../../analyze/diff/open.js';
import type { DiffOptions } from '../../analyze/diff/options.js';
import { tellWhichRun } from '../open.js';
import { tell } from '../output.js';

/** Opens the two paths of a comparison. */
export function openPaths(pathA: string, pathB: string, options: DiffOptions): ReturnType<typeof openSides> {
  const sides = openSides(pathA, pathB, options);
  const { a, b } = sides;
  tellWhichRun(pathA, a);
  if (a !== b)
    tellWhichRun(
      pathB,
      b,
      realpathSync(pathA) === realpathSync(pathB) && a.runId !== b.runId ? 'for B the run before it' : undefined,
    );
  else if (!selectsTwo(options)) tell(`A and B are the same ${a.kind}, so no pair can differ`);
  return sides;
}
