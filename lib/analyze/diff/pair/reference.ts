import type { Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { looksAlike } from '../../dataflow.js';
import { groupBy } from '../../group.js';
import { compareTwo, unlessDamaged } from '../compare/batch.js';
import { rmsOf } from '../compare/pair.js';
import type { Catalog } from './catalog.js';
import { areOfOneKind, type Claim, isBetter, isNear, nearest, resemble, withoutRefuted } from './claims.js';
import { type Hook, hookOf, ModuleValues, valuesWithoutModule } from './module-values.js';
import { StepGraph } from './step-graph.js';
import { type DiffRow, type Entry, isSelected, isUnpaired } from './table.js';

const MOST_MODELS = 16;
/** So many values of the same shape, those with the nearest statistics, are compared with a tensor. */
const MOST_TRIED = 8;
/** Fewer values than this may agree by chance. */
const FEWEST_VALUES = 4;
/** Two tensors that have nothing to do with each other have a relative error of 1 or more. */
const UNRELATED = 0.8;

const isOfModel = ({ name }: Entry): boolean => hookOf(name).module === '';

/** Whether the program fed the value under the name of an inner module's argument, as when a decoder is exported alone. */
const isFedToModule = ({ saved, value }: Claim): boolean =>
  !isOfModel(saved) && value.role === 'input' && !value.replayed && saved.name.endsWith(`:input:${value.name}`);

const sideOf = ({ module, kind }: Hook): string => `${kind} of ${module}`;

/** Of the claims that a hook has on its module's values. `siblings` are all that enter the module, or all that leave it. */
function chosen(claims: readonly Claim[], hook: Hook, siblings: readonly Hook[]): Claim | undefined {
  const isAlone = !hook.isRepeat && siblings.filter(({ isRepeat }) => !isRepeat).length === 1;
  if (isAlone && claims.length === 1) return claims[0];
  const fed = nearest(claims.filter(isFedToModule));
  if (fed) return fed;
  if (isAlone && siblings.length === 1 && hook.kind === 'outputs') {
    // Unless one is near, it is the last: what else leaves a module was computed on the way to its result.
    return nearest(claims.filter(isNear)) ?? claims.toSorted((x, y) => x.value.position - y.value.position).at(-1);
  }
  const guess = nearest(claims.filter(({ resembles }) => resembles));
  return guess && { ...guess, isGuess: true };
}

const shapeOf = ({ shape }: DumpTensor): string => shape.join();

/** False if a file's values are damaged. The comparison then reports it, if the tensor has a partner by name. */
const isReadable = (tensor: DumpTensor): boolean => unlessDamaged(() => tensor.stats) !== null;

class ReferencePairer {
  readonly #graphs: StepGraph[];
  /** The tensors of the steps that are paired, and of the whole reference. */
  readonly #tensors = new Map<Entry, DumpTensor>();
  readonly #saved: Entry[];

  constructor(
    run: Catalog,
    reference: Catalog,
    private readonly tolerance: Tolerance,
  ) {
    this.#graphs = firstSteps(run).map((entry) => new StepGraph(run, entry));
    for (const entry of this.#graphs.flatMap(({ entries }) => entries)) this.#tensors.set(entry, run.tensorOf(entry));
    const saved = reference.table.entries(isSelected);
    for (const entry of saved) this.#tensors.set(entry, reference.tensorOf(entry));
    this.#saved = saved.filter((entry) => isReadable(this.#tensor(entry)));
  }

  pair(): void {
    const claimByName = (value: Entry) => value.partner && this.#match(value.partner, value);
    const byName = withoutRefuted(this.#withoutRivals(this.#byModules()), this.#graphs, claimByName);
    const values = new Map(this.#saved.flatMap((saved) => (saved.partner ? [[saved, saved.partner] as const] : [])));
    for (const { saved, value } of byName) values.set(saved, value);
    const byValues = this.#byValues(values);
    const left = this.#unpaired.filter((saved) => !values.has(saved) && !byValues.has(saved));
    for (const [saved, value] of [...values, ...byValues]) {
      // The run's result may equal an inner value of the reference because its last operation is missing.
      const mayBeResult = (other: Entry) =>
        shapeOf(this.#tensor(other)) === shapeOf(this.#tensor(saved)) &&
        (byValues.has(saved) || other.position > saved.position);
      const isUnsure = !isOfModel(saved) && !value.partner && this.#isResult(value) && left.some(mayBeResult);
      if (!saved.partner && !isUnsure) value.addPartner(saved);
    }
  }

  #isResult(value: Entry): boolean {
    return !value.replayed && this.#graphs.every((graph) => graph.readersOf(value).length === 0);
  }

  #tensor(entry: Entry): DumpTensor {
    return this.#tensors.get(entry) as DumpTensor;
  }

  get #unpaired(): Entry[] {
    return this.#saved.filter(isUnpaired);
  }

  #match(saved: Entry, value: Entry): Claim {
    const [found, wanted] = [this.#tensor(value), this.#tensor(saved)];
    const result = compareTwo(found, wanted, this.tolerance);
    if (!result) return { saved, value, rms: Infinity, agrees: false, resembles: false };
    return { saved, value, rms: rmsOf(result), agrees: result.equal, resembles: resemble(found, wanted, result) };
  }

  /** Hooks see one tensor several times: as a module's output, as that of the module around it, and as the next one's input. */
  #areTwins(x: Entry, y: Entry): boolean {
    const [one, other] = [this.#tensor(x), this.#tensor(y)];
    return x === y || (looksAlike(one, other) && compareTwo(one, other, { atol: 0 })?.equal === true);
  }

  /** The values with the nearest statistics first. */
  #likeliest(saved: Entry, values: readonly Entry[]): Entry[] {
    const wanted = this.#tensor(saved).stats;
    const distanceOf = (value: Entry) => {
      const { stats } = this.#tensor(value);
      const keys = ['mean', 'std', 'min', 'max'] as const;
      return keys.reduce((sum, key) => sum + Math.abs((stats[key] ?? 0) - (wanted[key] ?? 0)), 0);
    };
    const sorted = values
      .map((value) => ({ value, distance: distanceOf(value) }))
      .sort((x, y) => x.distance - y.distance);
    return sorted.slice(0, MOST_TRIED).map(({ value }) => value);
  }

  /** For each tensor that is named after a module, the nearest of the values that enter or leave that module. */
  #byModules(): Claim[] {
    const saved = this.#unpaired;
    const hooks = saved.map(({ name }) => hookOf(name));
    const fits = (at: number, value: Entry) => {
      const [wanted, found] = [this.#tensor(saved[at]), this.#tensor(value)];
      // The model's own inputs and outputs pair in any layout, since the wrong one is a common fault.
      // Those that have the argument's name pair in any shape, as when the text was padded or tokenized in another way.
      return hooks[at].module === ''
        ? (found.size === wanted.size || value.name === hooks[at].key) && !value.partner
        : shapeOf(found) === shapeOf(wanted);
    };
    const candidates = this.#graphs.map((graph) => new ModuleValues(graph).candidates(hooks, fits));
    const unowned = this.#graphs.flatMap(valuesWithoutModule);
    const siblings = groupBy(hooks, sideOf);
    const matches = saved.flatMap((entry, at) => {
      const matchesAmong = (values: Entry[]) => {
        const selected = values.map((value) => value.output ?? value).filter(isSelected);
        return this.#likeliest(entry, selected).map((value) => this.#match(entry, value));
      };
      const named = matchesAmong(candidates.flatMap((ofGraph) => ofGraph[at]));
      if (isOfModel(entry)) return nearest(named) ?? [];
      const isOfKind = ({ value }: Claim) => areOfOneKind(this.#tensor(entry), this.#tensor(value));
      const possible = named.filter((claim) => claim.resembles || isOfKind(claim));
      if (unowned.length === 0) return chosen(possible, hooks[at], siblings.get(sideOf(hooks[at])) ?? []) ?? [];
      // The modules' bounds are then in doubt, so the values must bear each pair out.
      const all = [...possible, ...matchesAmong(unowned.filter((value) => fits(at, value)))];
      return nearest(all.filter(({ rms }) => rms < UNRELATED)) ?? [];
    });
    // An exporter computes once what several modules compute alike, so a value that enters one may be further along.
    const isInDoubt = ({ saved, agrees, isGuess }: Claim) =>
      !isOfModel(saved) && (unowned.length > 0 || (!agrees && (isGuess || hookOf(saved.name).kind === 'inputs')));
    const isOutdone = this.#outdoneAmong(matches);
    return matches.filter((match) => isFedToModule(match) || !isInDoubt(match) || !isOutdone(match));
  }

  /** Tells whether an identical tensor of the reference has a better claim, or a nearer partner by name. */
  #outdoneAmong(claims: readonly Claim[]): (claim: Claim) => boolean {
    const bySaved = new Map(claims.map((claim) => [claim.saved, claim]));
    const alike = groupBy(this.#saved, (saved) => this.#tensor(saved).maxAbs);
    const claimOf = (saved: Entry) =>
      saved.partner && this.#tensors.has(saved.partner) ? this.#match(saved, saved.partner) : bySaved.get(saved);
    return (claim) =>
      (alike.get(this.#tensor(claim.saved).maxAbs) ?? [])
        .flatMap((other) => claimOf(other) ?? [])
        .some((other) => isBetter(other, claim) && this.#areTwins(other.saved, claim.saved));
  }

  /**
   * Of several tensors that claim one value, the nearest is right. A Conv that took in the BatchNorm after it has the
   * name of the one and the values of the other. What the whole model returns is never ruled out by an inner module.
   * What it is given may be: a decoder that was exported alone has `input_ids` too, and they are not the whole model's.
   */
  #withoutRivals(matches: readonly Claim[]): Claim[] {
    return [...groupBy(matches, ({ value }) => value)].flatMap(([value, claims]) => {
      const isOfPart = claims.some((claim) => claim.agrees && isFedToModule(claim));
      const winners = [
        value.partner ?? nearest(claims)?.saved,
        !isOfPart && nearest(claims.filter(({ saved }) => isOfModel(saved)))?.saved,
      ];
      return claims.filter(({ saved }) => winners.some((winner) => winner && this.#areTwins(winner, saved)));
    });
  }

  /** Where names do not decide, a tensor goes with its twin, or with a value that agrees. So no difference comes of a guess. */
  #byValues(known: ReadonlyMap<Entry, Entry>): Map<Entry, Entry> {
    const byShape = (entries: Iterable<Entry>) => groupBy(entries, (entry) => shapeOf(this.#tensor(entry)));
    const paired = byShape(known.keys());
    const values = byShape(this.#graphs.flatMap(({ entries }) => entries).filter(isSelected));
    const found = new Map<Entry, Entry>();
    for (const saved of this.#unpaired) {
      const tensor = this.#tensor(saved);
      if (known.has(saved) || tensor.size < FEWEST_VALUES || tensor.stats.min === tensor.stats.max) continue;
      const twin = paired.get(shapeOf(tensor))?.find((other) => this.#areTwins(other, saved));
      const tried = twin ? [] : this.#likeliest(saved, values.get(shapeOf(tensor)) ?? []);
      const agreeing = tried.map((value) => this.#match(saved, value)).filter(({ agrees }) => agrees);
      const value = twin ? known.get(twin) : nearest(agreeing)?.value;
      if (value) found.set(saved, value);
    }
    return found;
  }
}

/** The first tensor of each model, as a reference without steps stands for the first. A hole may hide which that is. */
function firstSteps({ table, filter }: Catalog): DiffRow[] {
  const firsts = new Map<number, DiffRow>();
  for (const row of table.where((it) => !firsts.has(it.scope.id) && isSelected(it))) firsts.set(row.scope.id, row);
  return [...groupBy(firsts.values(), ({ scope }) => scope.model).values()]
    .filter(([first, ...others]) => others.length === 0 && !first.holes(filter.step !== undefined))
    .map(([first]) => first)
    .slice(0, MOST_MODELS);
}

/** Pairs the tensors of the reference that no name has paired. */
export function pairWithReference(run: Catalog, reference: Catalog, { precision }: Tolerance): void {
  if (!reference.table.find(isUnpaired)) return;
  new ReferencePairer(run, reference, { precision }).pair();
}
