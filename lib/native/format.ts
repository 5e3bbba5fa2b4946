// The numbers of native/format that both the recorder and the reader use.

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
} as const;

/** What a task does with a NaN that it is given and does not put out. The low bits of its traits are an index here. */
export const NAN_USES = ['computes', 'ignores', 'discards'] as const;
export type NaNUse = (typeof NAN_USES)[number];
export const TASK_TRAIT = { nanUse: 3, replayed: 4, ownCount: 8 } as const;

/**
 * How an operand is recorded: by a name in `reads`, as an input, not at all, or as an input whose runtime knows that no
 * recorded task made it.
 */
export const EDGE_KINDS = ['named', 'copied', 'omitted', 'outside'] as const;
export type EdgeKind = (typeof EDGE_KINDS)[number];
export const END_FLAG = { failed: 1, lacksOutputs: 2 } as const;
export const MOST_EDGES = 512;

export const ROLES = ['value', 'input', 'output'] as const;

/** The model of the operations that run between one model's step and the next. */
export const EAGER_MODEL = 'eager';

export const STATUSES = ['running', 'complete', 'aborted', 'killed', 'failed'] as const;
export type Status = (typeof STATUSES)[number];

/** The JSON in a stream's `state` file. */
export interface Identity {
  runId: string;
  host: string;
  pid: number;
  thread: number;
  rank: number;
  level: 'marked' | 'stats' | 'full';
  /** Milliseconds since 1970. */
  startedAt: number;
  /** The stream of the `tensordump run` that this one ran under. That stream names itself here. */
  supervisor?: string;
}
