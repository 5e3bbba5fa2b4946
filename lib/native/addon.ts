import { distPath } from '../dist.js';

let loaded: unknown;

/** The addon, loaded on first use. Each caller declares the part of it that it calls. */
export function addon<Part>(): Part {
  loaded ??= load();
  return loaded as Part;
}

function load(): unknown {
  const root = distPath('..');
  try {
    return require('node-gyp-build')(root);
  } catch (cause) {
    throw (require('./load-error.js') as typeof import('./load-error.js')).loadError(root, cause);
  }
}
