import { readArray } from './npy.js';
import { COMMENT_PREFIX, parseProvenances } from './provenance.js';
import { type Input, refusal } from './source.js';
import type { ReadOptions, TensorHeader } from './tensor.js';
import { members } from './zip.js';

/** Members that are not arrays are passed over, as are the forks that macOS adds when it zips a folder. */
export function* readNpz(file: Input, { dtype }: ReadOptions): Generator<TensorHeader> {
  let arrays = 0;
  let other: string | undefined;
  for (const [member, comment] of members(file)) {
    const { name } = member.entry;
    if (!name.endsWith('.npy') || name.startsWith('__MACOSX/')) {
      other ??= name;
      continue;
    }
    const [provenance] = comment.startsWith(COMMENT_PREFIX)
      ? parseProvenances(member, `[${comment.slice(COMMENT_PREFIX.length)}]`)
      : [];
    const [array, end] = readArray(member, 0, { dtype, provenance });
    if (end < member.size) throw refusal(member, 'DAMAGED', 'it is longer than its header says. Save it again.');
    arrays++;
    yield { ...array, name: name.slice(0, -'.npy'.length) };
  }
  if (arrays === 0 && other !== undefined)
    throw refusal(file, 'FORMAT', `it holds no .npy arrays, only the likes of ${other}. Write it with numpy.savez.`);
}
