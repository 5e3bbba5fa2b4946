import type { NonFinite, Stats } from '../../tensor/stats.js';

/** What an operand may hold: one element's value where that is known, or else anything in its tensor's range. */
export interface ValueRange {
  readonly low: number;
  readonly high: number;
  readonly zero: boolean;
}

/** A weight that was not recorded, which it would have been if it were not finite. */
export const UNRECORDED: ValueRange = { low: -Number.MAX_VALUE, high: Number.MAX_VALUE, zero: true };

export const rangeOfValue = (value: number): ValueRange => ({ low: value, high: value, zero: value === 0 });

export function rangeOfStats({ min, max, posInf, negInf, zeros }: Stats): ValueRange {
  return { low: negInf ? -Infinity : (min ?? Infinity), high: posInf ? Infinity : (max ?? -Infinity), zero: zeros > 0 };
}

export const hasInf = ({ low, high }: ValueRange): boolean => low === -Infinity || high === Infinity;
const opposed = (a: ValueRange, b: ValueRange): boolean => a.high === Infinity && b.low === -Infinity;
const negated = ({ low, high, zero }: ValueRange): ValueRange => ({ low: -high, high: -low, zero });
const cancel = (a: ValueRange, b: ValueRange): boolean => opposed(a, b) || opposed(b, a);

export interface Cause {
  readonly text: string;
  /** Whether it takes an Inf in an input. */
  readonly needsInf: boolean;
}

type CauseRule = readonly [
  text: string,
  holds: (a: ValueRange, b: ValueRange, ...rest: ValueRange[]) => boolean,
  needsInf?: true,
];

export interface OperationKind {
  /** Its names in ONNX, TensorFlow.js, JAX and NumPy, in lower case and without separators. */
  readonly names: string;
  /** Each element of the output comes from the elements at the same place in the inputs, after broadcasting. */
  readonly elementwise?: true;
  /** It can make a +Inf of a -Inf. */
  readonly changesSigns?: true;
  /** The first rule that holds gives the cause. */
  readonly NaN?: readonly CauseRule[];
  readonly Inf?: readonly CauseRule[];
}

const OVERFLOW: CauseRule = ['overflow', () => true];
const NEGATIVE_ROOT: CauseRule = ['square root of a negative number', (a) => a.low < 0];
const INVERSE_OF_ZERO: CauseRule = ['division by zero', (a) => a.zero];

const KINDS: readonly OperationKind[] = [
  {
    names: 'log ln log2 log10',
    elementwise: true,
    NaN: [['log of a negative number', (a) => a.low < 0]],
    Inf: [['log of zero', (a) => a.zero]],
  },
  {
    names: 'log1p',
    elementwise: true,
    NaN: [['log of a negative number', (a) => a.low < -1]],
    Inf: [['log of zero', (a) => a.low <= -1]],
  },
  { names: 'sqrt', elementwise: true, NaN: [NEGATIVE_ROOT] },
  { names: 'rsqrt', elementwise: true, NaN: [NEGATIVE_ROOT], Inf: [INVERSE_OF_ZERO] },
  { names: 'reciprocal inv', elementwise: true, Inf: [INVERSE_OF_ZERO, OVERFLOW] },
  {
    names: 'div divide division realdiv truediv truedivide floordiv',
    changesSigns: true,
    elementwise: true,
    NaN: [
      ['0/0', (a, b) => a.zero && b.zero],
      ['Inf divided by Inf', (a, b) => hasInf(a) && hasInf(b), true],
    ],
    Inf: [['division by zero', (_, b) => b.zero], OVERFLOW],
  },
  { names: 'mod fmod rem remainder', elementwise: true, NaN: [['remainder of a division by zero', (_, b) => b.zero]] },
  {
    names: 'sub subtract minus squareddifference',
    changesSigns: true,
    elementwise: true,
    NaN: [['Inf minus Inf', (a, b) => cancel(a, negated(b)), true]],
    Inf: [OVERFLOW],
  },
  { names: 'add addv2 addn biasadd plus', elementwise: true, NaN: [['Inf minus Inf', cancel, true]], Inf: [OVERFLOW] },
  {
    names: 'mul multiply times',
    changesSigns: true,
    elementwise: true,
    NaN: [['0 times Inf', (a, b) => (a.zero && hasInf(b)) || (b.zero && hasInf(a)), true]],
    Inf: [OVERFLOW],
  },
  {
    names: 'pow power',
    changesSigns: true,
    elementwise: true,
    NaN: [['a negative number to a fractional power', (a) => a.low < 0]],
    Inf: [['zero to a negative power', (a, b) => a.zero && b.low < 0 && b !== UNRECORDED], OVERFLOW],
  },
  { names: 'exp expm1 exp2 sinh softplus cast castlike', elementwise: true, Inf: [OVERFLOW] },
  { names: 'square cosh', elementwise: true, changesSigns: true, Inf: [OVERFLOW] },
  { names: 'neg negative abs absolute', elementwise: true, changesSigns: true },
  { names: 'identity relu tanh sigmoid erf gelu clip', elementwise: true },
  {
    names: 'asin acos atanh arcsin arccos arctanh',
    elementwise: true,
    NaN: [['an argument outside -1 to 1', (a) => a.low < -1 || a.high > 1]],
  },
  { names: 'acosh arccosh', elementwise: true, NaN: [['an argument below 1', (a) => a.low < 1]] },
  { names: 'sin cos tan', elementwise: true, NaN: [['an infinite angle', hasInf, true]] },
  {
    names: 'softmax logsoftmax',
    NaN: [
      ['Inf minus Inf, in the softmax of a row that holds Inf', (a) => a.high === Infinity, true],
      ['softmax of a row that is all -Inf, as one that is wholly masked', (a) => a.low === -Infinity, true],
      ['overflow of exp, in a softmax that does not subtract the maximum', (a) => a.high > 88],
    ],
  },
  {
    names: 'batchnormalization batchnorm fusedbatchnorm',
    // The variance is the last argument.
    NaN: [
      [
        'square root of a negative variance',
        (...all) => !all.some(hasInf) && all.length > 2 && all[all.length - 1].low < 0,
      ],
    ],
  },
  {
    names: 'norm normalize layernorm layernormalization instancenormalization lpnormalization rmsnorm',
    NaN: [['0/0, in normalizing values that are all the same', (a) => a.low === a.high && !hasInf(a)]],
  },
  {
    names: 'sum reducesum mean reducemean cumsum',
    NaN: [['Inf minus Inf', (a, b) => opposed(a, a) || cancel(a, b), true]],
    Inf: [OVERFLOW],
  },
  {
    names:
      'matmul batchmatmul fusedmatmul gemm dot einsum dense linear conv conv2d fusedconv fusedconv2d convtranspose prod',
    changesSigns: true,
    NaN: [['Inf minus Inf, or 0 times Inf, in a sum of products', (...all) => all.some(hasInf), true]],
    Inf: [OVERFLOW],
  },
];

