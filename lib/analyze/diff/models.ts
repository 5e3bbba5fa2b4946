import type { Catalog } from './catalog.js';

export type Model = string | null;

/** A side, with the numbers of its names. Those of B are in A's terms, and -1 where A has none. */
export interface Keyed {
  readonly catalog: Catalog;
  readonly nameAt: (position: number) => number;
}

/** How many models are tried as the partner of one that has no namesake. */
const MODEL_CANDIDATES = 16;

/** The names in each of the models that `others` lacks. */
function spareModels({ catalog, nameAt }: Keyed, others: ReadonlySet<Model>): [Model, Set<number>][] {
  const spare = new Map<Model, Set<number>>();
  for (const { model } of catalog.scopes) if (!others.has(model)) spare.set(model, new Set());
  for (const at of spare.size > 0 ? catalog.positions() : [])
    spare.get(catalog.scopes[catalog.scopeAt(at)].model)?.add(nameAt(at));
  return [...spare];
}

/**
 * A's model for each of B's, or undefined if a side has no models. A model is often named after its file, so one with
 * no namesake goes with the spare one that has most of its tensors' names.
 */
export function modelsInA(a: Keyed, b: Keyed, notes: string[]): Map<Model, Model> | undefined {
  const [inA, inB] = [a, b].map(({ catalog }) => new Set(catalog.scopes.map(({ model }) => model)));
  if ([inA, inB].some((models) => models.size === 1 && models.has(null))) return undefined;
  const models = new Map([...inA].map((model) => [model, model]));
  const spare = spareModels(a, inB);
  for (const [model, names] of spareModels(b, inA)) {
    const shared = spare
      .slice(0, MODEL_CANDIDATES)
      .map(([, others]) => [...names].filter((id) => others.has(id)).length);
    const most = Math.max(0, ...shared);
    if (most === 0) continue;
    const [[partner]] = spare.splice(shared.indexOf(most), 1);
    models.set(model, partner);
    notes.push(`The model "${partner ?? ''}" in A was paired with "${model ?? ''}" in B.`);
  }
  return models;
}
