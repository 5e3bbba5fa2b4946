import { distPath } from '../dist-path.js';
import { loadError } from './load-error.js';

const PACKAGE_ROOT = distPath('..');

let loaded: unknown;
let loadBuild: (root: string) => unknown;
try {
  loadBuild = require('node-gyp-build');
} catch (error) {
  // It looks at /etc as it loads, which Node's permission model may forbid. The program must still start.
  loadBuild = () => {
    throw error;
  };
}

/** The addon, loaded on first use. Each caller declares the part of it that it calls. */
export function addon<Part>(): Part {
  try {
    loaded ??= loadBuild(PACKAGE_ROOT);
  } catch (cause) {
    throw loadError(PACKAGE_ROOT, cause);
  }
  return loaded as Part;
}
