import type { ReadOptions } from './formats.js';
import { readArray } from './npy.js';
import { COMMENT_PREFIX, parseOrigins } from './origin.js';
import { type Input, refusal } from './source.js';
import type { Found } from './tensor.js';
import { members } from './zip.js';

/** Members that are not arrays are passed over, as are the forks that macOS adds when it zips a folder. */
export function* read(file: Input, { dtype }: ReadOptions): Generator<Found> {
  let arrays = 0;
  let other: string | undefined;
  for (const [member, comment] of members(file)) {
    const { name } = member;
    if (!name.endsWith('.npy') || name.startsWith('__MACOSX/')) {
      other ??= name;
      continue;
    }
    const noted = comment.startsWith(COMMENT_PREFIX) ? comment.slice(COMMENT_PREFIX.length) : '';
    const [origin] = parseOrigins(member, `[${noted}]`);
    const array = readArray(member, 0, { dtype, origin });
    if (array.end < member.size) throw refusal(member, 'DAMAGED', 'it is longer than its header says. Save it again.');
    arrays++;
    yield Object.assign(array, { name: name.slice(0, -'.npy'.length) });
  }
  if (arrays === 0 && other !== undefined)
    throw refusal(file, 'FORMAT', `it holds no .npy arrays, only the likes of ${other}. Write it with numpy.savez.`);
}
