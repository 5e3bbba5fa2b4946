// The hooks for `module.register`, which runs this file on the loader's thread.
import type { LoadHook } from 'node:module';
import { withReport } from './self-report.js';

let esModules: readonly string[] = [];

export function initialize(names: readonly string[]): void {
  esModules = names;
}

export const load: LoadHook = async (url, context, next) =>
  withReport(url, await next(url, context), { esModules, packages: [] });