const KIND_BY_NAME = new Map(KINDS.flatMap((kind) => kind.names.split(' ').map((name) => [name, kind] as const)));

/** The kind that an op or a task's name suggests: `RealDiv`, `/encoder/Log_3`, `safeLog` and `log_softmax` all do. */
export function kindOf(name: string): OperationKind | undefined {
  const words = name
    .replace(/([a-z])([A-Z])/g, '$1 $2')
    .toLowerCase()
    .split(/[^a-z\d]+/)
    .filter((word) => /[a-z]/.test(word));
  // The last words are the operation, and those before them its place in the model.
  for (const count of [3, 2, 1]) {
    const ending = words.slice(-count).join('');
    const kind = KIND_BY_NAME.get(ending) ?? KIND_BY_NAME.get(ending.replace(/\d+$/, ''));
    if (kind) return kind;
  }
  return undefined;
}

/** The likely cause of a fault in an output whose dtype holds values up to `largest`. */
export function causeOf(
  fault: NonFinite,
  kind: OperationKind | undefined,
  operands: readonly ValueRange[],
  largest: number,
): Cause | null {
  const known = operands.filter((operand) => operand !== UNRECORDED);
  const [a, b = UNRECORDED, ...rest] = operands;
  const rule = kind?.[fault]?.find(([, holds]) => holds(a, b, ...rest));
  if (rule) return { text: rule[0], needsInf: rule[2] ?? false };
  if (known.some(hasInf)) return { text: 'arithmetic on an Inf', needsInf: true };
  if (known.some(({ low, high }) => Math.max(-low, high) > Math.sqrt(largest))) {
    return { text: fault === 'Inf' ? 'overflow' : 'overflow inside the operation', needsInf: false };
  }
  return null;
}

/**
 * The same on a back end that keeps float32 in half-precision textures. What overflows one is read back as an Inf on some
 * GPUs, and as a NaN on others. So a NaN with no other cause is an overflow, if the operation can have one.
 */
export function causeInHalf(
  fault: NonFinite,
  kind: OperationKind | undefined,
  operands: readonly ValueRange[],
): Cause | null {
  const cause = causeOf(fault, kind, operands, Infinity);
  const overflows = cause ? cause.text === OVERFLOW[0] : kind?.Inf?.includes(OVERFLOW);
  const text = "overflow of the back end's float16 textures, which hold no more than 65,504";
  return overflows ? { text, needsInf: false } : cause;
}
