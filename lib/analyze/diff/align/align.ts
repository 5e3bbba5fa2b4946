// Pairs two runs of different shapes: each value of the smaller with the part of the larger's that it stands for.
import { sameShape } from '../../../native/comparison.js';
import type { Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { isCache } from '../input-names.js';
import type { Catalog } from '../pair/catalog.js';
import { type DiffRow, type Entry, isPaired, isSelected, isUnpaired, link } from '../pair/table.js';
import type { AlignmentReport } from '../report.js';
import { otherSide, SIDES, type Side, type Sides } from '../sides.js';
import { type Both, cut, fits } from './part.js';
import { type StepEntries, StepFinder, type StepMatch } from './steps.js';
import { type AlignedValue, StepValues } from './values.js';

const MOST_LISTED = 1000;
const MOST_INPUTS = 1000;

/** The side whose first value of another shape fits into the other's. A cache is longer on the side with fewer tokens. */
function smallerSide({ a, b }: Sides<Catalog>, from = 0, to = Infinity): Side | undefined {
  for (const row of a.table.where((it) => it.position >= from && it.position < to && isPaired(it))) {
    if (isCache(row.name)) continue;
    const shapes = { a: a.tensorOf(row).shape, b: b.tensorOf(row.partner as DiffRow).shape };
    const side = SIDES.find((own) => fits({ small: shapes[own], large: shapes[otherSide(own)] }));
    if (side && !sameShape(shapes.a, shapes.b)) return side;
  }
  return undefined;
}

const bySize = <Value>(sides: Sides<Value>, smaller: Side): Both<Value> => ({
  small: sides[smaller],
  large: sides[otherSide(smaller)],
});

/** Whether aligning would compare the step of these two, whose shapes differ. */
export function canAlign(catalogs: Sides<Catalog>, rows: Sides<DiffRow>): boolean {
  const { position } = rows.a;
  const smaller = smallerSide(catalogs, position, position + MOST_INPUTS);
  if (!smaller) return false;
  const finder = new StepFinder(bySize(catalogs, smaller));
  const step = finder.steps.small.find((own) => own.includes(rows[smaller].entry));
  return step !== undefined && typeof finder.find(step) === 'object';
}

/** Pairs the entries anew. Null, with nothing changed, if no value of one side fits into a larger one of the other. */
export function align(catalogs: Sides<Catalog>, tolerance: Tolerance): Alignment | null {
  const smaller = smallerSide(catalogs);
  return smaller ? new Alignment(bySize(catalogs, smaller), smaller, tolerance) : null;
}

export class Alignment {
  /** The smaller side if it can, as several of its steps may then lie in one of the larger's. */
  readonly leading: Side;
  readonly report: Omit<AlignmentReport, 'cause'>;
  /** The outputs that the program got and that could not be compared. */
  readonly untoldOutputs = new Set<string>();
  /** By the smaller side's entry. */
  readonly #values = new Map<Entry, AlignedValue>();

  constructor(
    readonly catalogs: Both<Catalog>,
    readonly smaller: Side,
    private readonly tolerance: Tolerance,
  ) {
    const { small, large } = catalogs;
    this.leading = small.dump.kind === 'run' || large.dump.kind === 'file' ? smaller : otherSide(smaller);
    this.report = { smaller, steps: [], found: 0, notFound: 0, otherSteps: 0, ofShapes: 0, leftOut: 0 };
    const finder = new StepFinder(catalogs);
    const used = new Set<StepEntries>();
    const isFree = (step: StepEntries) => this.leading === smaller || !used.has(step);
    for (const step of finder.steps.small) {
      const match = finder.find(step, isFree);
      if (match === 'alike') continue;
      this.#list(step, match);
      // What a file has no partner for stays its own finding.
      const isOfRuns = small.dump.kind === large.dump.kind;
      for (const entry of step) if (entry.partner || (isOfRuns && (entry.replayed || !match))) unlink(entry);
      if (!match) continue;
      used.add(match.within);
      this.#pair(step, match);
    }
    if (small.hasSteps) this.#excuseOthers(finder.steps.large, used);
  }

  /** The two tensors of a pair, with the larger cut to its part. */
  narrow(rows: Sides<DiffRow>, tensors: Sides<DumpTensor>): Sides<DumpTensor> {
    const [part, larger] = [this.valueOf(rows)?.part, otherSide(this.smaller)];
    return part ? { ...tensors, [larger]: cut(tensors[larger], part) } : tensors;
  }

  valueOf(rows: Sides<DiffRow>): AlignedValue | undefined {
    return this.#values.get(rows[this.smaller].entry);
  }

  #pair(step: StepEntries, { location, partners }: StepMatch): void {
    const values = new StepValues(this.catalogs, this.smaller, location, this.tolerance);
    for (const { entries, tensors } of partners) {
      const value = values.add(entries, tensors);
      const { small, large } = entries;
      if (!isSelected(small) || !isSelected(large)) continue;
      this.#values.set(small, value).set(small.replay ?? small, value);
      if (value.part && !value.differsByShape) {
        link(small, large);
        continue;
      }
      for (const entry of [small, large]) if (!entry.partner) entry.settle('unaligned');
      const isResult = [small, large].every(({ role, replayed }) => role !== 'input' && !replayed);
      // A decoder gives back nothing for a cache that has not changed.
      const isUnchanged = tensors.small.size === 0 && isCache(small.name);
      if (isResult && !value.differsByShape && !isUnchanged) this.untoldOutputs.add(small.name);
    }
    for (const entry of step.filter(({ excuse }) => excuse === 'unaligned'))
      this.report[this.#values.get(entry)?.differsByShape ? 'ofShapes' : 'leftOut']++;
  }

  /** A run with a cache and one without may take different branches, and the larger run may have more steps. */
  #excuseOthers(steps: readonly StepEntries[], used: ReadonlySet<StepEntries>): void {
    for (const step of steps) {
      const isSpare = !used.has(step) && step.every(({ partner }) => !partner);
      if (isSpare) this.report.otherSteps++;
      for (const entry of step)
        if (isUnpaired(entry) && (isSpare || (used.has(step) && entry.replayed))) entry.settle('unaligned');
    }
  }

  #list([{ scope, step }]: StepEntries, match: StepMatch | undefined): void {
    if (++this.report[match ? 'found' : 'notFound'] > MOST_LISTED) return;
    const stepOf = (number: number) => (number < 0 ? null : number);
    const within = match && {
      step: stepOf(match.within[0].step),
      input: match.location.name,
      shape: match.location.part.map(([{ large }]) => large),
      ranges: match.location.part.map(([{ offset, small }]): [number, number] => [offset, offset + small]),
    };
    this.report.steps.push({ model: scope.model, step: stepOf(step), within: within ?? null });
  }
}

function unlink(entry: Entry): void {
  const { partner } = entry;
  if (partner?.partner === entry) partner.settle('unaligned');
  if (isSelected(entry)) entry.settle('unaligned');
}
