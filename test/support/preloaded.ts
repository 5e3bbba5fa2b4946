import { execFileSync } from 'node:child_process';
import { join } from 'node:path';
import { scratch } from './scratch.js';

/** Compiles a C file into a library for LD_PRELOAD, and returns its path. */
export function preloaded(source: string): string {
  const library = join(scratch(), 'preloaded.so');
  execFileSync('cc', ['-shared', '-fPIC', '-o', library, source]);
  return library;
}
