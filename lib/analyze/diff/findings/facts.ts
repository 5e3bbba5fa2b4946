import { printable } from '../../../text.js';
import type { Suspicion } from '../blame.js';
import type { Catalog } from '../catalog.js';
import type { Names } from '../name-columns.js';
import type { Pairing } from '../pairing.js';
import type { Sides } from '../partners.js';
import type { DiffFinding, DiffReport, DiffTopic, PairReport, Side } from '../report.js';

/** What the findings are made from. */
export interface DiffFacts {
  readonly report: Omit<DiffReport, 'equal' | 'ok' | 'findings'>;
  readonly catalogs: Sides<Catalog>;
  readonly pairing: Pairing;
  readonly names: Names;
  readonly suspicion: Suspicion | null;
  readonly isBesideReplay: boolean;
  /** How many pairs are outputs that no replay computed. */
  readonly ownOutputs: number;
  readonly firstAllNaN: PairReport | null;
  /** The side that is a file, if the other is a run and the two need not hold the same tensors. */
  readonly reference: Side | null;
  /** The run's outputs that were not compared, if the reference has tensors to spare. */
  readonly uncompared: readonly string[];
  readonly isSnapshot: boolean;
}

export type Maybe<Value> = Value | false | null | undefined;
type Details = Partial<Pick<DiffFinding, 'process' | 'side' | 'brief'>> & { caveats?: Maybe<string>[] };

export function finding(
  topic: DiffTopic,
  severity: DiffFinding['severity'],
  text: string,
  details: Details = {},
): DiffFinding {
  const { caveats = [], process = null, side = null, brief } = details;
  const said = caveats.flatMap((caveat) => (caveat ? printable(caveat) : []));
  return {
    topic,
    severity,
    text: printable(text),
    caveats: said,
    process,
    side,
    ...(brief && { brief: printable(brief) }),
  };
}

export const labelOf = ({ isSnapshot }: DiffFacts, side: Side): string =>
  isSnapshot ? { a: 'the dump', b: 'the snapshot' }[side] : side.toUpperCase();

export const processOfPair = ({ a, b }: PairReport) => a.process ?? b.process;
