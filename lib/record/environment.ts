import { resolve } from 'node:path';
import type { TensorDumpCollector } from './collector.js';
import { collectorClass, setFallbackSource } from './current.js';
import { DEFAULTS, type OptionName, parseOptions, type RunOptions, variableOf } from './options.js';
import { newRunId } from './placement.js';
import { runVariables } from './run-variables.js';

/** Set by `tensordump run`, to the name of its own stream. */
export const SUPERVISOR_VARIABLE = 'TENSORDUMP_SUPERVISOR';

/** An empty variable counts as one that is not set. */
export const variableText = (name: OptionName): string | undefined => process.env[variableOf(name)] || undefined;

/** Windows has no addon. A project's scripts and tests must run there all the same, unrecorded. */
export const optionsFromEnvironment = (): RunOptions =>
  process.platform === 'win32' ? { level: 'off' } : parseOptions(variableText, variableOf);

export interface EnvironmentRecording {
  readonly asOptimized: boolean;
  /** Only `tensordump run` can keep to it. */
  readonly timeoutMs: number | undefined;
  /** True under `tensordump run`. */
  readonly supervised: boolean;
}

const KEY = Symbol.for('tensordump.environment');

/**
 * Makes `currentCollector` start a collector, set by the TENSORDUMP_* variables, when it is first called.
 * Returns nothing at level `off`. A second copy of this package gets the first one's.
 */
export function recordFromEnvironment(): EnvironmentRecording | undefined {
  if (Object.hasOwn(globalThis, KEY)) return Reflect.get(globalThis, KEY);
  const { asOptimized = false, timeoutMs, ...options } = optionsFromEnvironment();
  if (options.level === 'off') return undefined;

  // Workers and child processes join this run, whatever their working folder.
  options.dir = process.env[variableOf('dir')] = resolve(options.dir ?? DEFAULTS.dir);
  if (options.runId === undefined) {
    options.runId = newRunId();
    Object.assign(process.env, runVariables({ [variableOf('runId')]: options.runId }));
  }

  const supervisor = process.env[SUPERVISOR_VARIABLE] || undefined;
  let collector: TensorDumpCollector | undefined;
  setFallbackSource(() => {
    collector ??= new (collectorClass())(options, { supervisor });
    return collector;
  });
  const recording = { asOptimized, timeoutMs, supervised: supervisor !== undefined };
  Object.defineProperty(globalThis, KEY, { value: recording });
  return recording;
}
