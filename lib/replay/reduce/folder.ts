// The folder that `reduce` leaves: a model, its tensors in ONNX's test-data layout, and the script.
import { copyFileSync, existsSync, mkdirSync, readdirSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { TensorDumpError } from '../../errors.js';
import { folderExists, writeAtomically } from '../../export/output.js';
import { tensorFields } from '../../onnx/build.js';
import { isNumeric, toTensor } from '../../onnx/elements.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { DATA_FOLDER, SCRIPT_FILE, scriptFor } from './script.js';
import type { Case } from './symptom.js';
import { MODEL_FILE, WEIGHTS_FILE } from './write-model.js';

/** Those that a folder has of the files that `reduce` writes, by their paths in it. */
function filesIn(folder: string): string[] {
  const data = existsSync(join(folder, DATA_FOLDER)) ? readdirSync(join(folder, DATA_FOLDER)) : [];
  return [
    ...[MODEL_FILE, WEIGHTS_FILE, SCRIPT_FILE].filter((name) => existsSync(join(folder, name))),
    ...data.filter((name) => /^(in|out)put_\d+\.pb$/.test(name)).map((name) => join(DATA_FOLDER, name)),
  ];
}

function identityOf(path: string): string {
  const { dev, ino } = statSync(path, { bigint: true });
  return `${dev} ${ino}`;
}

/** Called before the work, which may be long. `sources` are the files of the model that is cut down. */
export function checkDestination(folder: string, force: boolean, sources: readonly string[]): void {
  if (!folderExists(folder)) return;
  const present = filesIn(folder).map((name) => join(folder, name));
  const own = new Set(sources.filter((path) => existsSync(path)).map(identityOf));
  const source = present.find((path) => own.has(identityOf(path)));
  if (source) throw new TensorDumpError('EXISTS', `${source} is of the model to cut down. Give --out another folder.`);
  if (present.length > 0 && !force)
    throw new TensorDumpError('EXISTS', `${present[0]} exists. Pass --force to replace it.`);
}

/** Writes all but the model. */
export function writeCase(folder: string, found: Case): void {
  mkdirSync(join(folder, DATA_FOLDER));
  const write = (file: string, ...tensor: Parameters<typeof tensorFields>) =>
    writeFileSync(join(folder, DATA_FOLDER, file), Buffer.concat(tensorFields(...tensor)));
  for (const [index, [name, tensor]] of [...found.cut.inputs].entries()) {
    write(`input_${index}.pb`, name, tensor.dtype, tensor.shape, bytesOf(tensor.read()));
  }
  for (const [index, name] of found.cut.outputs.entries()) {
    const value = found.expected?.get(name);
    if (!isNumeric(value)) continue;
    const { dtype, shape, data } = toTensor(value);
    write(`output_${index}.pb`, name, dtype, shape, bytesOf(data));
  }
  writeFileSync(join(folder, SCRIPT_FILE), scriptFor(found));
}

/** Copies a finished folder. What an earlier call wrote there goes, and other files stay. Gives the bytes written. */
export function publish(from: string, to: string, force: boolean): number {
  const files = filesIn(from);
  writeAtomically(force, (output) => {
    for (const name of filesIn(to)) output.supersede(join(to, name));
    for (const name of files) copyFileSync(join(from, name), output.stage(join(to, name)));
  });
  mkdirSync(join(to, DATA_FOLDER), { recursive: true });
  return files.reduce((total, name) => total + statSync(join(to, name)).size, 0);
}
