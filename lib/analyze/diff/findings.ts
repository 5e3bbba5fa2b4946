// What a comparison has to say. The command, the snapshot matcher and the viewer all print this list.
import { formatCount, plural } from '../../format.js';
import type { Hole, StreamInfo } from '../../read/dump.js';
import { printable } from '../../text.js';
import { processOf } from '../describe.js';
import { disagreementSentence } from '../disagreement.js';
import { byWhom, notLookedAt, taskLabel, whereabouts } from '../finding.js';
import type { Suspicion } from './blame.js';
import type { Catalog } from './catalog.js';
import type { Names } from './name-columns.js';
import type { Pairing } from './pairing.js';
import { SIDES, type Sides } from './partners.js';
import type { DiffFinding, DiffReport, DiffTopic, PairReport, Side, SideReport } from './report.js';
import { divergenceSentence, pairLabel, placeOf } from './wording.js';

/** What the findings are made from. */
export interface DiffFacts {
  readonly report: Omit<DiffReport, 'equal' | 'ok' | 'findings'>;
  readonly catalogs: Sides<Catalog>;
  readonly pairing: Pairing;
  readonly names: Names;
  readonly suspicion: Suspicion | null;
  readonly isBesideReplay: boolean;
  readonly firstAllNaN: PairReport | null;
  /** The side that is a file, if the other is a run and the two need not hold the same tensors. */
  readonly reference: Side | null;
  /** The run's outputs that were not compared, if the reference has tensors to spare. */
  readonly uncompared: readonly string[];
  readonly isSnapshot: boolean;
}

type Maybe<Value> = Value | false | null | undefined;
type Details = Partial<Pick<DiffFinding, 'process' | 'side' | 'brief'>> & { caveats?: Maybe<string>[] };

const SHOWN_NAMES = 5;
const QUANTIZED = ['int8', 'uint8', 'int4', 'uint4'] as const;

