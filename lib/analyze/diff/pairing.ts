import type { Catalog } from './catalog.js';
import type { NamePair } from './names.js';
import type { Side } from './report.js';

/** For each side and each position in it, the position of the partner on the other side. */
export type Partners = Record<Side, Int32Array>;

export const NO_PARTNER = -1;

type Model = string | null;

/** A side, with the numbers that its tensors are paired by. Those of B are in A's terms, and -1 where A has none. */
interface Keyed {
  readonly catalog: Catalog;
  readonly nameAt: (position: number) => number;
}

/** How many models are tried as the partner of one that has no namesake. */
const MODEL_CANDIDATES = 16;

/** A stable counting sort, by keys from -1 to below `keys`. */
function dealt(positions: Int32Array, keyAt: (position: number) => number, keys: number): Int32Array {
  const next = new Int32Array(keys + 2);
  for (let i = 0; i < positions.length; i++) next[keyAt(positions[i]) + 2]++;
  for (let key = 1; key < next.length; key++) next[key] += next[key - 1];
  const result = new Int32Array(positions.length);
  for (let i = 0; i < positions.length; i++) result[next[keyAt(positions[i]) + 1]++] = positions[i];
  return result;
}

/** Sorts the positions, unless they are in order. Those that `compare` leaves level go by stream and then in order. */
function sorted(catalog: Catalog, positions: Int32Array, compare: (x: number, y: number) => number): Int32Array {
  const orderAt = (position: number) => catalog.scopes[catalog.scopeAt(position)].order;
  const fully = (x: number, y: number) => compare(x, y) || orderAt(x) - orderAt(y) || x - y;
  return positions.every((position, i) => i === 0 || fully(positions[i - 1], position) < 0)
    ? positions
    : positions.sort(fully);
}

/** Pairs the positions of two sorted lists wherever `compare` finds them level. */
function zip(a: Catalog, inA: Int32Array, b: Catalog, inB: Int32Array, compare: (x: number, y: number) => number) {
  const partners = { a: new Int32Array(a.count).fill(NO_PARTNER), b: new Int32Array(b.count).fill(NO_PARTNER) };
  for (let i = 0, j = 0; i < inA.length && j < inB.length; ) {
    const order = compare(inA[i], inB[j]);
    if (order === 0) {
      partners.a[inA[i]] = inB[j];
      partners.b[inB[j]] = inA[i];
    }
    if (order <= 0) i++;
    if (order >= 0) j++;
  }
  return partners;
}

export function pairByOrder(a: Catalog, b: Catalog): Partners {
  const level = () => 0;
  return zip(a, sorted(a, a.positions(), level), b, sorted(b, b.positions(), level), level);
}

/** Pairs by name and occurrence, and by rank, model and step where both sides have them. */
export function pairByName(a: Catalog, b: Catalog, names: readonly NamePair[], notes: string[]): Partners {
  // A name in B that A has given to another is left without a partner.
  const renamed = new Map(names.map(([name]) => [a.vocabulary.idOf(name), -1]));
  for (const [inA, inB] of names) renamed.set(a.vocabulary.idOf(inB), a.vocabulary.idOf(inA));
  const namesInA = new Int32Array(a.vocabulary.size).map((_, id) => renamed.get(id) ?? id);
  const nameInA = (position: number) => a.nameAt(position);
  const nameInB = (position: number) => namesInA[b.nameAt(position)];

  const ranks = new Set(a.scopes.map(({ rank }) => rank));
  const byRank = b.scopes.some(({ rank }) => ranks.has(rank));
  const byStep = a.hasSteps && b.hasSteps && a.filter.step === b.filter.step;
  const models = modelsInA({ catalog: a, nameAt: nameInA }, { catalog: b, nameAt: nameInB }, notes);
  const keyOf = (rank: number, model: Model | undefined) =>
    JSON.stringify({ rank: byRank && rank, model: models && model });
  const groups = new Map(a.scopes.map(({ rank, model }, id) => [keyOf(rank, model), id]));
  const groupsOfA = a.scopes.map(({ rank, model }) => groups.get(keyOf(rank, model)) as number);
  const groupsOfB = b.scopes.map(({ rank, model }) => groups.get(keyOf(rank, models?.get(model))) ?? -1);
  const groupInA = (position: number) => groupsOfA[a.scopeAt(position)];
  const groupInB = (position: number) => groupsOfB[b.scopeAt(position)];

  // Dealing is far quicker than sorting, and leaves nothing to sort unless a rank has several streams.
  const byKeys = (side: Catalog, nameAt: Keyed['nameAt'], groupAt: Keyed['nameAt']) => {
    const nearly = dealt(dealt(side.positions(), groupAt, a.scopes.length), nameAt, namesInA.length);
    return sorted(
      side,
      nearly,
      (x, y) => nameAt(x) - nameAt(y) || groupAt(x) - groupAt(y) || side.stepAt(x) - side.stepAt(y),
    );
  };
  return zip(
    a,
    byKeys(a, nameInA, groupInA),
    b,
    byKeys(b, nameInB, groupInB),
    (x, y) => nameInA(x) - nameInB(y) || groupInA(x) - groupInB(y) || (byStep ? a.stepAt(x) - b.stepAt(y) : 0),
  );
}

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
function modelsInA(a: Keyed, b: Keyed, notes: string[]): Map<Model, Model> | undefined {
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
