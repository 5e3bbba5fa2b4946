// Finds the step of the larger run that holds the inputs of each step of the smaller.
import { sameShape } from '../../../native/comparison.js';
import type { DumpTensor } from '../../../read/dump.js';
import { lastAtMost } from '../../../sorted.js';
import { groupBy } from '../../group.js';
import { isIntegral } from '../error.js';
import type { Catalog } from '../pair/catalog.js';
import { type Entry, isPaired, isSelected } from '../pair/table.js';
import type { ModelScope } from '../pair/track.js';
import { type InputLocation, locate } from './locate.js';
import type { Both } from './part.js';

/** The entries of one step of one model, also those that the filters leave out. */
export type StepEntries = readonly Entry[];

export interface Partners {
  readonly entries: Both<Entry>;
  readonly tensors: Both<DumpTensor>;
}

export interface StepMatch {
  readonly within: StepEntries;
  readonly location: InputLocation;
  /** In the order in which they were computed. */
  readonly partners: readonly Partners[];
}

/** So many steps of the larger run are tried for each of the smaller, the nearest first. */
const MOST_TRIED = 64;

function stepsOf({ table }: Catalog): StepEntries[] {
  const entries = table.entries(() => true);
  return [...groupBy(entries, ({ scope }) => scope).values()]
    .flatMap((ofScope) => [...groupBy(ofScope, ({ step }) => step).values()].sort(([x], [y]) => x.step - y.step))
    .filter((step) => step.some(isSelected));
}

function nearest(steps: readonly StepEntries[], number: number): StepEntries[] {
  const at = lastAtMost(steps.length, (i) => steps[i][0].step, number);
  const distance = ([{ step }]: StepEntries) => Math.abs(step - number);
  const around = steps.slice(Math.max(0, at - MOST_TRIED), at + 1 + MOST_TRIED);
  return around.sort((x, y) => distance(x) - distance(y)).slice(0, MOST_TRIED);
}

const hasTwoShapes = ({ tensors }: Partners): boolean => !sameShape(tensors.small.shape, tensors.large.shape);

/**
 * The inputs of the first task whose shapes differ. Tensors that were recorded with no task have no roles, and then the
 * first of another shape is taken, with the ids and masks that follow it. Empty if no input has another shape.
 */
function inputsAmong(partners: Iterable<Partners>): Partners[] {
  const inputOf = ({ entries: { small, large } }: Partners) => [small, large].find(({ role }) => role === 'input');
  let inputs: Partners[] = [];
  let hasRoles = false;
  for (const next of partners) {
    const input = inputOf(next);
    const isLike = inputs.length > 0 && input?.taskId === inputOf(inputs[0])?.taskId;
    if (inputs.some(hasTwoShapes)) {
      if (!isLike || (!input && !isIntegral(next.tensors.small))) break;
    } else if (hasRoles && !input && hasTwoShapes(next)) {
      return [];
    } else if (!isLike || !input) {
      inputs = [];
    }
    hasRoles ||= input !== undefined;
    inputs.push(next);
  }
  return inputs.some(hasTwoShapes) ? inputs : [];
}

export class StepFinder {
  readonly steps: Both<StepEntries[]>;
  /** What the pairing found: the larger run's scope for each of the smaller's, and its name for each name. */
  readonly #scopes = new Map<ModelScope, ModelScope>();
  readonly #names = new Map<string, string>();
  readonly #stepsIn: Map<ModelScope, StepEntries[]>;
  /** Where the step before was found. */
  readonly #previous = new Map<ModelScope, InputLocation | null>();

  constructor(private readonly catalogs: Both<Catalog>) {
    this.steps = { small: stepsOf(catalogs.small), large: stepsOf(catalogs.large) };
    this.#stepsIn = groupBy(this.steps.large, ([{ scope }]) => scope);
    for (const { scope, name, partner } of catalogs.small.table.where(isPaired)) {
      if (!partner) continue;
      this.#scopes.set(scope, partner.scope);
      if (partner.name !== name) this.#names.set(name, partner.name);
    }
  }

  /** `alike` if the step that it is paired with has inputs of the same shapes, so that there is nothing to align. */
  find(step: StepEntries, isFree: (step: StepEntries) => boolean = () => true): StepMatch | 'alike' | undefined {
    const [{ scope, step: number }] = step;
    const paired = step.find(({ partner }) => partner)?.partner;
    const scopeInLarge = this.#scopes.get(scope);
    if (!scopeInLarge) return 'alike';
    const previous = this.#previous.get(scope);
    this.#previous.delete(scope);
    const near = nearest(this.#stepsIn.get(scopeInLarge) ?? [], paired?.step ?? number);
    for (const within of near.filter(isFree)) {
      const inputs = inputsAmong(this.#partners(step, within));
      if (inputs.length === 0 && within[0].step === paired?.step) return 'alike';
      const location = locate(
        inputs.map(({ tensors }) => tensors),
        previous,
      );
      if (!location) continue;
      this.#previous.set(scope, location);
      const read = new Map(inputs.map((input) => [input.entries.small, input]));
      const partners = Array.from(this.#partners(step, within), (it) => read.get(it.entries.small) ?? it);
      return { within, location, partners };
    }
    this.#previous.set(scope, null);
    return undefined;
  }

  /** Partners stay partners. In another step they go by name, if it occurs equally often in both. */
  *#partners(step: StepEntries, within: StepEntries): Generator<Partners> {
    const { small, large } = this.catalogs;
    const nameOf = ({ name }: Entry) => this.#names.get(name) ?? name;
    const [own, others] = [groupBy(step, nameOf), groupBy(within, ({ name }) => name)];
    const counterparts = new Map<Entry, Entry>();
    for (const [name, entries] of own) {
      const named = others.get(name);
      if (named?.length === entries.length)
        for (const [i, entry] of entries.entries()) counterparts.set(entry, named[i]);
    }
    const found = step.flatMap((entry) => {
      const partner = entry.partner?.step === within[0].step ? entry.partner : counterparts.get(entry);
      return partner ? [{ small: entry, large: partner }] : [];
    });
    const run = small.hasTasks || !large.hasTasks ? 'small' : 'large';
    const turnOf = (entries: Both<Entry>) => (entries[run].replay ?? entries[run]).position;
    for (const entries of found.sort((x, y) => turnOf(x) - turnOf(y)))
      yield { entries, tensors: { small: small.tensorOf(entries.small), large: large.tensorOf(entries.large) } };
  }
}
