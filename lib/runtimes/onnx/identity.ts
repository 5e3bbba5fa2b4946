// How a dump knows a session: by a name for `diff`, and by what `replay` and `reduce` need to find its model and to
// tell whether it has changed.
import { createHash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { dirname, normalize, resolve } from 'node:path';
import { allowedOptions, omittedOptions } from '../../onnx/session-options.js';
import type { StepSource } from '../../record/recorder.js';
import type { Fingerprint, RuntimeVersion, SessionIdentity } from '../../replayed.js';
import { modelName } from '../model-names.js';
import type { OrtSession } from './backend.js';
import { ModelFile } from './model-file.js';
import type { ModelSource } from './source.js';

type Fingerprints = Pick<SessionIdentity, 'model' | 'weights'>;

/** One object for each model, so that its sessions share a name. */
const models = new Map<string, object>();

/**
 * `diff` pairs models by name, so a name must outlast a move to another folder and an edit of the weights or nodes.
 * The inputs and outputs tell apart the many files that are called model.onnx, in whatever order they are loaded.
 */
export function sessionName(collector: StepSource, session: OrtSession, source: ModelSource | Error): string {
  const signature = createHash('sha1')
    .update(JSON.stringify([session.inputNames, session.outputNames]))
    .digest('hex')
    .slice(0, 4);
  if (source instanceof Error) return modelName(collector, session, `model@${signature}`);
  const name = `${source.label}@${signature}`;
  const key = `${name} ${source.identity}`;
  const model = models.get(key) ?? {};
  models.set(key, model);
  return modelName(collector, model, name);
}

function withFile<Result>(path: string, use: (file: ModelFile) => Result): Result {
  const file = ModelFile.inPlace(path);
  try {
    return use(file);
  } finally {
    file.close();
  }
}

/** Of the file, or of what came before and then the file. */
function fingerprintOf(file: ModelFile, before: Fingerprint | null = null): Fingerprint {
  if (!before) return { bytes: file.size, checksum: file.checksum };
  return { bytes: before.bytes + file.size, checksum: file.checksumAfter(before.checksum) };
}

function fingerprintsOf(
  { file, folder, externalFiles }: Pick<ModelSource, 'file' | 'folder' | 'externalFiles'>,
  locations: readonly string[],
): Fingerprints {
  let weights: Fingerprint | null = null;
  for (const location of locations) {
    const [given, path] = [externalFiles.get(normalize(location)), resolve(folder, location)];
    if (given) weights = fingerprintOf(given, weights);
    else if (existsSync(path)) weights = withFile(path, (each) => fingerprintOf(each, weights));
  }
  return { model: fingerprintOf(file), weights };
}

/** The files of weights that a model refers to, by the names that it has for them. */
export const weightFilesOf = (path: string): string[] => withFile(path, (file) => [...file.externalLocations]);

export const fingerprintsAt = (path: string, weightFiles: readonly string[]): Fingerprints =>
  withFile(path, (file) => fingerprintsOf({ file, folder: dirname(path), externalFiles: new Map() }, weightFiles));

export function identityOf(source: ModelSource, runtime: RuntimeVersion): SessionIdentity {
  source.checkWeightFiles();
  return {
    runtime,
    path: source.path,
    ...fingerprintsOf(source, source.file.externalLocations),
    options: allowedOptions(source.options),
    omitted: omittedOptions(source.options),
  };
}
