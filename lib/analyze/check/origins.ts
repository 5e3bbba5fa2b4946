// The part of a report that tells where NaNs and Infs come from.

import type { DumpTensor } from '../../read/dump.js';
import type { NonFinite } from '../../tensor/stats.js';
import type { Dataflow } from '../dataflow.js';
import { holdsInf, holdsNaN } from '../describe.js';
import { operationLabel } from '../finding.js';
import type { Discard } from './discards.js';
import { explainFault, indexOf, indexOfOwnNaN, type Scanned } from './explain.js';
import { type Fate, type Fates, followNaNs, isEvidenceOnly } from './fates.js';
import { infOriginOf, infStarts } from './infs.js';
import { MainNaN } from './main-nan.js';
import { findOtherNaNs } from './other-nans.js';
import type { CheckReport, InfOrigin, Origin, Sighting } from './report.js';
import type { StreamScan } from './scan.js';
import { sourceOf } from './source.js';

const LISTED = 20;
/** After a NaN that no task made, one that a task makes is looked for in this many blocks. */
const REACH_FOR_LATER = 8;

export type Origins = Pick<
  CheckReport,
  'firstNaN' | 'firstInf' | 'nanOrigin' | 'otherNaNs' | 'bornLater' | 'discarded' | 'infOrigin' | 'infLedToNaN' | 'infs'
> & { firstNaNOfEachRank: readonly Sighting[] };

function sighting(fault: NonFinite, tensor: DumpTensor, index = indexOf(fault, tensor)): Sighting {
  const { name, step, task, rank } = tensor;
  return { name, step, task, rank, index };
}

/** How many tensors its stream had recorded in that step. */
function turnOf({ stream, sequence, step }: DumpTensor, graph: Dataflow): number {
  let turn = 0;
  for (const event of graph.eventsFrom(stream, sequence, -1)) {
    if (event.kind !== 'tensor') continue;
    if (event.step !== step) break;
    turn++;
  }
  return turn;
}

/**
 * The first of each rank, and the first of all before the others. A rank's processes share a clock. Ranks do not, so
 * the step decides, and then the turn in the step: a NaN that one rank sends to the others is in its tensors first.
 */
function firstOfEachRank<Item>(items: readonly Item[], tensorOf: (item: Item) => DumpTensor, graph: Dataflow): Item[] {
  const byTime = items.toSorted((a, b) => tensorOf(b).time - tensorOf(a).time);
  const firsts = [...new Map(byTime.map((item) => [tensorOf(item).rank, item])).values()];
  const keyed = firsts.map((item) => {
    const { step, rank } = tensorOf(item);
    return { item, step: step ?? 0, rank, turn: firsts.length > 1 ? turnOf(tensorOf(item), graph) : 0 };
  });
  return keyed.sort((a, b) => a.step - b.step || a.turn - b.turn || a.rank - b.rank).map(({ item }) => item);
}

function fatesOf({ stream, first }: StreamScan, scanned: Scanned): Fates[] {
  if (!first.NaN) return [];
  if (stream) return [followNaNs(scanned, stream, first.NaN.sequence)];
  return [{ main: { birth: { tensor: first.NaN } }, discarded: { count: 0, first: [] } }];
}

/** The first output with a NaN whose task has inputs, none of them with a NaN. */
function bornAfter({ stream, sequence }: DumpTensor, scanned: Scanned): Origin | null {
  const { scan, graph } = scanned;
  for (const event of graph.eventsFrom(stream, sequence + 1, 1, REACH_FOR_LATER)) {
    if (event.kind !== 'tensor' || event.role !== 'output' || !holdsNaN(event)) continue;
    if (scan.label !== undefined && event.label !== scan.label) continue;
    const later = graph.parentsOf(event).some(holdsNaN) ? null : explainFault('NaN', event, scanned).origin;
    if (later?.kind === 'born') return later;
  }
  return null;
}

