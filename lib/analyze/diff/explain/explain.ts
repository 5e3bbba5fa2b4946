import { groupBy } from '../../group.js';
import { canAlign } from '../align/align.js';
import { alignmentCauseOf, mayBlame } from '../align/cause.js';
import { unlessDamaged } from '../compare/batch.js';
import type { Comparer } from '../compare/comparer.js';
import { type ComparedPair, hasValues } from '../compare/pair.js';
import type { DiffOptions } from '../options.js';
import type { Catalog } from '../pair/catalog.js';
import { type DiffRow, type Entry, isInStep, isPaired, isUnpaired } from '../pair/table.js';
import { mayBeRelated, relationOf } from '../relation/relation.js';
import type { AlignmentCause, LogitsReport, Relation } from '../report.js';
import { bothSides } from '../sides.js';
import { findJump, isBesideReplay, type Suspicion } from './blame.js';
import { logitsOf } from './logits.js';
import { type Ranking, rankSources } from './sources.js';

/** How and why the two sides differ, as far as the dumps can tell. */
export interface DiffExplanation {
  readonly relation: Relation | null;
  /** The shapes of the first divergence differ, and the option `align` would compare them. */
  readonly wouldAlign: boolean;
  readonly suspicion: Suspicion | null;
  /** Whether the first divergence is of an output of the programs that their replays do not account for. */
  readonly isBesideReplay: boolean;
  readonly ranking: Ranking;
  /** So many operations add error that the first of them is of no interest, as after quantization. */
  readonly isWidespread: boolean;
  /** So few tensors have a partner that nothing is blamed. */
  readonly isSparse: boolean;
  readonly logits: LogitsReport | null;
  readonly cause: AlignmentCause | null;
}

const UNEXPLAINED: DiffExplanation = {
  relation: null,
  wouldAlign: false,
  suspicion: null,
  isBesideReplay: false,
  ranking: { sources: [], modules: [], shares: [], converted: 0 },
  isWidespread: false,
  isSparse: false,
  logits: null,
  cause: null,
};

const FEWEST_WIDESPREAD = 3;
const FEWEST_UNPAIRED = 3;
const MOST_MODELS = 16;
const MOST_RANKED = 50_000;
/** A slighter difference, in decibels, is within what a relation may leave. It is not worth reading the values again. */
const MOST_SNR = 80;

export function explain(first: ComparedPair | null, comparer: Comparer, options: DiffOptions): DiffExplanation {
  if (!first) return UNEXPLAINED;
  const { leader, other, catalogs, alignment } = comparer;
  const mayAlign = !first.result.sameShape && !options.align && !options.snapshot;
  const found = {
    ...UNEXPLAINED,
    relation: unlessDamaged(() => relationIn(first)),
    wouldAlign: mayAlign && !!unlessDamaged(() => canAlign(catalogs, first.rows)),
    suspicion: findJump(first, comparer, options),
    isBesideReplay: isBesideReplay(first, comparer),
  };
  // A model's input that differs is the answer, however little pairs after it.
  const isOfInput = first.lead.role === 'input' && !first.lead.replayed && first.lead.task === first.lead.model;
  const isSparse =
    !isOfInput && leader.hasTasks && !found.suspicion?.isOfOneNode && [leader, other].every(isMostlyUnpaired);
  // Then all that is known is that the model's whole run gives another value, and the node that gives it may be innocent.
  if (found.isBesideReplay || isSparse) first.task = first.a.model ?? first.b.model;
  if (isSparse) return { ...found, suspicion: null, isBesideReplay: false, isSparse };
  // Aligned runs are of one model, so what matters is where they first depend on the rest of the batch.
  if (alignment) {
    const cause = unlessDamaged(() => alignmentCauseOf(first, alignment));
    return { ...found, suspicion: mayBlame(found.suspicion, first, cause) ? found.suspicion : null, cause };
  }

  // The graph that shows the quantizers is the one to follow.
  const [own, reference] = countConverted(other) > countConverted(leader) ? [other, leader] : [leader, other];
  const ranking = unlessDamaged(() => rankSources(stepsToRank(own), own, reference)) ?? UNEXPLAINED.ranking;
  const isWidespread = ranking.converted >= FEWEST_WIDESPREAD && ranking.sources[0].added !== 'Infinity';
  const logits = unlessDamaged(() => logitsOf(catalogs));
  return { ...found, suspicion: isWidespread ? null : found.suspicion, ranking, isWidespread, logits };
}

function relationIn(pair: ComparedPair): Relation | null {
  const isSlight = pair.result.sameShape && (pair.result.snr ?? 0) > MOST_SNR;
  if (isSlight || !hasValues(pair) || !mayBeRelated(pair)) return null;
  return relationOf(
    bothSides((side) => ({ dtype: pair[side].dtype, shape: pair[side].shape, data: pair[side].read() })),
  );
}

function isMostlyUnpaired({ table }: Catalog): boolean {
  const unpaired = table.count(isUnpaired);
  return unpaired >= FEWEST_UNPAIRED && unpaired > table.count(isPaired);
}

const countConverted = ({ table }: Catalog): number => table.count(({ excuse }) => excuse === 'converted');

/**
 * The entries of one step of each model. Error that comes in with a step hides what is added there, so it is the worst
 * of the steps whose inputs agree, or else the first that differs.
 */
function stepsToRank({ table }: Catalog): Entry[] {
  const steps = new Map<string, { first: DiffRow; differs: boolean; isClean: boolean; resultError: number }>();
  for (const row of table.where(({ error }) => error)) {
    const { scope, role, replayed, error } = row;
    const key = `${scope.id} ${row.step}`;
    const step = steps.get(key) ?? { first: row, differs: false, isClean: true, resultError: 0 };
    step.differs ||= !error?.agrees;
    if (role === 'input' && !error?.agrees) step.isClean = false;
    if (!replayed) step.resultError = Math.max(step.resultError, error?.rms ?? 0);
    steps.set(key, step);
  }
  const differing = [...steps.values()].filter(({ differs }) => differs);
  return [...groupBy(differing, ({ first }) => first.scope.model).values()].slice(0, MOST_MODELS).flatMap((ofModel) => {
    const clean = ofModel.filter(({ isClean }) => isClean);
    const worst = clean.reduce((most, step) => (step.resultError > most.resultError ? step : most), clean[0]);
    const { first } = worst ?? ofModel[0];
    return table.entries((row) => isInStep(row, first) && row.error, MOST_RANKED);
  });
}