function finding(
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

const listed = (names: readonly string[]): string =>
  names.slice(0, SHOWN_NAMES).join(', ') + (names.length > SHOWN_NAMES ? ', and more' : '');

const labelOf = ({ isSnapshot }: DiffFacts, side: Side): string =>
  isSnapshot ? { a: 'the dump', b: 'the snapshot' }[side] : side.toUpperCase();

const onlyIn = ({ report }: DiffFacts, side: Side): string[] => (side === 'a' ? report.onlyInA : report.onlyInB);

const processOfPair = ({ a, b }: PairReport) => a.process ?? b.process;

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

/** Whether it keeps two sides from being equal. A run that did not complete may be equal as far as it came. */
export const isDifference = ({ severity, topic }: DiffFinding): boolean => severity === 'error' && topic !== 'ending';

function limitsOf(facts: DiffFacts): string[] {
  const { report, catalogs, names } = facts;
  const limits = SIDES.flatMap((side) => {
    const { gaps, selected, count, evidence, summary } = catalogs[side];
    const { unpaired, uncertain, status, damaged } = report[side];
    const holes = [
      ...gaps.filter(({ cause }) => cause !== 'overwritten' && cause !== 'damaged'),
      ...(gaps.some(({ cause }) => cause === 'overwritten') && summary.overwritten > 0
        ? [{ cause: 'overwritten' as const, reason: '', count: summary.overwritten }]
        : []),
      ...(damaged > 0 ? [{ cause: 'damaged' as const, reason: '', count: null }] : []),
    ];
    const phrases = [
      count === 0 && 'nothing was recorded',
      ...notLookedAt(holes),
      status !== 'complete' && `the run ${status === 'running' ? 'is still going' : 'did not complete'}`,
      selected < count - evidence &&
        `${formatCount(selected)} of ${plural(count - evidence, 'tensor was', 'tensors were')} selected`,
      report[side].notChosen > 0 && `${plural(report[side].notChosen, 'tensor is', 'tensors are')} of other processes`,
      unpaired + uncertain > 0 && `${plural(unpaired + uncertain, 'tensor has', 'tensors have')} no partner`,
    ].filter(Boolean);
    return phrases.join(', ');
  });
  const [inA, inB] = limits;
  return [
    ...(inA === inB
      ? [inA && `in both, ${inA}`]
      : SIDES.map((side, i) => limits[i] && `in ${labelOf(facts, side)}, ${limits[i]}`)),
    names.unmatched.length > 0 && `${plural(names.unmatched.length, 'pair')} of names matched nothing`,
    report.byStatistics > 0 && `${plural(report.byStatistics, 'pair has', 'pairs have')} only statistics`,
  ].flatMap((limit) => limit || []);
}

function verdictOf(facts: DiffFacts, others: readonly DiffFinding[]): DiffFinding {
  const { report, pairing } = facts;
  const { firstDivergence: first, largestError: largest, compared, byStatistics, nanPairs } = report;
  const limits = limitsOf(facts);
  const limit = limits.length > 0 ? `. Not all was looked at: ${limits.join('; ')}` : '';
  if (first) {
    const lacksEarlier = SIDES.some((side) => report[side].overwritten + report[side].damaged > 0);
    return finding('divergence', 'error', `First divergence: ${pairLabel(first, report)}${limit}`, {
      brief: divergenceSentence(first, report) + limit,
      process: processOfPair(first),
      caveats: [
        lacksEarlier && 'The runs may have parted earlier, in what was evicted or damaged.',
        pairing.matched.length > 1 &&
          first.role !== 'output' &&
          'If the runs shared out their work differently, no process has a true partner.',
      ],
    });
  }
  if (compared === 0) return finding('verdict', 'error', `Nothing was compared${limit}`);

  const errorless = byStatistics > 0 ? ' by their values or statistics' : ' exactly';
  const how = byStatistics === compared ? ' by their statistics' : largest ? ' within the tolerance' : errorless;
  const which =
    nanPairs === compared
      ? nanPairs === 1
        ? 'it is'
        : 'they are'
      : `${formatCount(nanPairs)} of them ${nanPairs === 1 ? 'is' : 'are'}`;
  const nan = nanPairs > 0 ? `, but ${which} all NaN on both sides` : '';
  const isEqual = !others.some(isDifference);
  const sentence = (manner: string) =>
    `${isEqual ? 'Equal' : 'Not equal'}: ${plural(compared, 'pair agrees', 'pairs agree')}${manner}${nan}` +
    `${isEqual ? '' : `, ${nan ? 'and' : 'but'} some tensors could not be compared`}${limit}`;
  return finding('verdict', !isEqual ? 'error' : limit || nan ? 'warning' : 'fine', sentence(how), {
    brief: how === ' exactly' ? sentence('') : undefined,
  });
}

function jumpFinding(facts: DiffFacts): Maybe<DiffFinding> {
  const { report, suspicion } = facts;
  if (!suspicion || !report.firstDivergence) return null;
  const { task, op, output, between, byStatistics } = suspicion;
  const operation = taskLabel({ name: task, op }) + placeOf(output, report);
  const earlier =
    between === 1
      ? 'the operation before it, whose output was'
      : `one of the ${between} operations before it, whose outputs were`;
  const text =
    between === 0
      ? `The error jumps in ${operation}, although its inputs agree`
      : `The error begins in ${operation} or in ${earlier} not compared`;
  return finding('jump', 'warning', text, {
    process: processOfPair(output),
    caveats: [
      output.b.task &&
        output.a.task === task &&
        output.b.task !== task &&
        `In ${labelOf(facts, 'b')} that output is from ${output.b.task}.`,
      output.order > report.firstDivergence.order && 'It does not explain the first divergence, which is earlier.',
      output.equal && 'It is within the tolerance there, and passes it later.',
      byStatistics && 'Its inputs were compared by statistics only, which can miss an earlier fault.',
    ],
  });
}

function disagreementFindings(facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, catalogs, pairing, isBesideReplay } = facts;
  const found = SIDES.flatMap((side) => {
    const { disagreements, replays, vocabulary } = catalogs[side];
    const outputs = [...replays.keys()].filter((at) => catalogs[side].isSelected(at));
    const compared = new Set(
      outputs.filter((at) => pairing.partners[side][at] >= 0).map((at) => catalogs[side].nameAt(at)),
    );
    return disagreements.map((event) => {
      const { stream, step, outputs: names } = event;
      const where = `${whereabouts({ step, rank: stream.rank, process: stream }, report[side].processes)}, in ${labelOf(facts, side)}`;
      // Then the pairs that agree are of a replay which is known not to be what the program did.
      const isUnchecked =
        !facts.isSnapshot && report.replayed > 0 && !names.some((name) => compared.has(vocabulary.idOf(name)));
      return finding('disagreement', isUnchecked ? 'error' : 'warning', disagreementSentence(event, where), {
        process: processOf(stream),
        side,
        caveats: [isUnchecked && "What the program got was not compared, and the inner values are the replay's."],
      });
    });
  });
  const first = report.firstDivergence;
  const text = `No node is blamed for ${first?.name}: the difference may lie between a program and its replay, by optimization or rounding`;
  const isUnexplained = first && isBesideReplay && found.length === 0 && !facts.suspicion;
  const isQuantized = SIDES.some((side) => QUANTIZED.some((dtype) => catalogs[side].replayedDtypes.has(dtype)));
  const caveats = [isQuantized && 'The model is quantized, so one rounding can become a whole step of quantization.'];
  return [
    ...found,
    isUnexplained && finding('disagreement', 'warning', text, { process: processOfPair(first), caveats }),
  ];
}

