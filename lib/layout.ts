// Written by `npm run layout` from native/binding/layout.cpp. Change the C++, not this file.

/** The dtypes, by their numbers in a dump. */
export const DTYPE_NAMES = [
  'bool',
  'int2',
  'int4',
  'int8',
  'int16',
  'int32',
  'int64',
  'uint2',
  'uint4',
  'uint8',
  'uint16',
  'uint32',
  'uint64',
  'float16',
  'bfloat16',
  'float32',
  'float64',
  'complex64',
  'complex128',
  'float8_e4m3fn',
  'float8_e4m3fnuz',
  'float8_e5m2',
  'float8_e5m2fnuz',
  'float8_e8m0fnu',
  'float4_e2m1fn',
] as const;
export const MAX_NDIM = 64;

/** Where each statistic lies in the doubles that the kernels fill and dumps store. */
export const STAT = {
  count: 0,
  nan: 1,
  posInf: 2,
  negInf: 3,
  zeros: 4,
  firstNaN: 5,
  firstInf: 6,
  min: 7,
  max: 8,
  mean: 9,
  std: 10,
} as const;
export const STAT_FIELDS = 11;
export const FORMAT_VERSION = 2;

/** The kinds of frame. */
export const KIND = {
  pad: 1,
  tensor: 2,
  piece: 3,
  begin: 4,
  end: 5,
  drop: 6,
  skip: 7,
  filter: 8,
  note: 9,
  disagreement: 10,
  source: 11,
  backend: 12,
} as const;

/** The byte at which each field of a frame's head lies. */
export const AT = {
  version: 6,
  kind: 7,
  position: 8,
  headBytes: 16,
  payloadBytes: 20,
  payloadChecksum: 24,
  step: 28,
  time: 32,
  stats: 40,
  dtype: 128,
  codec: 129,
  role: 130,
  ndim: 131,
  flags: 132,
  sequence: 136,
  task: 144,
  source: 152,
  tensorLabel: 160,
  value: 40,
  detail: 48,
  eventLabel: 56,
} as const;
export const HEADER_BYTES = 40;
export const TENSOR_FLAG = { hasValues: 1, shared: 2, hasStrides: 4, marked: 8, partial: 16, replayed: 32 } as const;
export const ROLES = ['value', 'input', 'output'] as const;

/** What a task does with a NaN that it is given and does not put out. */
export const NAN_USES = ['computes', 'ignores', 'discards'] as const;

/** Masks for the `detail` of a TaskBegin. */
export const TASK_TRAIT = { nanUse: 3, replayed: 4, ownCount: 8 } as const;
export const END_FLAG = { failed: 1, lacksOutputs: 2 } as const;

/** The bits of a batch's column of `traits`. */
export const TRAIT = { nan: 1, inf: 2, float: 4, partial: 8, blank: 16 } as const;

/** How an operand of a task is recorded. */
export const EDGE_KINDS = ['named', 'copied', 'omitted', 'outside'] as const;
export const MOST_EDGES = 512;
export const DROP_REASONS = ['none', 'bufferFull', 'maxBytes', 'freeSpace', 'failure'] as const;

/** The byte at which each field of the `state` file lies. */
export const STATE_AT = {
  version: 8,
  segmentBytes: 16,
  arenaBytes: 24,
  evicts: 32,
  fixedChecksum: 40,
  finalChecksum: 48,
  sealed: 64,
  stored: 128,
  head: 192,
  offered: 200,
  recorded: 208,
  lastDropReason: 216,
  lostTaskEnds: 224,
  status: 256,
  reason: 264,
  identity: 1024,
  tasks: 2048,
  watched: 232,
  wentWrong: 240,
  keptSteps: 248,
} as const;
export const STEP_COUNT = { watched: 0, wentWrong: 1, kept: 2 } as const;
export const STATE_BYTES = 16384;
export const TASK_SLOT = { step: 8, name: 16, bytes: 128 } as const;
export const STATUSES = ['running', 'complete', 'aborted', 'killed', 'failed'] as const;

/** The array of numbers that `record` and `beginTask` read. */
export const SLOT = {
  dtype: 0,
  role: 1,
  flags: 2,
  step: 3,
  task: 4,
  offset: 5,
  ndim: 6,
  identity: 7,
  result: 8,
  heldAt: 9,
  extents: 10,
} as const;
export const FLAG = { keepValues: 1, marked: 2, partial: 4, strided: 8, replayed: 16, held: 32 } as const;
export const RESULT = { taken: 1, sawNaN: 2, bufferGone: 4 } as const;
export const MAX_NAME_BYTES = 4096;
export const MAX_DETAILS_BYTES = 16384;

/** The fields of a comparison's rule, in the order in which the kernel takes them. */
export const RULE_FIELDS = [
  'atol',
  'rtol',
  'atolPerScale',
  'reach',
  'leastScale',
  'grain',
  'steady',
  'noise',
  'scatter',
  'fewest',
] as const;

/** Where each result of a comparison lies. `worstA` and `worstB` take two doubles each. */
export const OUTCOME = {
  faultA: 0,
  faultB: 1,
  differing: 2,
  maxAbs: 3,
  maxRel: 4,
  cosine: 5,
  snr: 6,
  error: 7,
  atol: 8,
  driftKind: 9,
  driftAmount: 10,
  driftAxis: 11,
  driftIndex: 12,
  mayBeCancellation: 13,
  worstIndex: 14,
  worstA: 15,
  worstB: 17,
} as const;
export const OUTCOME_FIELDS = 19;
export const DRIFTS = ['none', 'scale', 'offset', 'noise', 'scatter', 'part', 'slice'] as const;
