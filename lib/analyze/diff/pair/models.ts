// Which model of one run is which of the other.
import { bothSides, otherSide, type Sides } from '../sides.js';
import type { Catalog } from './catalog.js';
import { type DiffRow, isSelected } from './table.js';

export type ModelName = string | null;

/** How many models are tried as the partner of one that has no namesake. */
const MODEL_CANDIDATES = 16;

/**
 * A's model for each of B's, or undefined if a side has no models. A model is often named after its file, so one with
 * no namesake goes with the spare one that has most of its tensors' names.
 */
export function modelsInA(
  catalogs: Sides<Catalog>,
  nameOf: Sides<(row: DiffRow) => string | null>,
): Map<ModelName, ModelName> | undefined {
  const present = bothSides((side) => new Set(Array.from(catalogs[side].scopes, ({ model }) => model)));
  if ([present.a, present.b].some((models) => models.size === 1 && models.has(null))) return undefined;
  const spare = bothSides((side) => {
    const lone = [...present[side]].filter((model) => !present[otherSide(side)].has(model));
    const names = new Map(lone.map((model) => [model, new Set<string | null>()]));
    for (const row of catalogs[side].table.where((it) => names.has(it.scope.model) && isSelected(it)))
      names.get(row.scope.model)?.add(nameOf[side](row));
    return [...names];
  });
  const models = new Map([...present.a].map((model) => [model, model]));
  for (const [model, names] of spare.b) {
    const shared = spare.a
      .slice(0, MODEL_CANDIDATES)
      .map(([, others]) => [...names].filter((name) => others.has(name)).length);
    const most = Math.max(0, ...shared);
    if (most > 0) models.set(model, spare.a.splice(shared.indexOf(most), 1)[0][0]);
  }
  return models;
}
