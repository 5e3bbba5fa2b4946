// Which process of one run is which of the other. Nothing but its tensors tells: ids change, and so does who starts first.
import { hasKind, TensorDumpError } from '../../errors.js';
import type { DumpTensor } from '../../read/dump.js';
import type { Catalog } from './catalog.js';
import type { Occurrences, Span } from './occurrences.js';
import { SIDES, type Sides } from './partners.js';
import { SHIFT, type Track } from './track.js';

/** The tensors that may pair with each other, as those of one name do, in a span for each stream. */
export interface Block extends Sides<ReadonlyMap<Track, Span>> {
  /** The streams of blocks with one group, such as a rank's model, are matched together. */
  readonly group: number;
}

const MOST_CANDIDATES = 2 ** 22;

/**
 * One number that is close for tensors whose statistics are, and NaN for one that holds a NaN. The weights are arbitrary.
 * They keep a change of one statistic from cancelling that of another.
 */
function digestOf(tensor: DumpTensor): number {
  try {
    const { nan, mean, std, min, max } = tensor.stats;
    const sum = Math.hypot(mean ?? 0, std ?? 0) + 0.37 * (mean ?? 0) + 0.19 * (max ?? 0) - 0.11 * (min ?? 0);
    return nan > 0 ? Number.NaN : Math.min(sum, 3e38);
  } catch (error) {
    // A file's statistics come from its values. The comparison reports the damage.
    if (hasKind(error, 'DAMAGED')) return Number.NaN;
    throw error;
  }
}

/** By position. */
function digestsOf(catalog: Catalog): Float32Array {
  const digests = new Float32Array(catalog.count);
  let position = -1;
  for (const event of catalog.events()) {
    if (event.kind === 'tensor' && ++position < catalog.count && catalog.isSelected(position))
      digests[position] = digestOf(event);
  }
  return digests;
}

/** From 0 for equal digests to 1. The root keeps many small differences from weighing less than one large one. */
function distance(x: number, y: number): number {
  if (x === y) return 0;
  const share = Math.abs(x - y) / (Math.abs(x) + Math.abs(y));
  return share >= 0 ? Math.sqrt(share) : Number(!Object.is(x, y));
}

function sumOfDistances(xs: Float32Array, ys: Float32Array): number {
  let sum = 0;
  for (let i = 0; i < xs.length; i++) sum += distance(xs[i], ys[i]);
  return sum;
}

/** How unlike each stream of A is to each of B, within one group. */
class Distances {
  readonly #tracks: Sides<Track[]>;
  readonly #sums: Float64Array;
  readonly #shared: Float64Array;

  /** `sizes` says how many tensors each stream has. */
  constructor(private readonly sizes: Sides<Map<Track, number>>) {
    const inOrder = (tracks: Iterable<Track>) => [...tracks].sort((x, y) => x.order - y.order);
    this.#tracks = { a: inOrder(sizes.a.keys()), b: inOrder(sizes.b.keys()) };
    const count = sizes.a.size * sizes.b.size;
    if (count > MOST_CANDIDATES) {
      const problem = `${sizes.a.size} processes are too many to pair with ${sizes.b.size}`;
      throw new TensorDumpError('LIMIT', `${problem}. Give each a rank, or select some with --pid.`);
    }
    this.#sums = new Float64Array(count);
    this.#shared = new Float64Array(count);
  }

  add(block: Block, occurrences: Occurrences, digests: Sides<Float32Array>): void {
    const layouts = new Map<string, number>();
    const [rows, columns] = SIDES.map((side) =>
      this.#tracks[side].flatMap((track, index) => {
        const span = block[side].get(track);
        if (!span) return [];
        const layout = occurrences.layoutOf(side, span);
        if (layout !== undefined && !layouts.has(layout)) layouts.set(layout, layouts.size);
        const positions = occurrences.lists[side].subarray(span.from, span.to);
        const values = Float32Array.from(positions, (position) => digests[side][position]);
        return { index, span, values, layout: layout === undefined ? -1 : layouts.get(layout) };
      }),
    );
    let at = 0;
    const measure = (inA: number, inB: number): void => {
      if (inA < 0 || inB < 0) return;
      this.#sums[at] += distance(digests.a[inA], digests.b[inB]);
      this.#shared[at]++;
    };
    for (const row of rows) {
      for (const column of columns) {
        at = row.index * this.#tracks.b.length + column.index;
        if (row.layout === -1 || row.layout !== column.layout) {
          occurrences.pair(row.span, column.span, measure);
        } else {
          this.#sums[at] += sumOfDistances(row.values, column.values);
          this.#shared[at] += row.values.length;
        }
      }
    }
  }

  /** The nearest two first. Those that are equally near go by their order. */
  matches(): Map<Track, Track> {
    const { a, b } = this.#tracks;
    const tracksAt = (at: number) => [a[Math.floor(at / b.length)], b[at % b.length]] as const;
    const costs = this.#sums.map((_, at) => this.#costOf(at, ...tracksAt(at)));
    const candidates = Uint32Array.from(costs.keys()).filter((at) => this.#shared[at] > 0);
    const matches = new Map<Track, Track>();
    const taken = new Set<Track>();
    for (const at of candidates.sort((x, y) => costs[x] - costs[y] || x - y)) {
      const [inA, inB] = tracksAt(at);
      if (matches.has(inA) || taken.has(inB)) continue;
      matches.set(inA, inB);
      taken.add(inB);
    }
    return matches;
  }

  #costOf(at: number, inA: Track, inB: Track): number {
    // As when two steps of one run are compared.
    if (inA.stream && inA.stream.id === inB.stream?.id) return -1;
    const shared = this.#shared[at];
    const lacking = (size = 0, other: Track) => (other.shifts & SHIFT.lost ? 0 : size - shared);
    const unshared = lacking(this.sizes.a.get(inA), inB) + lacking(this.sizes.b.get(inB), inA);
    return (this.#sums[at] + unshared) / (shared + unshared);
  }
}

/** For each group, B's stream for each of A's. The blocks are those that have several streams on a side. */
export function matchProcesses(
  blocks: () => Iterable<Block>,
  occurrences: Occurrences,
  catalogs: Sides<Catalog>,
): Map<number, Map<Track, Track>> {
  const sizes = new Map<number, Sides<Map<Track, number>>>();
  for (const block of blocks()) {
    const ofGroup = sizes.get(block.group) ?? { a: new Map(), b: new Map() };
    sizes.set(block.group, ofGroup);
    for (const side of SIDES)
      for (const [track, { from, to }] of block[side])
        ofGroup[side].set(track, (ofGroup[side].get(track) ?? 0) + to - from);
  }
  const groups = new Map(Array.from(sizes, ([group, ofGroup]) => [group, new Distances(ofGroup)]));
  const digests = { a: digestsOf(catalogs.a), b: digestsOf(catalogs.b) };
  for (const block of blocks()) groups.get(block.group)?.add(block, occurrences, digests);
  return new Map(Array.from(groups, ([group, distances]) => [group, distances.matches()]));
}
