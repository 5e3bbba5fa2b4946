import { type ArrayPlace, valuesOf as arrayValues, readArray } from './npy.js';
import { COMMENT_PREFIX, parseProvenances } from './provenance.js';
import { bytesAt, type Input, refusal, type Source } from './source.js';
import type { Found, ReadOptions } from './tensor.js';
import { Member, members } from './zip.js';
import type { ZipEntry } from './zip-directory.js';

interface Place {
  readonly member: ZipEntry;
  readonly array: ArrayPlace;
}

/** Members that are not arrays are passed over, as are the forks that macOS adds when it zips a folder. */
export function* read(file: Input, { dtype: asked }: ReadOptions): Generator<Found<Place>> {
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
    const { dtype, shape, place: array } = readArray(member, 0, { dtype: asked, provenance });
    if (array.end < member.size) throw refusal(member, 'DAMAGED', 'it is longer than its header says. Save it again.');
    arrays++;
    yield { name: name.slice(0, -'.npy'.length), dtype, shape, place: { member: member.entry, array }, provenance };
  }
  if (arrays === 0 && other !== undefined)
    throw refusal(file, 'FORMAT', `it holds no .npy arrays, only the likes of ${other}. Write it with numpy.savez.`);
}

export function valuesOf(file: Input, { dtype, shape, place }: Found<Place>): Source {
  const member = new Member(file, place.member);
  // The member's checksum starts with the array's header.
  bytesAt(member, 0, place.array.start);
  return arrayValues(member, { dtype, shape, place: place.array });
}
