// Module customization hooks. Under `module.register` this file runs on the loader's thread, so it imports nothing.
import type { LoadFnOutput, LoadHook, ResolveFnOutput, ResolveHook } from 'node:module';

export interface LoaderData {
  readonly packages: readonly string[];
  readonly registryKey: string;
}

const INSTALLED = /.*\/node_modules\/((?:@[^/]+\/)?[^/]+)\//;

interface Importer {
  readonly parentURL?: string;
}

const watched = new Set<string>();
const packageAt = new Map<string, string>();
let registryKey = '';

export function initialize(data: LoaderData): void {
  for (const name of data.packages) watched.add(name);
  registryKey = data.registryKey;
}

function noted(specifier: string, { parentURL = '' }: Importer, resolved: ResolveFnOutput): ResolveFnOutput {
  // vitest resolves a test's imports itself, and hands Node the path of the package's entry. A path that the package
  // itself imports is not its entry.
  const owner = INSTALLED.exec(specifier)?.[1];
  const name = owner === INSTALLED.exec(parentURL)?.[1] ? specifier : (owner ?? specifier);
  if (watched.has(name)) packageAt.set(resolved.url, name);
  return resolved;
}

/** The report is appended, so the module keeps its URL, its exports and its line numbers. */
export function withReport(source: string, url: string, name: string, registryKey: string): string {
  // It has passed another of the hooks, and a name cannot be imported twice.
  if (source.includes('__tensordump')) return source;
  const [self, key, packageName] = [url, registryKey, name].map((value) => JSON.stringify(value));
  return `${source}\n;import * as __tensordump from ${self};globalThis[Symbol.for(${key})]?.loaded(${packageName}, __tensordump, ${self});`;
}

function reporting(url: string, loaded: LoadFnOutput): LoadFnOutput {
  const name = packageAt.get(url);
  const { format, source } = loaded;
  if (name === undefined || format !== 'module' || !source) return loaded;
  packageAt.delete(url);
  const text = typeof source === 'string' ? source : new TextDecoder().decode(source);
  return { ...loaded, source: withReport(text, url, name, registryKey) };
}

export const resolve: ResolveHook = async (specifier, context, next) =>
  noted(specifier, context, await next(specifier, context));

export const load: LoadHook = async (url, context, next) => reporting(url, await next(url, context));

type Next<Output> = (subject: string, context: unknown) => Output;

/** The same hooks, for `module.registerHooks`. */
export function inThreadHooks(data: LoaderData): object {
  initialize(data);
  return {
    resolve: (specifier: string, context: Importer, next: Next<ResolveFnOutput>) =>
      noted(specifier, context, next(specifier, context)),
    load: (url: string, context: unknown, next: Next<LoadFnOutput>) => reporting(url, next(url, context)),
  };
}
