// Tells whether a runtime that has been loaded is of a version that its adapter is tested with.
import type { AdapterEntry, VersionRange } from './adapters.js';
import { manifestAbove } from './package-entry.js';

/** Only as many parts count as the bound has, so `1.30` stands for 1.30.2 and for 1.30.0-dev too. */
function compare(version: string, bound: string): number {
  const parts = version.split(/[.+-]/);
  return bound.split('.').reduce((order, part, i) => order || Number(parts[i] ?? 0) - Number(part), 0);
}

const isWithin = (version: string, [first, last]: VersionRange): boolean =>
  compare(version, first) >= 0 && compare(version, last) <= 0;

/** By package. The manifest is asked first, as not every runtime exports its version. */
function versionsOf(entry: AdapterEntry, runtime: unknown, file: string | undefined): Record<string, unknown> {
  const manifest = file === undefined ? undefined : manifestAbove(file);
  if (manifest && entry.tested?.[manifest.name]) return { [manifest.name]: manifest.version };
  return entry.exportedVersions?.(Object(runtime)) ?? {};
}

/** What to tell the user. Undefined if the version is a tested one, or cannot be told. */
export function untestedVersion(entry: AdapterEntry, runtime: unknown, file: string | undefined): string | undefined {
  for (const [name, version] of Object.entries(versionsOf(entry, runtime, file))) {
    const range = entry.tested?.[name];
    if (!range || typeof version !== 'string' || isWithin(version, range)) continue;
    const tested = [...new Set(range)].join(' to ');
    return `${name} ${version} is not a tested version (${tested}). It is recorded, but tensors may be missing`;
  }
  return undefined;
}
