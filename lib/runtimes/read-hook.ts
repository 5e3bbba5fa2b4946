// Appends the report of loader.ts to a runtime's ES module as Node's loader reads its file. The loader passes a URL to
// `fs.promises.readFile`, or to `fs.readFileSync`, which opens it through `fs.openSync`.
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { LoaderData } from './loader.js';
import { specifierOfEntry } from './package-entry.js';

// Taken before the program starts, so that its spies and stubs get none of these calls.
const { closeSync, mkdtempSync, openSync, readFileSync, rmdirSync, unlinkSync, writeFileSync } = fs;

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

/** A descriptor from which the text can be read. Its file has no name by the time this returns. */
function descriptorIn(parent: string, text: string): number {
  const folder = mkdtempSync(`${parent}/tensordump-`);
  const path = `${folder}/module`;
  try {
    const fd = openSync(path, 'w+');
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
  } finally {
    rmdirSync(folder);
  }
}

function descriptorWith(text: string): number {
  try {
    return descriptorIn((require('node:os') as typeof import('node:os')).tmpdir(), text);
  } catch (error) {
    // A container whose file system is read-only still has this one.
    if (process.platform !== 'linux') throw error;
    return descriptorIn('/dev/shm', text);
  }
}

export function hookReads({ packages, registryKey }: LoaderData, onError: (error: unknown) => void): void {
  /** `read`, but for a runtime's entry, whose source with the report is given to `deliver`. */
  const amending = <Read extends object>(read: Read, deliver: (source: string) => unknown): Read =>
    new Proxy(read, {
      apply(target, self, args) {
        const [url] = args;
        try {
          if (url instanceof URL && url.protocol === 'file:' && /\.m?js$/.test(url.pathname)) {
            const path = fileURLToPath(url);
            const name = specifierOfEntry(path, packages);
            if (name !== undefined && isLoaderCalling()) {
              const { withReport }: typeof import('./loader.js') = require('./loader.js');
              return deliver(withReport(readFileSync(path, 'utf8'), url.href, name, registryKey));
            }
          }
        } catch (error) {
          onError(error);
        }
        return Reflect.apply(target as () => unknown, self, args);
      },
    });
  fs.openSync = amending(fs.openSync, descriptorWith);
  // Later versions never read a module this way, and node:fs/promises takes time to load.
  if (Number.parseInt(process.versions.node, 10) < 24)
    fs.promises.readFile = amending(fs.promises.readFile, async (source) => Buffer.from(source));
}
