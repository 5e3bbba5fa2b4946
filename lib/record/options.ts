import { checkKeys, TensorDumpError, unexpected } from '../errors.js';
import * as is from './option-types.js';
import { firstSampledStep } from './sampling.js';

export type Level = 'off' | 'watch' | 'marked' | 'stats' | 'full';

export interface CollectorOptions {
  /** Where run folders go. Default: `tensor-dumps`. */
  dir?: string;
  /**
   * `watch`: only the steps that go wrong. `marked`: marked tensors only. `stats`: statistics of all, values of the
   * marked. Default: `full`.
   */
  level?: Level;
  /** At level `watch`, also keep the steps for which this is true. It gets the step's tensors by name. */
  when?: is.Condition;
  /** Record only tensors with such names. In a glob, `*` matches any characters, `/` and `.` too. */
  include?: string | readonly string[];
  exclude?: string | readonly string[];
  /** Treat tensors with such names as marked. */
  mark?: string | readonly string[];
  /** Record only these steps, such as `'3-5,9'` or `[0, 10]`. */
  steps?: is.StepList;
  /** Record only steps 0, N, 2N and so on. */
  every?: number;
  /** The most that the arena between the program and the disk grows to. Default: 64 MiB. */
  bufferBytes?: number;
  /** `block`, the default, waits while the writer makes progress. `drop` never waits. */
  onFull?: 'block' | 'drop';
  /** Keep this much of the start of the run. */
  maxBytes?: number;
  /** Keep this much of the end of the run. */
  keepLastBytes?: number;
  /** The longest wait, anywhere, for a disk that makes no progress. Default: 10 s. */
  stallTimeoutMs?: number;
  /** Name a task that has been open this long; 0 is never. Default: 60 s. */
  hangWarningMs?: number;
  /** Finalizes the dump as aborted. */
  signal?: AbortSignal;
  /** This process's place in a job. Default: the launcher's `RANK` or its like, or 0. */
  rank?: number;
  /** Processes and machines with the same id are one run. Default: a new one. */
  runId?: string;
  /** Finalize and end the program, with status 1, at the first NaN. */
  exitOnNan?: boolean;
  /** Finalize and end the program, with status 0, when this step is over. */
  exitAfterStep?: number;
}

/** What `tensordump run` and the variables can set besides. */
export interface RunOptions extends CollectorOptions {
  asOptimized?: boolean;
  timeoutMs?: number;
}

export type OptionName = keyof RunOptions;

interface OptionRow<Value = unknown> {
  readonly type: is.OptionType<Value>;
  /** The flag of `run`, with its argument. The variable is named after it. */
  readonly flag?: string;
  readonly help?: string;
  readonly variable?: string;
  /** The constructor does not take it. */
  readonly runOnly?: true;
}

export const OPTIONS: { readonly [Name in OptionName]-?: OptionRow<NonNullable<RunOptions[Name]>> } = {
  level: {
    type: is.choice('off', 'watch', 'marked', 'stats', 'full'),
    flag: '--dump-tensor [level]',
    variable: 'TENSORDUMP_LEVEL',
    help: 'full (the default); watch: only the steps that go wrong; stats: statistics of all, values of the marked; marked: only the marked; off',
  },
  dir: { type: is.path, flag: '--dir <folder>', help: 'where run folders go (default: tensor-dumps)' },
  include: {
    type: is.globs,
    flag: '--include <globs>',
    help: 'only tensors with such names; * matches any characters',
  },
  exclude: { type: is.globs, flag: '--exclude <globs>', help: 'no tensors with such names' },
  mark: { type: is.globs, flag: '--mark <globs>', help: 'mark tensors with such names' },
  steps: { type: is.steps, flag: '--steps <list>', help: 'only these steps of each model, such as 3-5,9' },
  every: { type: is.whole(1), flag: '--every <n>', help: 'only steps 0, n, 2n and so on' },
  asOptimized: {
    type: is.flag,
    flag: '--as-optimized',
    help: 'record the graph that ONNX Runtime really executes',
    runOnly: true,
  },
  maxBytes: {
    type: is.size(1),
    flag: '--max-bytes <size>',
    help: 'keep this much of the start of the run, such as 2GB',
  },
  keepLastBytes: { type: is.size(64_000), flag: '--keep-last <size>', help: 'keep this much of the end of the run' },
  bufferBytes: {
    type: is.size(1),
    flag: '--buffer <size>',
    help: 'the most that the arena between the program and the disk grows to (default: 64MiB)',
  },
  onFull: {
    type: is.choice('block', 'drop'),
    flag: '--on-full <policy>',
    help: 'with the arena full, block (the default) waits for the disk, and drop never waits',
  },
  timeoutMs: {
    type: is.duration(1),
    flag: '--timeout <seconds>',
    help: 'end the command and all that it started after this long, with status 124',
    runOnly: true,
  },
  exitOnNan: { type: is.flag, flag: '--exit-on-nan', help: 'end the program at the first NaN, with status 1' },
  exitAfterStep: { type: is.whole(0), flag: '--exit-after-step <n>', help: 'end the program after this step' },
  hangWarningMs: {
    type: is.duration(0),
    flag: '--hang-warning <seconds>',
    help: 'name a task that has been open this long; 0 is never (default: 60)',
  },
  stallTimeoutMs: {
    type: is.duration(1),
    flag: '--stall-timeout <seconds>',
    help: 'the longest wait for a disk that makes no progress (default: 10)',
  },
  rank: { type: is.whole(0), flag: '--rank <n>', help: "this process's place in a job (default: RANK or its like)" },
  runId: { type: is.runId, flag: '--run-id <id>', help: 'processes and machines with the same id are one run' },
  when: { type: is.condition },
  signal: { type: is.abortSignal },
};

