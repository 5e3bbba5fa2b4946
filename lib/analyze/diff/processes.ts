// Which process of one run is which of the other. Nothing but its tensors tells: ids change, and so does who starts first.
import { TensorDumpError } from '../../errors.js';
import type { Catalog } from './catalog.js';
import type { Occurrences, Span } from './occurrences.js';
import type { Sides } from './partners.js';
import { SHIFT, type Track } from './track.js';

/** The tensors that may pair with each other, as those of one name do, in a span for each stream. */
export interface Block extends Sides<ReadonlyMap<Track, Span>> {
  /** The streams of blocks with one group, such as a rank's model, are matched together. */
  readonly group: number;
}

const MOST_CANDIDATES = 2 ** 22;

/** From 0 for equal digests to 1. The root keeps many small differences from weighing less than one large one. */
function distance(x: number, y: number): number {
  if (Number.isNaN(x) || Number.isNaN(y)) return Number.isNaN(x) && Number.isNaN(y) ? 0 : 1;
  return x === y ? 0 : Math.sqrt(Math.abs(x - y) / (Math.abs(x) + Math.abs(y)));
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

  add(block: Block, occurrences: Occurrences, { a, b }: Sides<Catalog>): void {
    let at = 0;
    const measure = (inA: number, inB: number): void => {
      if (inA < 0 || inB < 0) return;
      this.#sums[at] += distance(a.digestAt(inA), b.digestAt(inB));
      this.#shared[at]++;
    };
    const spansOfB = this.#tracks.b.map((track) => block.b.get(track));
    this.#tracks.a.forEach((track, i) => {
      const inA = block.a.get(track);
      for (let j = 0; inA && j < spansOfB.length; j++) {
        const inB = spansOfB[j];
        at = i * spansOfB.length + j;
        if (inB) occurrences.pair(inA, inB, measure);
      }
    });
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
    for (const side of ['a', 'b'] as const)
      for (const [track, { from, to }] of block[side])
        ofGroup[side].set(track, (ofGroup[side].get(track) ?? 0) + to - from);
  }
  const groups = new Map(Array.from(sizes, ([group, ofGroup]) => [group, new Distances(ofGroup)]));
  for (const block of blocks()) groups.get(block.group)?.add(block, occurrences, catalogs);
  return new Map(Array.from(groups, ([group, distances]) => [group, distances.matches()]));
}