function nanFinding({ report, firstAllNaN: first }: DiffFacts): Maybe<DiffFinding> {
  if (!first) return null;
  const text = `${plural(report.nanPairs, 'pair is', 'pairs are')} all NaN on both sides, first ${pairLabel(first, report)}`;
  return finding('nan', 'warning', text, {
    process: processOfPair(first),
    caveats: ['"tensordump check" says where the NaN comes from.'],
  });
}

function sideFindings(side: Side, facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, catalogs, pairing, reference, uncompared } = facts;
  const { unpaired, uncertain, status, dropped, overwritten, damaged } = report[side];
  const label = labelOf(facts, side);
  const about = (topic: DiffTopic, severity: DiffFinding['severity'], text: string, ...caveats: Maybe<string>[]) =>
    finding(topic, severity, text, { side, caveats });
  /** It names the process, if there is only one that it concerns. */
  const within = (topic: DiffTopic, streams: readonly StreamInfo[], before: string, after = '') => {
    const only = new Set(streams).size === 1 ? streams[0] : null;
    const text = before + whoIs(only, report[side]) + after;
    return finding(topic, topic === 'evicted' ? 'warning' : 'error', text, { side, process: processOf(only) });
  };
  const { gaps, dump } = catalogs[side];
  const having = (cause: Hole['cause']) => gaps.filter((gap) => gap.cause === cause).map(({ stream }) => stream);
  const unfinished = dump.streams.filter((stream) => stream.status !== 'complete');
  const isNeeded = reference === null || (reference === side && uncompared.length > 0);
  const spare = reference !== null && reference !== side ? [...pairing.spare[side]] : [];
  return [
    unpaired > 0 &&
      about(
        'unpaired',
        isNeeded ? 'error' : 'warning',
        `${plural(unpaired, 'tensor')} only in ${label}: ${listed(onlyIn(facts, side))}`,
        isNeeded &&
          reference &&
          report.compared > 0 &&
          `The model's output was not compared: ${listed(uncompared)}. --names FILE pairs other names.`,
      ),
    spare.length > 0 &&
      finding(
        'processes',
        'error',
        `${label} has the same names${whoIs(spare[0].stream, report[side])}${spare.length > 1 ? ` and ${spare.length - 1} more` : ''}, which were not compared`,
        {
          side,
          process: processOf(spare[0].stream),
          caveats: ['A file is compared with one process. --pid and --thread choose it.'],
        },
      ),
    uncertain > 0 &&
      about(
        'uncertain',
        // An eviction was asked for, and what it cuts through is lost with it.
        report.a.overwritten + report.b.overwritten > 0 ? 'warning' : 'error',
        `${plural(uncertain, 'tensor')} of ${label} could not be paired, as a missing one may have had the same name`,
        reference === side && !catalogs[side].hasSteps && 'Choose a step that the run has in full with --step.',
      ),
    status !== 'complete' && within('ending', unfinished, `${label} did not complete`, `: its status is ${status}`),
    dropped > 0 &&
      within(
        'dropped',
        having('dropped'),
        `${label} dropped ${plural(dropped, 'tensor')}`,
        ', so the runs may have parted earlier',
      ),
    overwritten > 0 &&
      within('evicted', having('overwritten'), `${label} no longer has its first ${plural(overwritten, 'tensor')}`),
    damaged > 0 &&
      within(
        'damaged',
        having('damaged'),
        `${label} is damaged in ${plural(damaged, 'place')}`,
        '; "tensordump check --verify" says more',
      ),
  ];
}

function whoIs(stream: StreamInfo | null, { processes }: SideReport): string {
  return stream ? byWhom({ rank: stream.rank, process: stream }, processes) : '';
}

function pairingFindings(facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, names, pairing } = facts;
  const { byStatistics, compared, notes, a, b } = report;
  const matches = pairing.matched
    .filter((tracks) => tracks.a.stream && tracks.b.stream && tracks.a.stream.id !== tracks.b.stream.id)
    .map((tracks) =>
      SIDES.map((side) => whoIs(tracks[side].stream, report[side]).replace(/^ (in|on) /, '') || 'the only one').join(
        ' with ',
      ),
    );
  const hint = 'If the two name their tensors differently, use --match order or --names FILE';
  return [
    byStatistics > 0 &&
      finding(
        'statistics',
        'warning',
        `${plural(byStatistics, 'pair was', 'pairs were')} compared by statistics only, because the values were not kept`,
      ),
    matches.length > 0 && finding('processes', 'fine', `Processes were paired by their tensors: ${listed(matches)}`),
    ...notes.map((note) =>
      finding(
        note === names.note ? 'names' : 'note',
        note === names.note ? 'error' : 'warning',
        note.replace(/\.$/, ''),
      ),
    ),
    compared === 0 && a.unpaired > 0 && b.unpaired > 0 && finding('note', 'warning', hint),
  ];
}
