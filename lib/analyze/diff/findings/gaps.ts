// What could not be compared, and how the rest was paired.
import { plural } from '../../../format.js';
import type { Hole, StreamInfo } from '../../../read/dump.js';
import { processOf } from '../../describe.js';
import { byWhom, type Maybe, memberName } from '../../finding.js';
import type { DiffFinding, DiffTopic, SideReport } from '../report.js';
import { otherSide, SIDES, type Side } from '../sides.js';
import { type DiffFacts, finding, labelOf, listed, referenceOf } from './facts.js';
import { uncomparedOutputs } from './outputs.js';

const onlyIn = ({ report }: DiffFacts, side: Side): string[] => (side === 'a' ? report.onlyInA : report.onlyInB);

export function sideFindings(side: Side, facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, catalogs } = facts;
  const reference = referenceOf(facts);
  const { unpaired, converted, uncertain, status, dropped, overwritten, damaged } = report[side];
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
  const uncompared = reference === side && unpaired > 0 ? uncomparedOutputs(catalogs[otherSide(side)]) : [];
  const isNeeded = reference === null || uncompared.length > 0;
  const spare = reference !== null && reference !== side ? [...facts.spare[side]] : [];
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
    converted > 0 &&
      about(
        'note',
        'fine',
        `${plural(converted, 'inner value')} of ${label} had no partner, as a converter changed the nodes there`,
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
        // The user asked for eviction, so the pairs that it makes uncertain are no error.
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

export function pairingFindings(facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, names, matched } = facts;
  const { byStatistics, compared, notes, a, b } = report;
  const nameIn = (side: Side, stream: StreamInfo | null) =>
    (stream && memberName({ rank: stream.rank, process: stream }, report[side].processes)) || 'the only one';
  const matches = matched
    .filter((tracks) => tracks.a.stream && tracks.b.stream && tracks.a.stream.id !== tracks.b.stream.id)
    .map((tracks) => SIDES.map((side) => nameIn(side, tracks[side].stream)).join(' with '));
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
