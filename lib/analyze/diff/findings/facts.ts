import { type Maybe, finding as plainFinding } from '../../finding.js';
import type { Alignment } from '../align/align.js';
import type { PairTally } from '../compare/tally.js';
import type { DiffExplanation } from '../explain/explain.js';
import type { Pairing } from '../pair/pairing.js';
import type { DiffFinding, DiffReport, DiffTopic, PairReport } from '../report.js';
import type { Side, Sides } from '../sides.js';

/** What the findings are made from. */
export interface DiffFacts extends Pairing, DiffExplanation {
  readonly report: Omit<DiffReport, 'equal' | 'ok' | 'findings'>;
  readonly tally: PairTally;
  readonly isSnapshot: boolean;
  /** What the two sides are called. */
  readonly labels: Sides<string>;
  readonly alignment: Alignment | null;
}

type Details = Partial<Pick<DiffFinding, 'process' | 'side' | 'command'>> & { caveats?: Maybe<string>[] };

export function finding(
  topic: DiffTopic,
  severity: DiffFinding['severity'],
  text: string,
  details: Details = {},
): DiffFinding {
  const { side = null, command } = details;
  return { ...plainFinding(topic, severity, text, details), side, ...(command && { command }) };
}

/** The side that is a file, if the other is a run. The two then need not hold the same tensors. */
export function referenceOf({ report: { a, b }, isSnapshot }: DiffFacts): Side | null {
  return isSnapshot || a.kind === b.kind ? null : a.kind === 'file' ? 'a' : 'b';
}

export const listed = (names: readonly string[], most = 5): string =>
  names.slice(0, most).join(', ') + (names.length > most ? ', and more' : '');

export const processOfPair = ({ a, b }: PairReport) => a.process ?? b.process;
