// Apart from the table of options, which a page does not need.
import type { CollectorOptions } from './options.js';

export const DEFAULTS = {
  dir: 'tensor-dumps',
  level: 'full',
  bufferBytes: 64 * 2 ** 20,
  onFull: 'block',
  stallTimeoutMs: 10_000,
  hangWarningMs: 60_000,
} as const satisfies CollectorOptions;

/** A wait is given up after this many checks, and not by the clock, which a program that blocks its thread would run down. */
export const STALL_CHECKS = 8;
