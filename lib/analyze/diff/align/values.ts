// Follows the inputs' ranges through one step, to the part of each value.
import { sameShape } from '../../../native/comparison.js';
import type { Tolerance } from '../../../native/tolerance.js';
import type { DumpTensor } from '../../../read/dump.js';
import { compareTwo } from '../compare/batch.js';
import { isIntegral } from '../error.js';
import { isCache } from '../input-names.js';
import { opOf } from '../ops.js';
import type { Catalog } from '../pair/catalog.js';
import type { Entry } from '../pair/table.js';
import type { Side } from '../sides.js';
import { inherited, possibleParts, reshaped, transposed } from './axes.js';
import type { InputLocation } from './locate.js';
import { type Both, cut, fits, type Part, type Shapes, shapesOf } from './part.js';

/** One value of the two runs. */
export interface AlignedValue {
  readonly entries: Both<Entry>;
  /** That of its step's inputs. */
  readonly location: InputLocation;
  readonly op: string | null;
  readonly operands: readonly AlignedValue[];
  /** Undefined if it cannot be told. */
  readonly part: Part | undefined;
  /** Other parts are possible, as in a tensor of zeros, so `part` says nothing of the values that follow. */
  readonly isAmbiguous: boolean;
  /** It is a constant, or is computed from shapes and constants alone. */
  readonly origin: 'constant' | 'shapes' | 'data';
  /** It follows from the shapes, and differs as they do. That is a fault only if other values then differ. */
  readonly differsByShape: boolean;
}

const SHAPES = /^(Shape|ShapeN|Size)$/;
const RESHAPES = /^(Reshape|Flatten|Squeeze|Unsqueeze|ExpandDims)$/;
const PERMUTES = /Transpose|Einsum|Permute/i;
/** The values decide the shapes of their outputs, which are like a range of tokens only by chance. */
const SELECTS = /^(NonZero|Compress|Unique|NonMaxSuppression\w*)$/;

const isPlain = (part: Part): boolean => part.every((axis) => axis.length === 1);

const extentKeys = ({ small, large }: Shapes): string[] =>
  small.flatMap((extent, axis) => (extent === large[axis] ? [] : `${extent} ${large[axis]}`));

/** Is given the values of a step in the order in which they were computed. */
export class StepValues {
  readonly #values = new Map<Entry, AlignedValue>();
  /** The extents of the axes that came out of `SELECTS`. */
  readonly #selected = new Set<string>();

  constructor(
    private readonly catalogs: Both<Catalog>,
    private readonly smaller: Side,
    private readonly location: InputLocation,
    private readonly tolerance: Tolerance,
  ) {}

  add(entries: Both<Entry>, tensors: Both<DumpTensor>): AlignedValue {
    const run = this.catalogs.small.hasTasks ? 'small' : 'large';
    const catalog = this.catalogs[run];
    // The graph knows an output that the replay did not reproduce by the replay's value.
    const entry = entries[run].replay ?? entries[run];
    const { source, operation } = catalog.graph.originOf(
      entry === entries[run] ? tensors[run] : catalog.tensorOf(entry),
    );
    const given = source ? [{ tensor: source }] : (operation?.operands.filter((it) => it.name && !it.constant) ?? []);
    const found = given.map(({ tensor }) => tensor && this.#values.get(catalog.entryOf(tensor) as Entry));
    const operands = found.filter((operand) => !!operand);
    const op = opOf(operation);
    const shapes = shapesOf(tensors);
    if (SELECTS.test(op ?? '')) for (const key of extentKeys(shapes)) this.#selected.add(key);

    const isInteger = isIntegral(tensors.small);
    const isTraced = (op !== null || source !== undefined) && operands.length === found.length;
    const origin = SHAPES.test(op ?? '') ? 'shapes' : isTraced ? originOf(operands) : 'data';
    const mayFollowShapes =
      origin === 'shapes' ||
      (entry.role === 'input' && isCache(entry.name) && isInteger) ||
      // An index into merged rows, say.
      (isInteger && !RESHAPES.test(op ?? '') && operands.some(({ differsByShape }) => differsByShape)) ||
      // With no graph to say where an inner value comes from, any count or scalar may be a size.
      (!isTraced && tensors[run].replayed && (isInteger || tensors.small.size === 1));

    const first = found[0] && !found[0].isAmbiguous ? found[0].part : undefined;
    const known = operands.flatMap(({ part, isAmbiguous }) => (part && !isAmbiguous ? [part] : []));
    const derive = () =>
      RESHAPES.test(op ?? '')
        ? first && reshaped(first, shapes)
        : ((first && transposed(first, operation?.begin.details.scalars?.perm, shapes)) ??
          inherited(known, shapes, !PERMUTES.test(op ?? '')));
    const parts = this.#partsOf(tensors, derive, origin);
    const differsByShape = mayFollowShapes && !(parts[0] && this.#agrees(tensors, parts[0]));
    // Such a value is not compared, so its likeliest part will do to show it.
    const part = parts[0] ?? (differsByShape && fits(shapes) ? this.#differingPart(tensors) : undefined);
    const { location } = this;
    const value = { entries, location, op, operands, part, isAmbiguous: parts.length !== 1, origin, differsByShape };
    this.#values.set(entry, value).set(entries[run], value);
    return value;
  }

  /** The part that the graph or the shapes decide on, or else those in which the values agree. */
  #partsOf(tensors: Both<DumpTensor>, derive: () => Part | undefined, origin: AlignedValue['origin']): Part[] {
    const shapes = shapesOf(tensors);
    if (sameShape(shapes.small, shapes.large)) return possibleParts(shapes, []);
    if (fits(shapes) && tensors.large.size === 0) return possibleParts(shapes, this.location.ranges).slice(0, 1);
    if (!fits(shapes) || tensors.small.size === 0 || !tensors.small.stored || !tensors.large.stored) return [];
    const isSelected = extentKeys(shapes).some((key) => this.#selected.has(key));
    const told = this.location.parts.get(tensors.small) ?? (isSelected ? undefined : derive());
    if (told) return [told];
    const parts = possibleParts(shapes, this.location.ranges);
    const isDecided = !isSelected && parts.length === 1 && isPlain(parts[0]);
    if (isDecided) return parts;
    // Two counts from 0 agree at their start wherever the tokens lie, so that is no sign of the right part.
    if (origin === 'shapes' && this.#differingPart(tensors)) return [];
    return parts.filter((part) => this.#agrees(tensors, part));
  }

  /** The first part that merges no axes, and in which the values do not agree. */
  #differingPart(tensors: Both<DumpTensor>): Part | undefined {
    return possibleParts(shapesOf(tensors), this.location.ranges).find(
      (it) => isPlain(it) && !this.#agrees(tensors, it),
    );
  }

  #agrees({ small, large }: Both<DumpTensor>, part: Part): boolean {
    const [a, b] = this.smaller === 'a' ? [small, cut(large, part)] : [cut(large, part), small];
    return compareTwo(a, b, this.tolerance)?.equal ?? false;
  }
}

function originOf(operands: readonly AlignedValue[]): AlignedValue['origin'] {
  const has = (origin: AlignedValue['origin']) => operands.some((operand) => operand.origin === origin);
  return has('data') ? 'data' : has('shapes') ? 'shapes' : 'constant';
}
