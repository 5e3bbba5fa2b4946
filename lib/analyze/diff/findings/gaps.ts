// What could not be compared, and how the rest was paired.
import { plural } from '../../../format.js';
import type { Hole, StreamInfo } from '../../../read/dump.js';
import { processOf } from '../../describe.js';
import { byWhom, type Maybe, memberName } from '../../finding.js';
import type { DiffFinding, DiffTopic, SideReport } from '../report.js';
import { otherSide, SIDES, type Side } from '../sides.js';
import { type DiffFacts, finding, listed, referenceOf } from './facts.js';
import { uncomparedOutputs } from './outputs.js';

/** Tensors of one side that have no partner. */
export function unpairedFindings(side: Side, facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, catalogs, labels } = facts;
  const reference = referenceOf(facts);
  const { unpaired, converted, uncertain } = report[side];
  const found: DiffFinding[] = [];
  if (unpaired > 0) {
    const uncompared = reference === side ? uncomparedOutputs(catalogs[otherSide(side)]) : [];
    const text = `${plural(unpaired, 'tensor')} only in ${labels[side]}: ${listed(side === 'a' ? report.onlyInA : report.onlyInB)}`;
    const advice = `The model's output was not compared: ${listed(uncompared)}. --names FILE pairs other names.`;
    const caveats = [uncompared.length > 0 && report.compared > 0 && advice];
    found.push(finding('unpaired', !reference || uncompared.length > 0 ? 'error' : 'warning', text, { side, caveats }));
  }
  if (converted > 0) {
    const text = `${plural(converted, 'inner value')} of ${labels[side]} had no partner, as a converter changed the nodes there`;
    found.push(finding('note', 'fine', text, { side }));
  }
  const [spare, ...more] = reference === otherSide(side) ? facts.spare[side] : [];
  if (spare) {
    const who = whoIs(spare.stream, report[side]) + (more.length > 0 ? ` and ${more.length} more` : '');
    const text = `${labels[side]} has the same names${who}, which were not compared`;
    const caveats = ['A file is compared with one process. --pid and --thread choose it.'];
    found.push(finding('processes', 'error', text, { side, process: processOf(spare.stream), caveats }));
  }
  if (uncertain > 0) {
    const text = `${plural(uncertain, 'tensor')} of ${labels[side]} could not be paired, as a missing one may have had the same name`;
    const isStepless = reference === side && !catalogs[side].hasSteps;
    const caveats = [isStepless && 'Choose a step that the run has in full with --step.'];
    // The user asked for eviction, so the pairs that it makes uncertain are no error.
    const severity = report.a.overwritten + report.b.overwritten > 0 ? 'warning' : 'error';
    found.push(finding('uncertain', severity, text, { side, caveats }));
  }
  return found;
}

/** What one side lacks of its own run. */
export function lossFindings(side: Side, { report, catalogs, labels }: DiffFacts): Maybe<DiffFinding>[] {
  const { status, dropped, overwritten, damaged } = report[side];
  const { gaps, dump } = catalogs[side];
  /** It names the process, if there is only one that it concerns. */
  const loss = (topic: DiffTopic, streams: readonly StreamInfo[], before: string, after = '') => {
    const only = new Set(streams).size === 1 ? streams[0] : null;
    const text = `${labels[side]} ${before}${whoIs(only, report[side])}${after}`;
    return finding(topic, topic === 'evicted' ? 'warning' : 'error', text, { side, process: processOf(only) });
  };
  const having = (cause: Hole['cause']) => gaps.filter((gap) => gap.cause === cause).map(({ stream }) => stream);
  const unfinished = dump.streams.filter((stream) => stream.status !== 'complete');
  const [earlier, verify] = [', so the runs may have parted earlier', '; "tensordump check --verify" says more'];
  return [
    status !== 'complete' && loss('ending', unfinished, 'did not complete', `: its status is ${status}`),
    dropped > 0 && loss('dropped', having('dropped'), `dropped ${plural(dropped, 'tensor')}`, earlier),
    overwritten > 0 &&
      loss('evicted', having('overwritten'), `no longer has its first ${plural(overwritten, 'tensor')}`),
    damaged > 0 && loss('damaged', having('damaged'), `is damaged in ${plural(damaged, 'place')}`, verify),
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
  const statistics = `${plural(byStatistics, 'pair was', 'pairs were')} compared by statistics only, because the values were not kept`;
  const noted = (note: string) =>
    note === names.note ? finding('names', 'error', note.slice(0, -1)) : finding('note', 'warning', note.slice(0, -1));
  return [
    byStatistics > 0 && finding('statistics', 'warning', statistics),
    matches.length > 0 && finding('processes', 'fine', `Processes were paired by their tensors: ${listed(matches)}`),
    ...notes.map(noted),
    compared === 0 && a.unpaired > 0 && b.unpaired > 0 && finding('note', 'warning', hint),
  ];
}
