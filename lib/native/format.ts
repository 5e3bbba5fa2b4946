// The numbers of native/format that both the recorder and the reader use.

export const KIND = { pad: 1, tensor: 2, piece: 3, begin: 4, end: 5, drop: 6, skip: 7, filter: 8, note: 9 } as const;

export const ROLES = ['value', 'input', 'output'] as const;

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
