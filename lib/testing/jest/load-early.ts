// jest 30 refuses to load a module from the end of any one test's body, though concurrent tests may still be running. This
// package loads its parts when they are needed, which in such a test would be too late.
import { readFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { circusHandlers, SET_UP } from './circus.js';

function ifPossible(load: () => void): void {
  try {
    load();
  } catch {
    // Such as under a mock of `fs`. A test that needs the part meets the fault itself.
  }
}

/** Loads all that a compiled file of this package may come to require. */
function loadPartsOf(file: string, seen: Set<string>): void {
  if (seen.has(file)) return;
  seen.add(file);
  const load = createRequire(file);
  for (const [, name] of readFileSync(file, 'utf8').matchAll(/\brequire\(['"](.+?)['"]\)/g)) {
    ifPossible(() => {
      load(name);
      if (name.startsWith('.')) loadPartsOf(load.resolve(name), seen);
    });
  }
}

/** Under jest without the set-up file, loads the package's parts as the first concurrent test starts. It only listens to jest. */
export function loadBeforeConcurrentTests(entry: string): void {
  const seen = new Set<string>();
  circusHandlers()?.push((event, state) => {
    if (event.name === 'test_fn_start' && event.test.concurrent && !(SET_UP in state))
      ifPossible(() => loadPartsOf(entry, seen));
  });
}
