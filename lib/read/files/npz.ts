import { type ArrayLocation, valuesOf as arrayValues, readArray } from './npy.js';
import { COMMENT_PREFIX, parseProvenances } from './provenance.js';
import { bytesAt, type FileSource, type Input, refusal } from './source.js';
import type { ReadOptions, TensorHeader } from './tensor.js';
import { members, ZipMember } from './zip.js';
import type { ZipEntry } from './zip-directory.js';

interface Location {
  readonly member: ZipEntry;
  readonly array: ArrayLocation;
}

/** Members that are not arrays are passed over, as are the forks that macOS adds when it zips a folder. */
export function* read(file: Input, { dtype: asked }: ReadOptions): Generator<TensorHeader<Location>> {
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
    const { dtype, shape, location: array } = readArray(member, 0, { dtype: asked, provenance });
    if (array.end < member.size) throw refusal(member, 'DAMAGED', 'it is longer than its header says. Save it again.');
    arrays++;
    yield { name: name.slice(0, -'.npy'.length), dtype, shape, location: { member: member.entry, array }, provenance };
  }
  if (arrays === 0 && other !== undefined)
    throw refusal(file, 'FORMAT', `it holds no .npy arrays, only the likes of ${other}. Write it with numpy.savez.`);
}

export function valuesOf(file: Input, { dtype, shape, location }: TensorHeader<Location>): FileSource {
  const member = new ZipMember(file, location.member);
  // The member's checksum starts with the array's header.
  bytesAt(member, 0, location.array.start);
  return arrayValues(member, { dtype, shape, location: location.array });
}
