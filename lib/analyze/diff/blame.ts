// Looks for the operation that parted two runs, once all pairs are compared.
import type { Tolerance } from '../../native/tolerance.js';
import { DTYPES } from '../../tensor/dtypes.js';
import type { Catalog } from './catalog.js';
import type { PairErrors } from './errors.js';
import { endsBesideReplay, jumpOn } from './jump.js';
import { type ComparedPair, describePair, errorOf } from './pair.js';
import type { ErrorJump } from './report.js';
import { type Link, Trails } from './trail.js';

/** So many of the pairs that differ are traced back, and later ones only if they are far worse than all before. */
const MOST_TRACED = 64;
const FAR_WORSE = 10;

/** A jump that may also be the doing of the `between` operations before its task. */
export type Suspicion = ErrorJump & { readonly between: number; readonly byStatistics: boolean };

/** Compares one of the leader's tensors with the partner of the one at `paired`. */
type CompareAgain = (own: Pick<Link, 'tensor' | 'position'>, paired: number) => ComparedPair | undefined;

export class Blame {
  readonly #ends = new Map<number, ComparedPair>();
  #worst = 0;
  readonly #trails: Trails;

  /** `leader` is the side whose graph is followed. */
  constructor(
    private readonly leader: Catalog,
    private readonly errors: PairErrors,
  ) {
    this.#trails = new Trails(leader, errors);
  }

  /** Takes what each side's operation computed. For an output that a replay did not reproduce, that is the replay's. */
  add(position: number, pair: ComparedPair): void {
    this.errors.set(position, pair);
    if (pair.result.equal || pair.lead.role !== 'output') return;
    const error = errorOf(pair.result);
    if (this.#ends.size < MOST_TRACED || error > FAR_WORSE * this.#worst) this.#ends.set(position, pair);
    this.#worst = Math.max(this.#worst, error);
  }

  /** Whether this pair differs in what the programs got, with no sign that their replays do. */
  isBesideReplay(position: number, { lead }: ComparedPair, hasReplay: boolean): boolean {
    if (hasReplay) return this.errors.at(this.leader.replays.get(position) ?? position)?.agrees ?? true;
    return lead.role === 'output' && !lead.replayed && endsBesideReplay(this.#trails.to(lead));
  }

  /** `first` is tried first. */
  find(first: ComparedPair | null, tolerance: Tolerance, compare: CompareAgain): Suspicion | null {
    if (this.#ends.size === 0) return null;
    for (const { lead } of new Set([...(first ? [first] : []), ...this.#ends.values()])) {
      const jumpTo = () => jumpOn(this.#trails.to(lead), tolerance);
      let link = jumpTo();
      let output = link && (this.#ends.get(link.position) ?? compare(link, link.position));
      const renamed = link && output && this.#compareRenamed(link, output, compare);
      if (renamed) {
        const span = link;
        link = jumpTo();
        if (link?.position !== span?.position)
          output = link && (link.tensor.sequence === renamed.lead.sequence ? renamed : compare(link, link.position));
      }
      if (!link?.operation || !output) continue;
      const { name, details } = link.operation.begin;
      return {
        task: name,
        op: details.op ?? null,
        inputs: link.inputs.map(({ tensor, error }) => ({ name: tensor.name, error: error.peak })),
        output: describePair(output),
        between: link.between.length,
        byStatistics: link.inputs.some(({ error }) => error.byStatistics),
      };
    }
    return null;
  }

  /**
   * An operation that is put in after another takes over the name of its output. The earlier one's output then has no
   * partner by name, but the other side's tensor is still from that operation, and the two can be compared.
   */
  #compareRenamed(
    { between, position }: Link,
    { a, b, lead }: ComparedPair,
    compare: CompareAgain,
  ): ComparedPair | undefined {
    const { task, dtype } = lead === a ? b : a;
    const [tensor, ...rivals] = between.filter(
      (hidden) => hidden.task === task && DTYPES[hidden.dtype].kind === DTYPES[dtype].kind,
    );
    const at = task !== lead.task && tensor && rivals.length === 0 ? this.leader.positionOf(tensor) : undefined;
    if (at === undefined) return undefined;
    const pair = compare({ tensor, position: at }, position);
    if (pair) this.errors.set(at, pair);
    return pair;
  }
}
