import { existsSync, mkdirSync, readdirSync } from 'node:fs';
import { join } from 'node:path';
import { TensorDumpError } from '../errors.js';
import { readManifest } from '../read/files/folder.js';
import { descrOf, NPY_MAGIC } from '../read/files/npy.js';
import { MANIFEST_FILE } from '../read/files/provenance.js';
import { DTYPES } from '../tensor/dtypes.js';
import type { Job, Work } from './job.js';
import { distinctKeys, shortened } from './keys.js';
import { folderExists } from './output.js';
import { writing } from './sink.js';
import { copyValues, type ExportedTensor, provenanceMaker } from './values.js';

const HEADER_ALIGNMENT = 64;
/** Leaves room for a step, a count and the extension within the 255 bytes that file systems allow. */
const STEM_BYTES = 200;

/** Writes one tensor as version 1 of the format, whose header is long enough for any shape. */
export function writeArray(tensor: ExportedTensor, write: (piece: Uint8Array) => void): Work {
  const shape = tensor.shape.join(', ') + (tensor.shape.length === 1 ? ',' : '');
  const text = `{'descr': '${descrOf(DTYPES[tensor.dtype])}', 'fortran_order': False, 'shape': (${shape}), }`;
  const lead = `${NPY_MAGIC}\x01\x00\x00\x00`;
  const length = Math.ceil((lead.length + text.length + 1) / HEADER_ALIGNMENT) * HEADER_ALIGNMENT;
  const header = Buffer.from(`${(lead + text).padEnd(length - 1)}\n`, 'latin1');
  header.writeUInt16LE(length - lead.length, lead.length - 2);
  write(header);
  return copyValues(tensor, write);
}

/** A name that is one visible file on every system, and that no shell takes for an option or a pattern. */
function fileStem(name: string): string {
  const stem = shortened(name.normalize().replace(/[^\p{L}\p{N}_.+=,-]|^[.-]/gu, '_'), STEM_BYTES);
  return /^(con|prn|aux|nul|com\p{N}|lpt\p{N})(\.|$)|^$/iu.test(stem) ? `_${stem}` : stem;
}

const caseless = (stem: string): string => stem.normalize('NFD').toLowerCase().toUpperCase();

/** `--out x.npy` is that one file. Any other path is a folder, with a file for each tensor and a manifest. */
export function write(job: Job): Work {
  return /\.npy$/i.test(job.out) ? writeSingle(job) : writeFolder(job);
}

function* writeSingle({ tensors, out, output }: Job): Work {
  const [tensor, another] = tensors();
  if (another) {
    const advice = 'Pick one with --name and --step, or give --out a folder.';
    throw new TensorDumpError('ARGUMENT', `${out} can hold one tensor, and there are more. ${advice}`);
  }
  if (tensor) yield* writing(output.stage(out), (write) => writeArray(tensor, write));
}

/** Where each file is written. A new folder takes its name in one step, and one that exists keeps its other files. */
function pathsIn({ out, output }: Job): (file: string) => string {
  if (!folderExists(out)) {
    const folder = output.stage(out);
    mkdirSync(folder);
    return (file) => join(folder, file);
  }
  if (existsSync(join(out, MANIFEST_FILE))) {
    output.supersede(join(out, MANIFEST_FILE));
    const earlier = new Set(readManifest(out).map(({ key }) => key));
    for (const file of readdirSync(out))
      if (file.endsWith('.npy') && earlier.has(file)) output.supersede(join(out, file));
  }
  return (file) => output.stage(join(out, file));
}

function writeFolder(job: Job): Work {
  const pathOf = pathsIn(job);
  const stemOf = distinctKeys(fileStem, caseless);
  return writing(pathOf(MANIFEST_FILE), function* (note) {
    const provenanceOf = provenanceMaker();
    let separator = '[\n';
    for (const tensor of job.tensors()) {
      const stem = stemOf(tensor);
      yield* writing(pathOf(`${stem}.npy`), (write) => writeArray(tensor, write));
      // The name is always noted, since a reader of the folder above would put the path before it.
      note(separator + JSON.stringify({ ...provenanceOf(tensor, `${stem}.npy`), name: tensor.name }));
      separator = ',\n';
    }
    note('\n]\n');
  });
}