export const OPTION_ROWS = Object.entries(OPTIONS) as [OptionName, OptionRow][];

const OF_CONSTRUCTOR = OPTION_ROWS.flatMap(([name, { runOnly }]) => (runOnly ? [] : name));

export const flagOf = (name: OptionName): string => OPTIONS[name].flag?.split(' ')[0] ?? name;

export const variableOf = (name: OptionName): string =>
  OPTIONS[name].variable ?? `TENSORDUMP${flagOf(name).slice(1).replaceAll('-', '_').toUpperCase()}`;

type Contradiction = readonly [OptionName, OptionName, holds: (options: RunOptions) => boolean, why: string];

const isOff = (options: RunOptions): boolean => options.level === 'off';

const CONTRADICTIONS: readonly Contradiction[] = [
  ['maxBytes', 'keepLastBytes', () => true, 'one keeps the start of the run and the other its end'],
  ['level', 'exitOnNan', isOff, 'at level off no tensor is looked at'],
  ['level', 'exitAfterStep', isOff, 'at level off no step is counted'],
  ['steps', 'every', (options) => firstSampledStep(options) === Infinity, 'no step passes both'],
  [
    'steps',
    'exitAfterStep',
    (options) => firstSampledStep(options) > (options.exitAfterStep ?? Infinity),
    'the program would end before the first step that is recorded',
  ],
  [
    'hangWarningMs',
    'timeoutMs',
    ({ hangWarningMs = 0, timeoutMs = Infinity }) => hangWarningMs > timeoutMs,
    'the command would be ended before any warning',
  ],
];

/** Throws for options that contradict each other. `spell` names an option as the user wrote it. */
function checkTogether(options: RunOptions, spell: (name: OptionName) => string): void {
  const isSet = (name: OptionName): boolean => options[name] !== undefined && options[name] !== false;
  for (const [one, other, holds, why] of CONTRADICTIONS) {
    if (!isSet(one) || !isSet(other) || !holds(options)) continue;
    throw new TensorDumpError('OPTION', `${spell(one)} and ${spell(other)} contradict each other: ${why}`);
  }
}

/** The constructor's options, checked, without those that are undefined. */
export function checkedOptions(given: unknown): CollectorOptions {
  if (typeof given !== 'object' || given === null || Array.isArray(given)) {
    throw unexpected('OPTION', 'options', 'an object', given);
  }
  const entries = Object.entries(given).filter(([, value]) => value !== undefined);
  const options: CollectorOptions = Object.fromEntries(entries);
  checkKeys('OPTION', 'option', options, OF_CONSTRUCTOR);
  for (const [name, value] of entries) {
    const { type }: OptionRow = OPTIONS[name as OptionName];
    if (!type.accepts(value)) throw unexpected('OPTION', `option ${name}`, type.expected, value);
  }
  checkTogether(options, (name) => name);
  return options;
}

/** Options from the text of flags or variables. */
export function parseOptions(
  textOf: (name: OptionName) => string | undefined,
  spell: (name: OptionName) => string,
): RunOptions {
  const options: Record<string, unknown> = {};
  for (const [name, { type, flag }] of OPTION_ROWS) {
    const text = flag && textOf(name);
    if (text === undefined) continue;
    options[name] = type.parse(text);
    if (!type.accepts(options[name])) throw unexpected('OPTION', spell(name), type.expectedText ?? type.expected, text);
  }
  checkTogether(options, spell);
  return options;
}
