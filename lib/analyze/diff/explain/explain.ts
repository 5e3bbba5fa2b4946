import { groupBy } from '../../group.js';
import { uncomparedInputOf } from '../align/values.js';
import { unlessDamaged } from '../compare/batch.js';
import type { Comparer } from '../compare/comparer.js';
import type { PairTally } from '../compare/tally.js';
import type { DiffOptions } from '../options.js';
import type { Catalog } from '../pair/catalog.js';
import { type Entry, isUnpaired } from '../pair/track.js';
import type { LogitsReport } from '../report.js';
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
}

const UNEXPLAINED: Explanation = {
  suspicion: null,
  isBesideReplay: false,
  ranking: { sources: [], modules: [], shares: [], converted: 0 },
  isWidespread: false,
  isSparse: false,
  logits: null,
};

const FEWEST_WIDESPREAD = 3;
const FEWEST_UNPAIRED = 3;
const MOST_MODELS = 16;
const MOST_RANKED = 50_000;

export function explain({ first }: PairTally, comparer: Comparer, options: DiffOptions): Explanation {
  if (!first) return UNEXPLAINED;
  const { leader, other, catalogs } = comparer;
  const suspicion = findJump(first, comparer, options);
  const isBeside = isBesideReplay(first, comparer);
  // A model's input that differs is the answer, however little pairs after it.
  const isOfInput = first.lead.role === 'input' && !first.lead.replayed && first.lead.task === first.lead.model;
  const isSparse = !isOfInput && leader.hasTasks && !suspicion?.isOfOneNode && [leader, other].every(isMostlyUnpaired);
  // Then all that is known is that the model's whole run gives another value, and the node that gives it may be innocent.
  if (isBeside || isSparse) first.task = first.a.model ?? first.b.model;
  if (isSparse) return { ...UNEXPLAINED, isSparse };
  // Aligned runs are of one model, so what matters is where they first depend on the rest of the batch.
  if (comparer.alignment) {
    const isOpen = uncomparedInputOf(comparer.alignment.valueOf(first.entries)) !== undefined;
    return { ...UNEXPLAINED, suspicion: isOpen ? null : suspicion, isBesideReplay: isBeside };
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
  };
}

function isMostlyUnpaired({ selected }: Catalog): boolean {
  const unpaired = selected.filter(isUnpaired).length;
  return unpaired >= FEWEST_UNPAIRED && unpaired > selected.filter(({ partner }) => partner).length;
}

const countConverted = ({ selected }: Catalog): number =>
  selected.filter(({ excuse }) => excuse === 'converted').length;

/** Whether an entry's step was given the same whole numbers, such as token ids, on both sides. */
function hasSameIds({ selected }: Catalog): (entry: Entry) => boolean {
  const parted = selected.filter(({ role, error }) => role === 'input' && error?.precision === null && !error.agrees);
  const firsts = groupBy(parted, ({ scope }) => scope);
  return ({ scope, step }) => step < (firsts.get(scope)?.[0].step ?? Infinity);
}

/**
 * The entries of one step of each model. Error that comes in with a step hides what is added there, so it is the worst
 * of the steps whose inputs agree, or else the first that differs.
 */
function stepsToRank({ entries }: Catalog): Entry[] {
  const compared = entries.filter(({ error }) => error);
  const resultError = (step: Entry[]) =>
    step.reduce((most, { replayed, error }) => Math.max(most, replayed ? 0 : (error?.rms ?? 0)), 0);
  const chosen = [...groupBy(compared, ({ scope }) => scope.model).values()].flatMap((ofModel) => {
    const steps = [...groupBy(ofModel, ({ scope, step }) => `${scope.track.order} ${step}`).values()];
    const differing = steps.filter((step) => step.some(({ error }) => !error?.agrees));
    const clean = differing.filter((step) => step.every(({ role, error }) => role !== 'input' || error?.agrees));
    const errors = clean.map(resultError);
    const step = clean[errors.indexOf(errors.reduce((most, error) => Math.max(most, error), 0))] ?? differing[0];
    return step ? [step.slice(0, MOST_RANKED)] : [];
  });
  return chosen.slice(0, MOST_MODELS).flat();
}
