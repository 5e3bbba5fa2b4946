// What a comparison has to say. The command, the snapshot matcher and the viewer all print this list.
import { describeBackend } from '../../../backend.js';
import { formatCount, plural } from '../../../format.js';
import { type Gap, limitSuffix, notLookedAt } from '../../finding.js';
import { isPaired } from '../pair/table.js';
import type { DiffFinding, PairReport } from '../report.js';
import { otherSide, SIDES, type Side } from '../sides.js';
import { pairLabel } from '../wording.js';
import { disagreementFindings, jumpFinding, nanFinding } from './causes.js';
import { providerCommand } from './commands.js';
import { drawsFinding, mayHideFault, unseenDrawsCaveat } from './draws.js';
import { type DiffFacts, finding, listed, processOfPair, referenceOf } from './facts.js';
import { lossFindings, pairingFindings, unpairedFindings } from './gaps.js';
import { alignmentFindings, inputLimits, partingFinding } from './inputs.js';
import { logitsFinding, modulesFinding, sourcesFinding } from './sources.js';

/** The most important first. The first is the answer, and says what was not looked at. */
export function findingsOf(facts: DiffFacts): DiffFinding[] {
  const first = facts.report.firstDivergence;
  const isOfDraws = !first && mayHideFault(facts);
  const rest = [
    jumpFinding(facts),
    facts.isWidespread && modulesFinding(facts),
    logitsFinding(facts),
    first && (facts.isWidespread || facts.isSparse) && divergenceFinding(first, facts, ''),
    partingFinding(facts),
    !isOfDraws && drawsFinding(facts),
    ...alignmentFindings(facts),
    ...disagreementFindings(facts),
    backendFinding(facts),
    nanFinding(facts),
    ...SIDES.flatMap((side) => [...unpairedFindings(side, facts), ...lossFindings(side, facts)]),
    ...pairingFindings(facts),
  ].filter((found) => !!found);
  return [(isOfDraws && drawsFinding(facts, limitSuffix(limitsOf(facts)))) || verdictOf(facts, rest), ...rest];
}

/** A file, or a run that names no back end, is not known to differ. */
function backendFinding(facts: DiffFacts): DiffFinding | false {
  const [a, b] = SIDES.map((side) => facts.report[side].backends.map(describeBackend).sort().join(' and '));
  const text = `The back ends differ: ${facts.labels.a} ran ${a}, and ${facts.labels.b} ran ${b}`;
  return a !== '' && b !== '' && a !== b && finding('backend', 'fine', text);
}

/** Whether it keeps two sides from being equal. A run that did not complete may be equal as far as it came. */
export const isDifference = ({ severity, topic }: DiffFinding): boolean => severity === 'error' && topic !== 'ending';

/** A file may hold just one of a job's ranks, and the others may then have no partners without that being an error. */
function uncomparedRanks(side: Side, facts: DiffFacts): string | false {
  const ranks = new Set(Array.from(facts.catalogs[side].scopes, ({ rank }) => rank));
  if (referenceOf(facts) !== otherSide(side) || ranks.size < 2) return false;
  for (const { scope } of facts.catalogs[side].table.where(isPaired)) ranks.delete(scope.rank);
  const names = listed([...ranks].sort((x, y) => x - y).map(String));
  return ranks.size > 0 && (ranks.size > 1 ? `ranks ${names} were not compared` : `rank ${names} was not compared`);
}

function limitsIn(side: Side, facts: DiffFacts): string {
  const { report, catalogs, isSnapshot } = facts;
  const { gaps, table, evidence } = catalogs[side];
  const { tensors, unpaired, uncertain, notChosen, status, overwritten, damaged } = report[side];
  const count = table.length - evidence;
  // The holes of these two kinds do not know how many tensors they took.
  const holes: Gap[] = gaps.filter(({ cause }) => cause !== 'overwritten' && cause !== 'damaged');
  if (overwritten > 0 && gaps.some(({ cause }) => cause === 'overwritten'))
    holes.push({ cause: 'overwritten', reason: '', count: overwritten });
  if (damaged > 0) holes.push({ cause: 'damaged', reason: '', count: null });
  const phrases = [
    table.length === 0 && 'nothing was recorded',
    ...notLookedAt(holes),
    status !== 'complete' && !isSnapshot && `the run ${status === 'running' ? 'is still going' : 'did not complete'}`,
    tensors < count && `${formatCount(tensors)} of ${plural(count, 'tensor was', 'tensors were')} selected`,
    notChosen > 0 && `${plural(notChosen, 'tensor is', 'tensors are')} of other processes`,
    uncomparedRanks(side, facts),
    unpaired > 0 && `${plural(unpaired, 'tensor has', 'tensors have')} no partner`,
    uncertain > 0 && `${plural(uncertain, 'tensor')} could not be paired`,
  ];
  return phrases.filter(Boolean).join(', ');
}

