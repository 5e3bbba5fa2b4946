import { unexpected } from '../errors.js';
import type { RuntimeAdapter } from './adapter.js';
import type { AdapterEntry } from './adapters.js';
import { hookLoaders } from './hooks.js';
import { type Registry, sharedRegistry } from './registry.js';

function isAdapter(value: unknown): value is RuntimeAdapter {
  const { name, packages, attach } = Object(value);
  const listsPackages = Array.isArray(packages) && packages.every((item) => typeof item === 'string');
  return typeof name === 'string' && listsPackages && typeof attach === 'function';
}

function entryOf(adapter: unknown, { entries }: Registry): AdapterEntry {
  if (isAdapter(adapter)) {
    const { name, packages } = adapter;
    const entry = { name, packages, esModules: packages, load: () => adapter };
    entries.set(name, entry);
    return entry;
  }
  const known = entries.get(adapter as string);
  if (known) return known;
  const expected = `one of ${[...entries.keys()].join(', ')}, or { name, packages, attach }`;
  throw unexpected('ARGUMENT', 'adapter', expected, adapter);
}

/**
 * Captures a runtime into `currentCollector()`. Given the runtime's exports, it attaches at once, which a bundled program
 * needs. Without them it attaches when Node next loads one of the adapter's packages. A second call changes nothing.
 */
export function attach(adapter: 'onnx' | 'tfjs' | 'jax' | RuntimeAdapter, ...given: [runtime?: object]): void {
  const [runtime] = given;
  if (given.length > 0 && Object(runtime) !== runtime) {
    throw unexpected('ARGUMENT', 'runtime', "the exports of the runtime's package", runtime);
  }
  const registry = sharedRegistry();
  const entry = entryOf(adapter, registry);
  if (runtime) registry.attach(entry, runtime);
  else hookLoaders(registry);
}
