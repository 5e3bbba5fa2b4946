import { crc32 } from 'node:zlib';
import { Zip, type ZipInputFile } from 'fflate';
import { TensorDumpError } from '../errors.js';
import { COMMENT_PREFIX } from '../read/files/provenance.js';
import { MAX_MEMBERS } from '../read/files/zip.js';
import type { Job, Work } from './job.js';
import { distinctKeys, escaped, shortened } from './keys.js';
import { writeArray } from './npy.js';
import { writing } from './sink.js';
import { provenanceMaker } from './values.js';

const KEY_BYTES = 4096;
/** What would take a member out of its folder when unzipped, and the ending that NumPy would drop from a key. */
const UNSAFE = /[\p{Cc}\p{Cs}\\]|^\/|(?<=^[a-z]):|(?<=^|\/)\.\.(?=\/)|\.(?=npy$)/giu;

/** Members are stored, not deflated: values hardly compress, and so they can be read where they lie. */
export function write({ tensors, out, output }: Job): Work {
  return writing(output.stage(out), function* (write) {
    let failure: Error | undefined;
    const zip = new Zip((error, bytes) => {
      if (error) failure ??= error;
      else write(bytes);
    });
    const keyOf = distinctKeys((name) => escaped(shortened(name, KEY_BYTES), UNSAFE));
    const provenanceOf = provenanceMaker();
    let count = 0;
    for (const tensor of tensors()) {
      const key = keyOf(tensor);
      const comment = COMMENT_PREFIX + JSON.stringify(provenanceOf(tensor, key));
      const member: ZipInputFile = { filename: `${key}.npy`, comment, compression: 0, size: 0, crc: 0 };
      zip.add(member);
      if (failure || ++count > MAX_MEMBERS) {
        const problem = failure ? `the name ${key.slice(0, 80)} (${failure.message})` : `over ${MAX_MEMBERS} tensors`;
        throw new TensorDumpError('LIMIT', `an .npz cannot hold ${problem}. Export a part with --name or --step.`);
      }
      const push = (bytes: Uint8Array, last: boolean) => member.ondata?.(null, bytes as Uint8Array<ArrayBuffer>, last);
      yield* writeArray(tensor, (bytes) => {
        member.size += bytes.length;
        member.crc = crc32(bytes, member.crc);
        push(bytes, false);
      });
      push(new Uint8Array(0), true);
    }
    zip.end();
    if (failure) throw failure;
  });
}
