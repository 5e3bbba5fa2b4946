import type { Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { looksAlike } from '../../dataflow.js';
import { groupBy } from '../../group.js';
import { compareTwo, unlessDamaged } from '../compare/batch.js';
import { rmsOf } from '../compare/pair.js';
import type { Catalog } from './catalog.js';
import { hookOf, ModuleValues, valuesWithoutModule } from './module-values.js';
import { StepGraph } from './step-graph.js';
import { type DiffRow, type Entry, isSelected, isUnpaired } from './table.js';

/** A tensor of the reference, and the run's value that it may be. */
interface Claim {
  readonly saved: Entry;
  readonly value: Entry;
  readonly rms: number;
  readonly agrees: boolean;
}

const MOST_MODELS = 16;
/** So many values of the same shape, those with the nearest statistics, are compared with a tensor. */
const MOST_TRIED = 8;
/** Fewer values than this may agree by chance. */
const FEWEST_VALUES = 4;
/** An error that is this many times as large as any that follows from it was never there. */
const VANISHES = 1000;
/** Two tensors that have nothing to do with each other have a relative error of 1 or more. */
const UNRELATED = 0.8;

const nearest = (matches: readonly Claim[]): Claim | undefined =>
  matches.reduce<Claim | undefined>((best, match) => (!best || match.rms < best.rms ? match : best), undefined);

const isOfModel = ({ name }: Entry): boolean => hookOf(name).module === '';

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
    const byName = this.#withoutVanishing(this.#withoutRivals(this.#byModules()));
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
    const result = compareTwo(this.#tensor(value), this.#tensor(saved), this.tolerance);
    return { saved, value, rms: result ? rmsOf(result) : Infinity, agrees: result?.equal ?? false };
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
    const matches = saved.flatMap((entry, at) => {
      const matchesAmong = (values: Entry[]) => {
        const selected = values.map((value) => value.output ?? value).filter(isSelected);
        return this.#likeliest(entry, selected).map((value) => this.#match(entry, value));
      };
      const named = matchesAmong(candidates.flatMap((ofGraph) => ofGraph[at]));
      if (unowned.length === 0 || isOfModel(entry)) return nearest(named) ?? [];
      // The modules' bounds are then in doubt, so the values must bear each pair out.
      const all = [...named, ...matchesAmong(unowned.filter((value) => fits(at, value)))];
      return nearest(all.filter(({ rms }) => rms < UNRELATED)) ?? [];
    });
    if (unowned.length === 0) return matches;
    const alike = groupBy(matches, ({ saved }) => this.#tensor(saved).maxAbs);
    const isOutdone = ({ saved, rms }: Claim) =>
      alike.get(this.#tensor(saved).maxAbs)?.some((other) => other.rms < rms && this.#areTwins(other.saved, saved));
    return matches.filter((match) => isOfModel(match.saved) || !isOutdone(match));
  }

  /**
   * Of several tensors that claim one value, the nearest is right. A Conv that took in the BatchNorm after it has the
   * name of the one and the values of the other. What the whole model returns is never ruled out by an inner module.
   */
  #withoutRivals(matches: readonly Claim[]): Claim[] {
    return [...groupBy(matches, ({ value }) => value)].flatMap(([value, claims]) => {
      const winners = [
        value.partner ?? nearest(claims)?.saved,
        nearest(claims.filter(({ saved }) => isOfModel(saved)))?.saved,
      ];
      return claims.filter(({ saved }) => winners.some((winner) => winner && this.#areTwins(winner, saved)));
    });
  }

  /** A value that differs, while all that is computed from it agrees, is not what the hook saw: the export rewrote it. */
  #withoutVanishing(matches: readonly Claim[]): Claim[] {
    const byValue = new Map(matches.map((match) => [match.value, match]));
    for (const match of matches) if (match.value.replay) byValue.set(match.value.replay, match);
    for (const graph of this.#graphs) {
      for (const value of graph.entries.toReversed()) {
        const match = byValue.get(value);
        if (!match || match.agrees || !match.value.replayed) continue;
        const later = new Set([value]);
        const next: Claim[] = [];
        for (const entry of later) {
          const found = entry !== value && (byValue.get(entry) ?? (entry.partner && this.#match(entry.partner, entry)));
          if (found) next.push(found);
          else for (const { outputs } of graph.readersOf(entry)) for (const output of outputs) later.add(output);
        }
        if (next.length > 0 && next.every(({ agrees, rms }) => agrees && rms * VANISHES < match.rms))
          byValue.delete(value);
      }
    }
    return matches.filter(({ value }) => byValue.has(value));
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
