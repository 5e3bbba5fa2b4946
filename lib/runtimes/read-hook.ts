// Before Node 26 no public hook is safe (see hooks.ts), so the report is appended as Node's loader reads a runtime's file.
// This relies on the loader's passing a URL to `fs.promises.readFile`, or through `fs.readFileSync` to `fs.openSync`.
import fs from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { specifierOfEntry } from './package-entry.js';
import type { Registry } from './registry.js';
import { withReport } from './self-report.js';

// Taken before the program starts, so that its spies and stubs get none of these calls.
const { closeSync, existsSync, openSync, readFileSync, unlinkSync, writeFileSync } = fs;

/** The program may read the same file itself, to serve it to a browser. */
function isLoaderCalling(): boolean {
  const { stackTraceLimit, prepareStackTrace } = Error;
  try {
    // Not by assignment, which throws where the intrinsics are frozen.
    Reflect.set(Error, 'stackTraceLimit', 20);
    Reflect.set(Error, 'prepareStackTrace', undefined);
    return /\(node:internal\/modules\/esm\/load:/.test(new Error().stack ?? '');
  } finally {
    Reflect.set(Error, 'stackTraceLimit', stackTraceLimit);
    Reflect.set(Error, 'prepareStackTrace', prepareStackTrace);
  }
}

/** By the nearest package.json, whether or not that has a name. */
function isEsModule(path: string): boolean {
  if (path.endsWith('.mjs')) return true;
  let folder = dirname(path);
  while (folder !== dirname(folder) && !existsSync(join(folder, 'package.json'))) folder = dirname(folder);
  return JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8')).type === 'module';
}

/** A descriptor from which the text can be read. Its file has no name by the time this returns. */
function descriptorIn(parent: string, text: string): number {
  const path = `${parent}/tensordump-${process.pid}-${process.hrtime.bigint()}`;
  const fd = openSync(path, 'wx+', 0o600);
  try {
    // By its name, which leaves the descriptor at the start.
    writeFileSync(path, text);
    return fd;
  } catch (error) {
    closeSync(fd);
    throw error;
  } finally {
    unlinkSync(path);
  }
}

function descriptorWith(text: string): number {
  try {
    return descriptorIn(tmpdir(), text);
  } catch (error) {
    // A container whose file system is read-only still has this one.
    if (process.platform !== 'linux') throw error;
    return descriptorIn('/dev/shm', text);
  }
}

/** The source with its report, if the loader is reading a runtime's entry. */
function amendedSource(url: unknown, registry: Registry): string | undefined {
  if (!(url instanceof URL && url.protocol === 'file:' && /\.m?js$/.test(url.pathname))) return undefined;
  const path = fileURLToPath(url);
  if (!specifierOfEntry(path, registry.esModules) || !isEsModule(path) || !isLoaderCalling()) return undefined;
  return withReport(url.href, { format: 'module', source: readFileSync(path, 'utf8') }, registry).source as string;
}

export function hookReads(registry: Registry): void {
  const amending = <Read extends object>(read: Read, deliver: (source: string) => unknown): Read =>
    new Proxy(read, {
      apply(target, self, args) {
        try {
          const source = amendedSource(args[0], registry);
          if (source !== undefined) return deliver(source);
        } catch (error) {
          registry.warn('a runtime that is an ES module may not be captured without attach()', error);
        }
        return Reflect.apply(target as () => unknown, self, args);
      },
    });
  fs.openSync = amending(fs.openSync, descriptorWith);
  // Later versions never read a module this way, and node:fs/promises takes time to load.
  if (Number.parseInt(process.versions.node, 10) < 24)
    fs.promises.readFile = amending(fs.promises.readFile, async (source) => Buffer.from(source));
}
