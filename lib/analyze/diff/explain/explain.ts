import { groupBy } from '../../group.js';
import { alignmentCauseOf } from '../align/cause.js';
import { unlessDamaged } from '../compare/batch.js';
import type { Comparer } from '../compare/comparer.js';
import type { PairTally } from '../compare/tally.js';
import type { DiffOptions } from '../options.js';
import type { Catalog } from '../pair/catalog.js';
import { type Entry, isInStep, isPaired, isUnpaired, type Row } from '../pair/table.js';
import type { ModelScope } from '../pair/track.js';
import type { AlignmentCause, LogitsReport } from '../report.js';
import { findJump, isBesideReplay, type Suspicion } from './blame.js';
import { logitsOf } from './logits.js';
import { type Ranking, rankSources } from './sources.js';

/** Why the two sides differ, as far as the dumps can tell. */
export interface Explanation {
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

const UNEXPLAINED: Explanation = {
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

export function explain({ first }: PairTally, comparer: Comparer, options: DiffOptions): Explanation {
  if (!first) return UNEXPLAINED;
  const { leader, other, catalogs, alignment } = comparer;
  const suspicion = findJump(first, comparer, options);
  const isBeside = isBesideReplay(first, comparer);
  // A model's input that differs is the answer, however little pairs after it.
  const isOfInput = first.lead.role === 'input' && !first.lead.replayed && first.lead.task === first.lead.model;
  const isSparse = !isOfInput && leader.hasTasks && !suspicion?.isOfOneNode && [leader, other].every(isMostlyUnpaired);
  // Then all that is known is that the model's whole run gives another value, and the node that gives it may be innocent.
  if (isBeside || isSparse) first.task = first.a.model ?? first.b.model;
  if (isSparse) return { ...UNEXPLAINED, isSparse };
  // Aligned runs are of one model, so what matters is where they first depend on the rest of the batch.
  if (alignment) {
    const cause = unlessDamaged(() => alignmentCauseOf(first, alignment));
    const isOpen = cause?.kind === 'cache' || cause?.kind === 'padding';
    return { ...UNEXPLAINED, suspicion: isOpen ? null : suspicion, isBesideReplay: isBeside, cause };
  }

  // The graph that shows the quantizers is the one to follow.
  const [own, reference] = countConverted(other) > countConverted(leader) ? [other, leader] : [leader, other];
  const ranking = unlessDamaged(() => rankSources(stepsToRank(own), own, reference)) ?? UNEXPLAINED.ranking;
  const isWidespread = ranking.converted >= FEWEST_WIDESPREAD && ranking.sources[0].added !== 'Infinity';
  const logits = unlessDamaged(() => logitsOf(catalogs, hasSameIds(catalogs.a)));
  return {
    suspicion: isWidespread ? null : suspicion,
    isBesideReplay: isBeside,
    ranking,
    isWidespread,
    isSparse,
    logits,
    cause: null,
  };
}

function isMostlyUnpaired({ table }: Catalog): boolean {
  const unpaired = table.count(isUnpaired);
  return unpaired >= FEWEST_UNPAIRED && unpaired > table.count(isPaired);
}

const countConverted = ({ table }: Catalog): number => table.count(({ excuse }) => excuse === 'converted');

/** Whether a row's step was given the same whole numbers, such as token ids, on both sides. */
function hasSameIds({ table }: Catalog): (row: Row) => boolean {
  const partedAt = new Map<ModelScope, number>();
  for (const { scope, step, error } of table.where((row) => row.role === 'input' && isPaired(row)))
    if (error?.precision === null && !error.agrees && !partedAt.has(scope)) partedAt.set(scope, step);
  return ({ scope, step }) => step < (partedAt.get(scope) ?? Infinity);
}

/**
 * The entries of one step of each model. Error that comes in with a step hides what is added there, so it is the worst
 * of the steps whose inputs agree, or else the first that differs.
 */
function stepsToRank({ table }: Catalog): Entry[] {
  const steps = new Map<string, { first: Row; differs: boolean; isClean: boolean; resultError: number }>();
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