/** Another NaN that may be the one to look at. */
function laterOrigin({ birth, rival, thinnedBy }: Fate, { kind }: Origin, scanned: Scanned): Origin | null {
  if (thinnedBy && rival)
    return explainFault('NaN', rival.tensor, scanned, rival.index ?? indexOfOwnNaN(rival.tensor, scanned)).origin;
  return kind === 'born' ? null : bornAfter(birth.tensor, scanned);
}

/**
 * Stops at the stream's NaN that matters, since later Infs cannot explain it. But at level `watch` an Inf under another
 * label is a fault of another request.
 */
function* tensorsWithInf(
  { stream, first, infs }: StreamScan,
  graph: Dataflow,
  nan?: DumpTensor,
): Generator<DumpTensor> {
  if (first.Inf) yield first.Inf;
  const end = nan?.sequence ?? Infinity;
  for (let at = 1; stream && at < infs.length && (infs[at] <= end || stream.level === 'watch'); at++) {
    const tensor = graph.tensorAt(stream, infs[at]);
    if (tensor && holdsInf(tensor) && (infs[at] <= end || tensor.label !== nan?.label)) yield tensor;
  }
}

export function findOrigins(scanned: Scanned): Origins {
  const { scan, graph } = scanned;
  const fates = scan.streams.flatMap((stream) => fatesOf(stream, scanned));
  const mains = fates.flatMap(({ main }) => main ?? []);
  const own = mains.filter((fate) => !isEvidenceOnly(fate));
  const firsts = firstOfEachRank(own.length > 0 ? own : mains, ({ birth }) => birth.tensor, graph);
  const sightings = firsts.map(({ birth }) => sighting('NaN', birth.tensor, birth.index));
  const nan = firsts.at(0) && new MainNaN(firsts[0], scanned);
  const ledToNaN = (inf: DumpTensor, repeats?: boolean) => {
    if (nan) return nan.comesFrom(inf, repeats);
    return scan.holes.size > 0 ? null : false;
  };

  const ends = new Map(own.map(({ birth: { tensor } }) => [tensor.stream, tensor]));
  const starts = scan.streams.flatMap((it) => infStarts(tensorsWithInf(it, graph, ends.get(it.stream)), graph));
  starts.sort((a, b) => Number(a.mask) - Number(b.mask) || a.tensor.time - b.tensor.time);
  const infs = starts.slice(0, LISTED).map(({ tensor, mask, count }): InfOrigin => {
    const located = { source: sourceOf(tensor, scanned), label: tensor.label };
    return { ...infOriginOf(tensor, scanned), ...located, mask, count, ledToNaN: ledToNaN(tensor, count > 1) };
  });
  const firstInfs = scan.streams.flatMap(({ first }) => first.Inf ?? []);
  const inf = firstOfEachRank(firstInfs, (tensor) => tensor, graph).at(0);

  const discards = fates.flatMap(({ discarded }) => discarded.first);
  const describeDiscard = ({ birth: { tensor, index }, guard }: Discard) => ({
    ...explainFault('NaN', tensor, scanned, index).origin,
    guard: guard ? operationLabel(guard) : null,
  });
  return {
    firstNaN: sightings.at(0) ?? null,
    firstInf: inf ? sighting('Inf', inf) : null,
    nanOrigin: nan?.origin ?? null,
    otherNaNs: nan ? findOtherNaNs(firsts[0], nan.origin, mains, scanned) : { count: 0, first: [], untraced: 0 },
    bornLater: nan ? laterOrigin(firsts[0], nan.origin, scanned) : null,
    discarded: {
      count: fates.reduce((total, { discarded }) => total + discarded.count, 0),
      first: discards.slice(0, LISTED).map(describeDiscard),
    },
    infOrigin: inf ? infOriginOf(inf, scanned) : null,
    infLedToNaN: inf ? ledToNaN(inf) : null,
    infs: { count: starts.length, first: infs },
    firstNaNOfEachRank: sightings,
  };
}
