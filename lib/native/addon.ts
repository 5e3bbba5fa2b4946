// @ts-expect-error The package has no types.
import loadBuild from 'node-gyp-build';
import { distPath } from '../dist-path.js';
import { loadError } from './load-error.js';

const PACKAGE_ROOT = distPath('..');

let loaded: unknown;

/** The addon, loaded on first use. Each caller declares the part of it that it calls. */
export function addon<Part>(): Part {
  try {
    loaded ??= loadBuild(PACKAGE_ROOT);
  } catch (cause) {
    throw loadError(PACKAGE_ROOT, cause);
  }
  return loaded as Part;
}
