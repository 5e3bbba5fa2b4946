// A's modules as a tree, with what their tensors come to at each level.
import { enclosing } from '../analyze/diff/modules.js';
import type { AllTensors } from './all-tensors.js';
import type { Series } from './order.js';
import type { ModuleNode, NamedRef } from './protocol.js';
import { TensorTally } from './tally.js';

/** Further modules count toward the nearest one around them. */
const MOST_MODULES = 2 ** 13;

interface Branch extends Pick<ModuleNode, 'model' | 'module' | 'findings' | 'share'> {
  readonly tally: TensorTally;
  readonly children: Map<string, Branch>;
  finding?: NamedRef;
}

/** `findings` has the main tensor of each. The roots are the models, if there are several. */
export function moduleTree(all: AllTensors, findings: readonly NamedRef[]): ModuleNode[] {
  const roots = new Map<string, Branch>();
  let size = 0;
  /** From the model inward. Branches are made only for a tensor. */
  const pathTo = ({ model, module }: Pick<Series, 'model' | 'module'>, at?: number): Branch[] => {
    const path: Branch[] = [];
    for (const within of [undefined, ...enclosing(module)]) {
      const siblings = path.at(-1)?.children ?? roots;
      const key = within ?? model ?? '';
      if (!siblings.has(key) && at !== undefined && size++ < MOST_MODULES) {
        const tally = new TensorTally(all, at);
        siblings.set(key, { model: model ?? '', module: within, findings: 0, share: 0, tally, children: new Map() });
      }
      const branch = siblings.get(key);
      if (!branch) break;
      path.push(branch);
    }
    return path;
  };

  const paths = new Map<Series, Branch[]>();
  for (let at = 0; at < all.a.tensors.end; at++) {
    if (all.isBookkeeping(at)) continue;
    const series = all.seriesOf(at);
    const path = paths.get(series) ?? pathTo(series, at);
    if (!paths.has(series)) paths.set(series, path);
    for (const { tally } of path) tally.add(at);
  }
  for (const ref of findings.filter(({ side }) => !side)) {
    for (const branch of pathTo(all.seriesOf(ref.at))) {
      branch.findings++;
      branch.finding ??= ref;
    }
  }
  for (const source of all.compared?.shares ?? []) for (const branch of pathTo(source)) branch.share += source.share;

  const models = [...roots.values()];
  if (models.length !== 1) return models.map((branch) => nodeOf(branch, ''));
  return inOrder(models[0].children).map((branch) => nodeOf(branch, ''));
}

const numberOf = ({ module }: Branch): number => Number(module?.split('.').at(-1));

/** As they first ran, but numbered layers by number: a runtime may prepare a late layer's weights first. */
function inOrder(branches: Branch['children']): Branch[] {
  const all = [...branches.values()];
  return all.every((branch) => numberOf(branch) >= 0) ? all.sort((x, y) => numberOf(x) - numberOf(y)) : all;
}

/** A module that has nothing but one other is shown as one with that, as in `transformer.h`. */
function nodeOf({ tally, children, finding, ...branch }: Branch, outer: string): ModuleNode {
  const [only] = children.values();
  if (branch.module && children.size === 1 && only.tally.count === tally.count) return nodeOf(only, outer);
  const summary = tally.summary();
  const prefix = branch.module ? `${branch.module}.` : '';
  const label = branch.module?.slice(outer.length) ?? (branch.model || 'outside any model');
  return {
    ...summary,
    ...branch,
    // A number alone says little, so it keeps the name of its list, as in `layers.3`.
    label: /^\d+$/.test(label) ? (branch.module?.split('.').slice(-2).join('.') ?? label) : label,
    pick: finding ?? summary.pick,
    children: inOrder(children).map((child) => nodeOf(child, prefix)),
  };
}
