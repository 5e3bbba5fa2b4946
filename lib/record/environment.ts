import { resolve } from 'node:path';
import { TensorDumpCollector } from './collector.js';
import { setFallbackSource } from './current.js';
import { DEFAULTS } from './defaults.js';
import { type OptionName, parseOptions, type RunOptions, variableOf } from './options.js';
import { newRunId } from './placement.js';

/** Set by `tensordump run`, to the name of its own stream. */
export const SUPERVISOR_VARIABLE = 'TENSORDUMP_SUPERVISOR';

/** An empty variable counts as one that is not set. */
export const variableText = (name: OptionName): string | undefined => process.env[variableOf(name)] || undefined;

/** Windows has no addon. A project's scripts and tests must run there all the same, unrecorded. */
export const optionsFromEnvironment = (): RunOptions =>
  process.platform === 'win32' ? { level: 'off' } : parseOptions(variableText, variableOf);

type Variables = Record<string, string>;

/** Lists, as JSON, the variables that a run set for its own processes. The user set the others, for every run. */
const LIST_VARIABLE = 'TENSORDUMP_SET_BY_RUN';

/** Adds that list to the variables, so that a run inside this one can tell them from the user's. */
export const runVariables = (variables: Variables): Variables => ({
  ...variables,
  [LIST_VARIABLE]: JSON.stringify(variables),
});

/** Removes an outer run's variables from the environment, unless they have been changed since, and returns them. */
export function dropRunVariables(): Variables {
  const variables: Variables = JSON.parse(process.env[LIST_VARIABLE] || '{}');
  for (const [name, value] of Object.entries(variables)) if (process.env[name] === value) delete process.env[name];
  return variables;
}

interface EnvironmentRecording {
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
    collector ??= new TensorDumpCollector(options, { supervisor });
    return collector;
  });
  const recording = { asOptimized, timeoutMs, supervised: supervisor !== undefined };
  Object.defineProperty(globalThis, KEY, { value: recording });
  return recording;
}
