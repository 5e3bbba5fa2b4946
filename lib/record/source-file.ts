// Turns a frame of a stack into a line of the user's own code, through source maps.
import { readFileSync, statSync } from 'node:fs';
import { SourceMap, type SourceMapping } from 'node:module';
import { dirname, sep } from 'node:path';
import { performance } from 'node:perf_hooks';
import { fileURLToPath, pathToFileURL } from 'node:url';
import { runInThisContext } from 'node:vm';
import { fromMapFileSource, fromSource } from 'convert-source-map';
import { distPath } from '../dist-path.js';
import type { SourceLine } from '../native/format.js';

const OWN_CODE = distPath(sep);

/** `stale` if the map on the disk may be that of other code than the process runs. */
type FoundMap = { map: SourceMap; url: URL } | 'stale' | 'none';

/** By the path of a compiled file. */
const maps = new Map<string, FoundMap>();

/** Whether the file has been written, or a folder above it moved into place, since the process began. */
function hasChanged(path: string): boolean {
  const stats = statSync(path);
  // A folder's two times move together whenever it gains or loses an entry. A move of the folder sets only one.
  const isNew = stats.ctimeMs > performance.timeOrigin && (stats.isFile() || stats.ctimeMs !== stats.mtimeMs);
  return isNew || (dirname(path) !== path && hasChanged(dirname(path)));
}

function loadMap(file: string): FoundMap {
  try {
    const code = readFileSync(file, 'utf8');
    let url = pathToFileURL(file);
    const readMap = (name: string): string => {
      url = new URL(name, url);
      return readFileSync(url, 'utf8');
    };
    const payload = (fromSource(code) ?? fromMapFileSource(code, readMap))?.toObject();
    if (!payload) return 'none';
    if ([file, fileURLToPath(url)].some(hasChanged)) return 'stale';
    if (payload.sourceRoot) url = new URL(payload.sourceRoot.replace(/\/?$/, '/'), url);
    return { map: new SourceMap(payload), url };
  } catch {
    // The file or its map was not deployed, so the compiled line is the best there is.
    return 'none';
  }
}

function original(file: string, line: number, column: number): SourceLine | 'unknown' {
  const found = maps.get(file) ?? loadMap(file);
  maps.set(file, found);
  if (found === 'stale') return 'unknown';
  if (found === 'none') return { file, line };
  const entry = found.map.findEntry(line - 1, column - 1) as Partial<SourceMapping>;
  if (entry.originalSource === undefined || entry.generatedLine !== line - 1) return { file, line };
  const url = new URL(entry.originalSource, found.url);
  return {
    file: url.protocol === 'file:' ? fileURLToPath(url) : entry.originalSource,
    line: Number(entry.originalLine) + 1,
  };
}

const isUsers = (file: string): boolean => !file.startsWith(OWN_CODE) && !/(^|\/)node_modules\//.test(file);

/** Undefined for a frame of Node, of `node_modules` or of this package. `unknown` for one that may be the user's. */
export function usersLine(file: string, line: number, column: number): SourceLine | 'unknown' | undefined {
  const path = file.startsWith('file:') ? fileURLToPath(file) : file;
  if (!path.startsWith('/') || !isUsers(path)) return undefined;
  // A bundle holds libraries too, which only its map tells apart.
  const source = original(path, line, column);
  return source === 'unknown' || isUsers(source.file) ? source : undefined;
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
