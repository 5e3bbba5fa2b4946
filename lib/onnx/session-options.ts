// The options of a session that a dump stores and a replay applies. A dump may be someone else's, so both sides go
// through this list, on which nothing loads a library, writes a file or holds a path.

/** Gives what is allowed of a value, or undefined. */
type OptionRule = (value: unknown) => unknown;

interface WithProviders {
  readonly executionProviders?: readonly (string | { readonly name: string })[];
}

const MOST_ENTRIES = 32;

const isObject = (value: unknown): value is Record<string, unknown> => typeof value === 'object' && value !== null;

const flag: OptionRule = (value) => (typeof value === 'boolean' ? value : undefined);
const whole =
  (most: number): OptionRule =>
  (value) =>
    Number.isInteger(value) && (value as number) >= 0 && (value as number) <= most ? value : undefined;
const oneOf =
  (...words: string[]): OptionRule =>
  (value) =>
    words.find((word) => word === value);
/** A setting under `extra`, such as '1', true or 'ConstantFolding;PadFusion'. */
const setting: OptionRule = (value) => (!isObject(value) && /^[\w;,]{1,400}$/.test(String(value)) ? value : undefined);

/** The runtime reads `{ a: { b: 1 } }` as `{ 'a.b': 1 }`. */
function flattened(options: Record<string, unknown>, prefix = '', depth = 0): [string, unknown][] {
  return Object.entries(options).flatMap(([key, value]): [string, unknown][] =>
    isObject(value) && depth < 4 ? flattened(value, `${prefix}${key}.`, depth + 1) : [[prefix + key, value]],
  );
}

function allowed(rules: Record<string, OptionRule>, entries: [string, unknown][]): Record<string, unknown> {
  const checked = entries.map(([key, value]) => [key, Object.hasOwn(rules, key) ? rules[key](value) : undefined]);
  return Object.fromEntries(checked.filter(([, value]) => value !== undefined));
}

const PROVIDER: Record<string, OptionRule> = {
  name: oneOf('cpu', 'wasm', 'webgpu', 'webnn', 'webgl', 'cuda', 'tensorrt', 'dml', 'coreml', 'qnn', 'xnnpack'),
  deviceId: whole(1023),
  coreMlFlags: whole(0xffff),
  useArena: flag,
  preferredLayout: oneOf('NCHW', 'NHWC'),
};

const EXTRA: Record<string, OptionRule> = {
  'session.disable_prepacking': setting,
  'session.disable_quant_qdq': setting,
  'session.disable_double_qdq_remover': setting,
  'session.enable_quant_qdq_cleanup': setting,
  'session.qdq_matmulnbits_accuracy_level': setting,
  'session.qdqisint8allowed': setting,
  'session.set_denormal_as_zero': setting,
  'session.x64quantprecision': setting,
  'optimization.disable_specified_optimizers': setting,
  'optimization.enable_gelu_approximation': setting,
  'mlas.enable_gemm_fastmath_arm64_bfloat16': setting,
};

function provider(given: unknown): unknown {
  const kept = allowed(PROVIDER, Object.entries(isObject(given) ? given : { name: given }));
  return kept.name && Object.keys(kept).length > 1 ? kept : kept.name;
}

const isExtent = ([name, extent]: [string, unknown]): boolean => name.length <= 64 && whole(2 ** 53)(extent) === extent;

const SESSION: Record<string, OptionRule> = {
  graphOptimizationLevel: oneOf('disabled', 'basic', 'extended', 'layout', 'all'),
  executionMode: oneOf('sequential', 'parallel'),
  intraOpNumThreads: whole(256),
  interOpNumThreads: whole(256),
  enableCpuMemArena: flag,
  enableMemPattern: flag,
  executionProviders: (list) => (Array.isArray(list) ? list.slice(0, 8).map(provider).filter(Boolean) : undefined),
  freeDimensionOverrides: (value) =>
    isObject(value) ? Object.fromEntries(Object.entries(value).filter(isExtent).slice(0, MOST_ENTRIES)) : undefined,
  extra(value) {
    const settings = allowed(EXTRA, flattened(Object(value)));
    return Object.keys(settings).length > 0 ? settings : undefined;
  },
};

/** They do not bear on a session's values. */
const IMMATERIAL = /^(log|profile|enableProfiling$|optimizedModelFilePath$|preferredOutputLocation$)/;

export const allowedOptions = (options: unknown): Record<string, unknown> =>
  allowed(SESSION, Object.entries(Object(options)));

export const isCpu = (name: string): boolean => name === 'cpu' || name === 'wasm';

export const providersOf = ({ executionProviders = [] }: WithProviders): string[] =>
  executionProviders.map((provider) => (typeof provider === 'string' ? provider : provider.name));

/**
 * The provider that gets the first choice of nodes. The runtime asks the CPU last, wherever it stands in the list.
 * `webgl` is an engine of its own, which is used only if it comes first.
 */
export function leadingProvider(options: WithProviders): string | undefined {
  const [first, ...others] = providersOf(options);
  return (isCpu(first) && others.find((name) => !isCpu(name) && name !== 'webgl')) || first;
}

/** The same for the options in a dump, or the runtime's default. */
export function firstProvider(runtime: string | undefined, options: unknown): string {
  return leadingProvider(allowedOptions(options)) ?? (runtime === 'onnxruntime-web' ? 'wasm' : 'cpu');
}

/** The provider of a page's session, if its runtime has that one only in a browser. */
export function browserProvider(runtime: string | undefined, options: unknown): string | undefined {
  const first = firstProvider(runtime, options);
  return runtime === 'onnxruntime-web' && first.startsWith('web') ? first : undefined;
}

/** The names of the options that may bear on the values, and that `allowedOptions` leaves out. */
export function omittedOptions(options: Record<string, unknown>): string[] {
  const { extra, executionProviders, ...plain } = options;
  const unknownIn = (rules: Record<string, OptionRule>, entries: [string, unknown][]) =>
    entries.filter(([key, value]) => value !== undefined && !Object.hasOwn(rules, key)).map(([key]) => key);
  const providers = Array.isArray(executionProviders) ? executionProviders.filter(isObject) : [];
  return [
    ...unknownIn(SESSION, Object.entries(plain)).filter((key) => !IMMATERIAL.test(key)),
    ...unknownIn(EXTRA, flattened(Object(extra))),
    ...providers.flatMap((each) => unknownIn(PROVIDER, Object.entries(each))),
  ]
    .slice(0, MOST_ENTRIES)
    .map((key) => key.slice(0, 64));
}
