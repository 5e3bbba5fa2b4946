// Turns a frame of a stack into a line of the user's own code, through source maps.
import { readFileSync } from 'node:fs';
import { SourceMap, type SourceMapping } from 'node:module';
import { sep } from 'node:path';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { runInThisContext } from 'node:vm';
import { fromMapFileSource, fromSource } from 'convert-source-map';
import { distPath } from '../dist-path.js';
import type { SourceLine } from '../native/format.js';

const OWN_CODE = distPath(sep);

/** By the path of a compiled file. Null for one that has no map. */
const maps = new Map<string, { map: SourceMap; url: URL } | null>();

function loadMap(file: string): { map: SourceMap; url: URL } | null {
  try {
    const code = readFileSync(file, 'utf8');
    let url = pathToFileURL(file);
    const readMap = (name: string): string => {
      url = new URL(name, url);
      return readFileSync(url, 'utf8');
    };
    const payload = (fromSource(code) ?? fromMapFileSource(code, readMap))?.toObject();
    if (payload?.sourceRoot) url = new URL(payload.sourceRoot.replace(/\/?$/, '/'), url);
    return payload ? { map: new SourceMap(payload), url } : null;
  } catch {
    // The file or its map was not deployed, so the compiled line is the best there is.
    return null;
  }
}

function original(file: string, line: number, column: number): SourceLine {
  if (!maps.has(file)) maps.set(file, loadMap(file));
  const found = maps.get(file);
  const entry = found?.map.findEntry(line - 1, column - 1) as Partial<SourceMapping> | undefined;
  if (!found || entry?.originalSource === undefined || entry.generatedLine !== line - 1) return { file, line };
  const url = new URL(entry.originalSource, found.url);
  return {
    file: url.protocol === 'file:' ? fileURLToPath(url) : entry.originalSource,
    line: Number(entry.originalLine) + 1,
  };
}

const isUsers = (file: string): boolean => !file.startsWith(OWN_CODE) && !/(^|\/)node_modules\//.test(file);

/** Undefined for a frame of Node, of `node_modules` or of this package. */
export function usersLine(file: string, line: number, column: number): SourceLine | undefined {
  const path = file.startsWith('file:') ? fileURLToPath(file) : file;
  if (!path.startsWith('/') || !isUsers(path)) return undefined;
  // A bundle holds libraries too, which only its map tells apart.
  const source = original(path, line, column);
  return isUsers(source.file) ? source : undefined;
}

/**
 * A test runner, or --enable-source-maps, maps the frames as the stack is first read. Those that are not the user's are
 * taken out before that, as a map may name a source outside `node_modules`, which those of TensorFlow.js do.
 */
export function stackText(holder: { readonly stack: unknown }): string {
  const own = Error.prepareStackTrace;
  // In a sandbox that has no formatter, such as jest's, Node takes that of the outer realm.
  const format = (own ?? runInThisContext('Error').prepareStackTrace) as typeof own | undefined;
  const usersOf = (frames: NodeJS.CallSite[]) => frames.filter((frame) => isUsers(frame.getFileName() ?? ''));
  const filtering: typeof own = (error, frames) => format?.(error, usersOf(frames));
  if (format) Reflect.set(Error, 'prepareStackTrace', filtering);
  try {
    return String(holder.stack);
  } finally {
    if (format) Reflect.set(Error, 'prepareStackTrace', own);
  }
}
