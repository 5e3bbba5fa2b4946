// Which process of one run is which of the other. Only its tensors can tell: ids change, and so does who starts first.

import { TensorDumpError } from '../../../errors.js';
import type { DumpTensor } from '../../../read/dump.js';
import { unlessDamaged } from '../compare/batch.js';
import { bothSides, type Sides } from '../sides.js';
import type { Catalog } from './catalog.js';
import type { Occurrences } from './occurrences.js';
import { type DiffRow, isSelected } from './table.js';
import { HOLE, type Track } from './track.js';

/** The tensors that may pair with each other, as those of one name do, by their stream. */
export type Candidates = Sides<ReadonlyMap<Track, readonly DiffRow[]>>;

const MOST_COMBINATIONS = 2 ** 22;

/**
 * One number that is close for tensors whose statistics are, and NaN for one that holds a NaN. The weights are arbitrary.
 * They keep a change of one statistic from cancelling that of another.
 */
function digestOf(tensor: DumpTensor): number {
  // A file's statistics come from its values, which may be damaged.
  const stats = unlessDamaged(() => tensor.stats);
  if (!stats || stats.nan > 0) return Number.NaN;
  const { mean, std, min, max } = stats;
  return Math.min(Math.hypot(mean ?? 0, std ?? 0) + 0.37 * (mean ?? 0) + 0.19 * (max ?? 0) - 0.11 * (min ?? 0), 3e38);
}

/** By position. */
export function digestsOf(catalog: Catalog): Float32Array {
  const digests = new Float32Array(catalog.table.length);
  const read = catalog.reader();
  for (const row of catalog.table.where(isSelected)) digests[row.position] = digestOf(read(row));
  return digests;
}

/** From 0 for equal digests to 1. The root keeps many small differences from weighing less than one large one. */
function distance(x: number, y: number): number {
  if (x === y) return 0;
  const share = Math.abs(x - y) / (Math.abs(x) + Math.abs(y));
  return share >= 0 ? Math.sqrt(share) : Number(!Object.is(x, y));
}

/** B's stream for each of A's. The nearest two are matched first, and those that are equally near go by their order. */
export function matchProcesses(
  all: readonly Candidates[],
  occurrences: Occurrences,
  digests: Sides<Float32Array>,
): Map<Track, Track> {
  const { a, b } = bothSides((side) =>
    [...new Set(all.flatMap((named) => [...named[side].keys()]))].sort((x, y) => x.order - y.order),
  );
  if (a.length * b.length > MOST_COMBINATIONS) {
    const problem = `${a.length} processes are too many to pair with ${b.length}`;
    throw new TensorDumpError('LIMIT', `${problem}. Give each a rank, or select some with --pid.`);
  }

  /** The mean distance of their tensors, of which one with no partner counts as 1. NaN if none has a partner. */
  function costOf(trackA: Track, trackB: Track): number {
    let [sum, shared, sizeA, sizeB] = [0, 0, 0, 0];
    const outcome = {
      paired(inA: DiffRow, inB: DiffRow) {
        sum += distance(digests.a[inA.position], digests.b[inB.position]);
        shared++;
      },
    };
    for (const named of all) {
      const [inA = [], inB = []] = [named.a.get(trackA), named.b.get(trackB)];
      occurrences.pair(inA, inB, outcome);
      sizeA += inA.length;
      sizeB += inB.length;
    }
    if (shared === 0) return Number.NaN;
    // As when two steps of one run are compared.
    if (trackA.stream && trackA.stream.id === trackB.stream?.id) return -1;
    const lacking = (size: number, other: Track) => (other.holes & HOLE.lost ? 0 : size - shared);
    const unshared = lacking(sizeA, trackB) + lacking(sizeB, trackA);
    return (sum + unshared) / (shared + unshared);
  }

  const tracksAt = (at: number) => [a[Math.floor(at / b.length)], b[at % b.length]] as const;
  const costs = new Float64Array(a.length * b.length).map((_, at) => costOf(...tracksAt(at)));
  const possible = Uint32Array.from(costs.keys()).filter((at) => !Number.isNaN(costs[at]));
  const matches = new Map<Track, Track>();
  const taken = new Set<Track>();
  for (const at of possible.sort((x, y) => costs[x] - costs[y] || x - y)) {
    const [inA, inB] = tracksAt(at);
    if (matches.has(inA) || taken.has(inB)) continue;
    matches.set(inA, inB);
    taken.add(inB);
  }
  return matches;
}
