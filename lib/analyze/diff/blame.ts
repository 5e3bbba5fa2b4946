// Looks for the operation that parted two runs, once all pairs are compared.
import type { Tolerance } from '../../native/tolerance.js';
import type { Catalog } from './catalog.js';
import { PairErrors } from './errors.js';
import { type ComparedPair, describePair, errorOf } from './pair.js';
import type { ErrorJump } from './report.js';
import type { Link } from './trail.js';

/** So many of the pairs that differ are traced back, and later ones only if they are far worse than all before. */
const MOST_TRACED = 64;
const FAR_WORSE = 10;

/** A jump that may also be the doing of the `between` operations before its task. */
export type Suspicion = ErrorJump & { readonly between: number; readonly byStatistics: boolean };

export class Blame {
  readonly #errors: PairErrors;
  readonly #ends = new Map<number, ComparedPair>();
  #worst = 0;

  /** `leader` is the side whose graph is followed. */
  constructor(private readonly leader: Catalog) {
    this.#errors = new PairErrors(leader.count);
  }

  /** Takes what each side's operation computed. For an output that a replay did not reproduce, that is the replay's. */
  add(position: number, pair: ComparedPair): void {
    this.#errors.set(position, pair);
    if (pair.result.equal || pair.lead.role !== 'output') return;
    const error = errorOf(pair.result);
    if (this.#ends.size < MOST_TRACED || error > FAR_WORSE * this.#worst) this.#ends.set(position, pair);
    this.#worst = Math.max(this.#worst, error);
  }

  /** Whether the operations that stand behind the tensor at this position computed the same. */
  agreesAt(position: number): boolean {
    return this.#errors.at(this.leader.replays.get(position) ?? position)?.agrees ?? false;
  }

  /** `first` is tried first. `pairAt` compares a pair again. */
  find(
    first: ComparedPair | null,
    tolerance: Tolerance,
    pairAt: (link: Link) => ComparedPair | undefined,
  ): Suspicion | null {
    if (this.#ends.size === 0) return null;
    const { Dataflow }: typeof import('../dataflow.js') = require('../dataflow.js');
    const { Trails }: typeof import('./trail.js') = require('./trail.js');
    const { jumpOn }: typeof import('./jump.js') = require('./jump.js');
    const trails = new Trails(new Dataflow(this.leader.dump), this.leader, this.#errors);
    for (const { lead } of new Set([...(first ? [first] : []), ...this.#ends.values()])) {
      const link = jumpOn(trails.to(lead), tolerance);
      const output = link && (this.#ends.get(link.position) ?? pairAt(link));
      if (!link?.operation || !output) continue;
      const { name, details } = link.operation.begin;
      return {
        task: name,
        op: details.op ?? null,
        inputs: link.inputs.map(({ tensor, error }) => ({ name: tensor.name, error: error.peak })),
        output: describePair(output),
        between: link.between,
        byStatistics: link.inputs.some(({ error }) => error.byStatistics),
      };
    }
    return null;
  }
}
