import type { DumpTensor, StreamInfo } from '../read/dump.js';
import type { Provenance } from '../read/files/provenance.js';
import { extended } from '../read/files/source.js';
import { DTYPES } from '../tensor/dtypes.js';
import type { Work } from './job.js';

/** What the formats that hold values need of a tensor. */
export type ExportedTensor = Pick<DumpTensor, 'name' | 'dtype' | 'shape' | 'byteLength' | 'readInto'> &
  Partial<DumpTensor>;

const piece = new Uint8Array(2 ** 20);

/** Hands a tensor's bytes to `write`, which must be done with each piece when it returns. */
export function* copyValues(tensor: ExportedTensor, write: (piece: Uint8Array) => void): Work {
  const values = extended(tensor, DTYPES[tensor.dtype]);
  let offset = 0;
  do {
    const part = piece.subarray(0, tensor.byteLength - offset);
    values.readInto(part, offset);
    write(part);
    offset += part.length;
    yield part.length;
  } while (offset < tensor.byteLength);
}

/** Makes the provenances of one export, in order. Defaults are left out. */
export function provenanceMaker(): (tensor: ExportedTensor, key: string) => Provenance {
  // Processes are counted and not named, so that the same run always gives the same bytes.
  const origins = new Map<StreamInfo, number>();
  const counts = new Map<number, number>();
  const originOf = (stream: StreamInfo): number | undefined => {
    if (!origins.has(stream)) {
      const count = counts.get(stream.rank) ?? 0;
      origins.set(stream, count);
      counts.set(stream.rank, count + 1);
    }
    return origins.get(stream);
  };
  return ({ name, dtype, step, model, label, task, role, rank, stream, origin, replayed }, key) => ({
    key,
    name: name === key ? undefined : name,
    dtype,
    step: step ?? undefined,
    model: model ?? undefined,
    label: label ?? undefined,
    task: task ?? undefined,
    role: role === 'value' ? undefined : role,
    rank: rank || undefined,
    origin: (stream ? originOf(stream) : origin) || undefined,
    replayed: replayed || undefined,
  });
}