function limitsOf(facts: DiffFacts): string[] {
  const { report, names, labels } = facts;
  const [a, b] = SIDES.map((side) => limitsIn(side, facts));
  return [
    ...(a === b ? [a && `in both, ${a}`] : [a && `in ${labels.a}, ${a}`, b && `in ${labels.b}, ${b}`]),
    ...inputLimits(facts),
    report.random && `${plural(report.random.leftOut, 'pair follows', 'pairs follow')} from random numbers`,
    names.unmatched.length > 0 && `${plural(names.unmatched.length, 'pair')} of names matched nothing`,
    report.byStatistics > 0 && `${plural(report.byStatistics, 'pair has', 'pairs have')} only statistics`,
  ].flatMap((limit) => limit || []);
}

function divergenceFinding(first: PairReport, facts: DiffFacts, limit: string): DiffFinding {
  const { report, matched } = facts;
  const lacksEarlier = SIDES.some((side) => report[side].overwritten + report[side].damaged > 0);
  return finding('divergence', 'error', `First divergence: ${pairLabel(first, report)}${limit}`, {
    process: processOfPair(first),
    command: providerCommand(facts),
    caveats: [
      unseenDrawsCaveat(first, facts),
      lacksEarlier && 'The runs may have parted earlier, in what was evicted or damaged.',
      matched.length > 1 &&
        first.role !== 'output' &&
        'If the runs shared out their work differently, no process has a true partner.',
    ],
  });
}

function sparseFinding(facts: DiffFacts, limit: string): DiffFinding {
  const side = referenceOf(facts) ?? 'b';
  const share = `only ${formatCount(facts.report.compared)} of ${plural(facts.report[side].tensors, 'tensor')} in ${facts.labels[side]} could be paired`;
  return finding('verdict', 'error', `Not equal, but ${share}, too few to tell where the two part${limit}`, {
    caveats: ['--names FILE pairs tensors whose names differ.'],
  });
}

function verdictOf(facts: DiffFacts, others: readonly DiffFinding[]): DiffFinding {
  const { report } = facts;
  const { firstDivergence: first, largestError: largest, compared, byStatistics, nanPairs } = report;
  const limit = limitSuffix(limitsOf(facts));
  if (facts.isSparse) return sparseFinding(facts, limit);
  if (facts.isWidespread) return sourcesFinding(facts, limit);
  if (first) return divergenceFinding(first, facts, limit);
  if (compared === 0) return finding('verdict', 'error', `Nothing was compared${limit}`);

  const errorless = byStatistics > 0 ? ' by their values or statistics' : ' exactly';
  const whose = compared === 1 ? 'its' : 'their';
  const how = byStatistics === compared ? ` by ${whose} statistics` : largest ? ' within the tolerance' : errorless;
  const [all, verb] = nanPairs === 1 ? ['it', 'is'] : ['they', 'are'];
  const which = nanPairs === compared ? all : `${formatCount(nanPairs)} of them`;
  const nan = nanPairs > 0 ? `, but ${which} ${verb} all NaN on both sides` : '';
  const agreement = `${plural(compared, 'pair agrees', 'pairs agree')}${how}${nan}`;
  const isEqual = !others.some(isDifference);
  // What a running side lacks may be still to come.
  const isAwaited = ({ topic, side }: DiffFinding) =>
    topic === 'unpaired' && side !== null && report[otherSide(side)].status === 'running';
  if (!isEqual && others.filter(isDifference).every(isAwaited))
    return finding('verdict', 'warning', `No difference so far: ${agreement}${limit}`);
  const sentence =
    `${isEqual ? 'Equal' : 'Not equal'}: ${agreement}` +
    `${isEqual ? '' : `, ${nan ? 'and' : 'but'} some tensors could not be compared`}${limit}`;
  return finding('verdict', !isEqual ? 'error' : limit || nan ? 'warning' : 'fine', sentence);
}
