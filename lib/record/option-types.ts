// The kinds of value that options take, each with its check and its way of being typed in a flag or a variable.

export interface OptionType<Value> {
  /** Finishes the sentence "expected ...". */
  readonly expected: string;
  /** The same for text, where that differs. */
  readonly expectedText?: string;
  accepts(value: unknown): value is Value;
  /** Turns text into something for `accepts` to judge. */
  parse(text: string): unknown;
}

function type<Value>(
  expected: string,
  accepts: (value: unknown) => boolean,
  parse: (text: string) => unknown = (text) => text,
  expectedText?: string,
): OptionType<Value> {
  return { expected, expectedText, accepts: (value): value is Value => accepts(value), parse };
}

const isWhole = (value: unknown, least: number): boolean => Number.isSafeInteger(value) && (value as number) >= least;
const isText = (value: unknown): value is string => typeof value === 'string' && value !== '' && !value.includes('\0');

/** A number times the factor of its unit; NaN for anything else. */
function quantity(text: string, units: Record<string, number>): number {
  const [, amount, unit] = /^((?:\d+\.?\d*|\.\d+)(?:e\+?\d+)?) *([a-z]*)$/.exec(text.trim().toLowerCase()) ?? [];
  return Object.hasOwn(units, unit) ? Number(amount) * units[unit] : Number.NaN;
}

const BYTE_UNITS: Record<string, number> = { '': 1, b: 1 };
for (const [index, prefix] of [...'kmgt'].entries()) {
  BYTE_UNITS[prefix] = BYTE_UNITS[`${prefix}b`] = 1000 ** (index + 1);
  BYTE_UNITS[`${prefix}i`] = BYTE_UNITS[`${prefix}ib`] = 1024 ** (index + 1);
}

const MILLISECONDS = { '': 1000, s: 1000, ms: 1, m: 60_000, min: 60_000, h: 3_600_000 };

/** What a timer can count: 24 days. */
const LONGEST_MS = 2 ** 31 - 1;

export const path = type<string>("a folder's path", isText);

export const runId = type<string>(
  'up to 64 characters of text',
  (value) => isText(value) && value.length <= 64 && !/\p{Cc}/u.test(value),
);

export const flag = type<boolean>(
  'true or false',
  (value) => typeof value === 'boolean',
  (text) => ({ '1': true, true: true, '0': false, false: false })[text.trim().toLowerCase()],
);

export const abortSignal = type<AbortSignal>(
  'an AbortSignal',
  (value) => typeof (value as AbortSignal | null)?.addEventListener === 'function' && 'aborted' in (value as object),
);

// biome-ignore lint/suspicious/noExplicitAny: the tensors are the runtime's own, whose types the program knows
export type Condition = (outputs: Record<string, any>, inputs: Record<string, any>) => boolean;

export const condition = type<Condition>('a function', (value) => typeof value === 'function');

export const splitGlobs = (text: string): string[] => text.split(',').map((glob) => glob.trim());

export const globs = type<string | readonly string[]>(
  'a glob or an array of globs',
  (value) => isText(value) || (Array.isArray(value) && value.every(isText)),
  splitGlobs,
  'globs with commas between them',
);

export const choice = <const Value extends string>(...values: Value[]): OptionType<Value> =>
  type(`one of ${values.join(', ')}`, (value) => values.includes(value as Value));

export const whole = (least: number): OptionType<number> =>
  type(
    `a whole number, ${least} or more`,
    (value) => isWhole(value, least),
    (text) => quantity(text, { '': 1 }),
  );

export const size = (least: number): OptionType<number> =>
  type(
    `a whole number of bytes, ${least} or more`,
    (value) => isWhole(value, least),
    (text) => Math.round(quantity(text, BYTE_UNITS)),
    `a size such as 500MB or 2GiB${least > 1 ? `, of ${least} bytes or more` : ''}`,
  );

export const duration = (least: 0 | 1): OptionType<number> =>
  type(
    `milliseconds, from ${least} to ${LONGEST_MS}`,
    (value) => typeof value === 'number' && value >= least && value <= LONGEST_MS,
    (text) => Math.ceil(quantity(text, MILLISECONDS)),
    `seconds${least > 0 ? ' above 0' : ''}, such as 30 or 0.5, up to 24 days`,
  );

export type StepList = string | number | readonly number[];
export type StepRange = readonly [first: number, last: number];

/** The ranges that `steps` stands for. A part that is not a step or a range gives NaN. */
export function stepRanges(given: StepList): StepRange[] {
  if (typeof given !== 'string') return [given].flat().map((step) => [step, step]);
  return given.split(',').map((part) => {
    const [, first, dash, last] = /^\s*(\d+)\s*(-?)\s*((?<=-\s*)\d+)?\s*$/.exec(part) ?? [];
    return [Number(first), dash ? Number(last ?? Infinity) : Number(first)];
  });
}

export const steps = type<StepList>('steps such as "3-5,9" or "100-", or an array of steps', (value) => {
  const ranges = stepRanges(value as StepList);
  return ranges.length > 0 && ranges.every(([first, last]) => isWhole(first, 0) && last >= first);
});
