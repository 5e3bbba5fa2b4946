// What a comparison has to say. The command, the snapshot matcher and the viewer all print this list.
import { disagreementFindings, jumpFinding, nanFinding } from './findings/causes.js';
import type { DiffFacts } from './findings/facts.js';
import { pairingFindings, sideFindings } from './findings/gaps.js';
import { verdictOf } from './findings/verdict.js';
import { SIDES } from './partners.js';
import type { DiffFinding } from './report.js';

/** The most important first. The first is the answer, and says what was not looked at. */
export function findingsOf(facts: DiffFacts): DiffFinding[] {
  const rest = [
    jumpFinding(facts),
    ...disagreementFindings(facts),
    nanFinding(facts),
    ...SIDES.flatMap((side) => sideFindings(side, facts)),
    ...pairingFindings(facts),
  ].filter((found) => !!found);
  return [verdictOf(facts, rest), ...rest];
}
