// Names for what a dump stores. The numbers behind them are in layout.ts.
import { EDGE_KINDS, type NAN_USES, type STATUSES } from '../layout.js';

export type NaNUse = (typeof NAN_USES)[number];
export type EdgeKind = (typeof EDGE_KINDS)[number];
export type Status = (typeof STATUSES)[number];

/** An edge, encoded as a TaskBegin stores it. `source` is the sequence number of the tensor that it leads to, if any. */
export const edgeTo = (kind: EdgeKind, source = -1): number =>
  (source + 1) * EDGE_KINDS.length + EDGE_KINDS.indexOf(kind);

export function decodeEdge(edge: number): { kind: EdgeKind; source: number | null } {
  const source = Math.floor(edge / EDGE_KINDS.length) - 1;
  return { kind: EDGE_KINDS[edge % EDGE_KINDS.length], source: source < 0 ? null : source };
}

/** The model of the operations that run between one model's step and the next. */
export const EAGER_MODEL = 'eager';

/** A line of the user's own code. */
export interface SourceLine {
  readonly file: string;
  readonly line: number;
}

/** The JSON in a stream's `state` file. */
export interface Identity {
  runId: string;
  host: string;
  pid: number;
  thread: number;
  rank: number;
  level: 'watch' | 'marked' | 'stats' | 'full';
  /** Milliseconds since 1970. */
  startedAt: number;
  /** The stream of the `tensordump run` that this one ran under. That stream names itself here. */
  supervisor?: string;
}
