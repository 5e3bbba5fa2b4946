// Appends the report of loader.ts to a runtime's ES module as Node's loader reads its file. The loader passes a URL to
// `fs.promises.readFile`, or to `fs.readFileSync`, which opens it through `fs.openSync`.
import fs from 'node:fs';
import { fileURLToPath } from 'node:url';
import type { LoaderData } from './loader.js';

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
function descriptorWith(text: string): number {
  const { tmpdir }: typeof import('node:os') = require('node:os');
  const folder = fs.mkdtempSync(`${tmpdir()}/tensordump-`);
  try {
    fs.writeFileSync(`${folder}/module`, text);
    return fs.openSync(`${folder}/module`, 'r');
  } finally {
    fs.rmSync(folder, { recursive: true, force: true });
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
            const { specifierOfEntry }: typeof import('./package-entry.js') = require('./package-entry.js');
            const name = specifierOfEntry(path, packages);
            if (name !== undefined && isLoaderCalling()) {
              const { withReport }: typeof import('./loader.js') = require('./loader.js');
              return deliver(withReport(fs.readFileSync(path, 'utf8'), url.href, name, registryKey));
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
