// What a dump stores of a session, so that `replay` and `reduce` can find its model and tell whether it has changed.
import { existsSync } from 'node:fs';
import { dirname, normalize, resolve } from 'node:path';
import { allowedOptions, omittedOptions } from '../../onnx/session-options.js';
import type { Fingerprint, RuntimeVersion, SessionIdentity } from '../../replayed.js';
import { ModelFile } from './model-file.js';
import type { ModelSource } from './source.js';
import { externalLocations } from './weight-files.js';

type Fingerprints = Pick<SessionIdentity, 'model' | 'weights'>;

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
export const weightFilesOf = (path: string): string[] => withFile(path, externalLocations);

export const fingerprintsAt = (path: string, weightFiles: readonly string[]): Fingerprints =>
  withFile(path, (file) => fingerprintsOf({ file, folder: dirname(path), externalFiles: new Map() }, weightFiles));

export function identityOf(source: ModelSource, runtime: RuntimeVersion): SessionIdentity {
  source.checkWeightFiles();
  return {
    runtime,
    path: source.path,
    ...fingerprintsOf(source, externalLocations(source.file)),
    options: allowedOptions(source.options),
    omitted: omittedOptions(source.options),
  };
}
