// No hook of Node's sees an ES module's exports. So a runtime's entry gets one more line, which hands them to the
// registry. The line is appended, so the module keeps its URL, its exports and its line numbers.
import type { LoadFnOutput } from 'node:module';
import { fileURLToPath } from 'node:url';
import { isMainFile, specifierOfEntry } from './package-entry.js';

/** On the global object, so that the preload's copy of this package and the program's own share one registry. */
export const REGISTRY_KEY = 'tensordump.runtimes';

const REPORT = `globalThis[Symbol.for('${REGISTRY_KEY}')]?.loaded`;

interface Watched {
  readonly packages: readonly string[];
  readonly esModules: readonly string[];
}

function reportOf(url: string, format: LoadFnOutput['format'], watched: Watched): string | undefined {
  const [path, self] = [fileURLToPath(url), JSON.stringify(url)];
  if (format === 'module') {
    const name = specifierOfEntry(path, watched.esModules);
    return name && `import * as __tensordump from ${self};${REPORT}(${JSON.stringify(name)}, __tensordump, ${self});`;
  }
  // Under a `load` hook, early releases of Node 22 and 24 evaluate an imported CommonJS module without `Module._load`.
  const name = format === 'commonjs' ? watched.packages.find((it) => isMainFile(path, it)) : undefined;
  return name && `${REPORT}(${JSON.stringify(name)}, module.exports, __filename);`;
}

/** What a `load` hook gives, with the report if the module is a runtime's entry. */
export function withReport(url: string, loaded: LoadFnOutput, watched: Watched): LoadFnOutput {
  if (!loaded?.source || !url.startsWith('file:///')) return loaded;
  const report = reportOf(url, loaded.format, watched);
  if (!report) return loaded;
  const text = typeof loaded.source === 'string' ? loaded.source : new TextDecoder().decode(loaded.source);
  // A module may pass several of the hooks, and a name cannot be imported twice.
  return text.includes(REPORT) ? loaded : { ...loaded, source: `${text}\n;${report}` };
}
