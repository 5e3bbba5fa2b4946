// Finds where the inputs of a smaller run's step lie in those of a larger run's.

import type { DumpTensor } from '../../../read/dump.js';
import { bytesOf, DTYPES, sizeOf } from '../../../tensor/dtypes.js';
import { numbersOf } from '../../values.js';
import { isIntegral } from '../error.js';
import { isCache, isMask, isPosition, isTokens } from '../input-names.js';
import { type AxisRange, type Both, fits, type Part, shapesOf, whole } from './part.js';

type TokenStart = readonly [row: number, token: number];

export interface InputLocation {
  /** The input that says what the model was given, such as the token ids, and its part. */
  readonly name: string;
  readonly part: Part;
  /** The row, and the place in it of the smaller run's first token. A later step with a cache has the same. */
  readonly origin: TokenStart;
  /** All the ranges that the step's values may have. */
  readonly ranges: readonly AxisRange[];
  /** The parts of the inputs that were located, by the smaller run's tensor. */
  readonly parts: ReadonlyMap<DumpTensor, Part>;
  /** The name of a mask which shows that the smaller run is padded too, to another length. */
  readonly padding: string | undefined;
}

/** The offset of each range, by its key. */
type Offsets = ReadonlyMap<string, number>;

const MOST_PLACES = 4096;
/** How many values the search in one input may look at. */
const MOST_WORK = 2 ** 27;
/** Float inputs may come from another model. They match if they are within this share of the largest. */
const SLACK = 1e-4;

const ROW = 'row';
const keyOf = (small: number, large: number): string => `${small} of ${large}`;

/** One input on both sides. Inputs share the rows, and the ranges of tokens that have the same extents. */
class InputPair {
  /** Null for an axis that is whole. */
  readonly keys: (string | null)[];
  readonly #strides: number[];
  #values: Both<ArrayLike<number>> | undefined;
  #work = 0;

  constructor(readonly tensors: Both<DumpTensor>) {
    const { small, large } = shapesOf(tensors);
    this.keys = small.map((extent, axis) => {
      const key = axis === 0 ? ROW : keyOf(extent, large[axis]);
      // The height and the width of an image each have their own offset.
      const isRepeated = axis > 1 && extent === small[axis - 1] && large[axis] === large[axis - 1];
      return extent === large[axis] ? null : isRepeated ? `${key} again` : key;
    });
    this.#strides = large.map((_, axis) => sizeOf(large.slice(axis + 1)));
  }

  get values(): Both<ArrayLike<number>> {
    const read = (tensor: DumpTensor) => numbersOf(DTYPES[tensor.dtype], bytesOf(tensor.read()));
    this.#values ??= { small: read(this.tensors.small), large: read(this.tensors.large) };
    return this.#values;
  }

  get name(): string {
    return this.tensors.small.name;
  }

  /** Whether it has a whole number for each token. */
  get isByToken(): boolean {
    return isIntegral(this.tensors.small) && this.tensors.small.shape.length > 1;
  }

  get isBinary(): boolean {
    const { small, large } = this.tensors;
    return this.isByToken && [small, large].every(({ stats }) => (stats.min ?? 0) >= 0 && (stats.max ?? 0) <= 1);
  }

  partAt(offsets: Offsets): Part {
    const { small, large } = shapesOf(this.tensors);
    return this.keys.map((key, axis) => [
      key === null
        ? whole(small[axis])
        : { small: small[axis], large: large[axis], offset: offsets.get(key) ?? 0, isRow: key === ROW },
    ]);
  }

  /** Those of `places` where it matches, each with all the offsets that it can have along axes that are still open. */
  matchesAmong(places: readonly Offsets[]): Offsets[] {
    const { small, large } = shapesOf(this.tensors);
    const found: Offsets[] = [];
    const offsets = new Map<string, number>();
    const tolerance = isIntegral(this.tensors.small) ? 0 : SLACK * this.tensors.small.maxAbs;
    const search = (place: Offsets, axis: number, start: number): void => {
      if (axis === small.length) {
        if (this.#matches(0, 0, start, tolerance)) found.push(new Map([...place, ...offsets]));
        return;
      }
      const key = this.keys[axis];
      const given = key === null ? 0 : place.get(key);
      for (let at = given ?? 0; at <= Math.min(given ?? Infinity, large[axis] - small[axis]); at++) {
        if (found.length > MOST_PLACES || this.#work > MOST_WORK) return;
        if (key !== null) offsets.set(key, at);
        search(place, axis + 1, start + at * this.#strides[axis]);
      }
    };
    for (const place of places) search(place, 0, 0);
    return found.length > MOST_PLACES || this.#work > MOST_WORK ? [] : found;
  }

  /** Whether a mask has nothing but padding before the part, or after it, in the part's first row. */
  isPadding(where: 'before' | 'after', offsets: Offsets): boolean {
    const ranges = this.partAt(offsets).flat();
    const { small, large, offset } = ranges.at(-1) ?? whole(1);
    const row = ranges.slice(0, -1).reduce((sum, range, axis) => sum + range.offset * this.#strides[axis], 0);
    const [from, to] = where === 'before' ? [0, offset] : [offset + small, large];
    for (let at = from; at < to; at++) if (this.values.large[row + at] !== 0) return false;
    return true;
  }

  #matches(axis: number, inSmall: number, inLarge: number, tolerance: number): boolean {
    const { shape } = this.tensors.small;
    if (axis === shape.length) {
      const [x, y] = [this.values.small[inSmall], this.values.large[inLarge]];
      this.#work++;
      return Object.is(x, y) || Math.abs(x - y) <= tolerance;
    }
    for (let i = 0; i < shape[axis]; i++)
      if (!this.#matches(axis + 1, inSmall * shape[axis] + i, inLarge + i * this.#strides[axis], tolerance))
        return false;
    return true;
  }
}

/** Whatever its name, an input of floats is a cache if the smaller run has more of it, or none. */
function holdsPast(tensors: Both<DumpTensor>): boolean {
  const { name, shape, size } = tensors.small;
  return (
    shape.length > 2 && (isCache(name) || (!isIntegral(tensors.small) && (size === 0 || !fits(shapesOf(tensors)))))
  );
}

/** Whatever its name, an input of zeros and ones is a mask if it stands beside one of other numbers. */
function masksAmong(inputs: readonly InputPair[]): InputPair[] {
  const hasNumbers = inputs.some(({ isBinary }) => !isBinary);
  return inputs.filter(
    ({ name, isBinary, tensors }) =>
      isMask(name) ||
      tensors.large.dtype === 'bool' ||
      (isBinary && hasNumbers && !isPosition(name) && !isTokens(name)),
  );
}

/** The inputs that say what the model was given. Where no name tells which has the token ids, any may have them. */
function decisiveAmong(contents: readonly InputPair[]): InputPair[] {
  const byToken = contents.filter(({ isByToken }) => isByToken);
  const named = byToken.filter(({ name }) => isTokens(name));
  if (byToken.length > 0) return named.length > 0 ? named : byToken;
  const reshaped = contents.filter(({ keys }) => keys.some((key) => key !== null));
  return (reshaped.length > 0 ? reshaped : contents).slice(0, 1);
}

/** Whether the smaller run's mask hides some of its tokens, and the larger run has more tokens. */
function showsPadding({ name, keys, tensors: { small } }: InputPair): boolean {
  const isOfTokens = keys.length === 2 && keys[1] !== null && !/type|segment/i.test(name);
  return isOfTokens && small.stats.min === 0 && small.stats.max === 1;
}

/** Whether a mask is as long as another input in both runs, as that of an encoder's output is in its decoder. */
function coversOneOf(mask: InputPair, inputs: readonly InputPair[]): boolean {
  const { small, large } = shapesOf(mask.tensors);
  return inputs.some(
    ({ tensors }) => tensors.small.shape[1] === small.at(-1) && tensors.large.shape[1] === large.at(-1),
  );
}

/** How many tokens came before this step's, by the length of a cache or else of a mask. Undefined if neither has any. */
function pastOf(tensors: readonly Both<DumpTensor>[], masks: readonly InputPair[], tokens: Both<number>) {
  const cache = tensors.find(holdsPast);
  if (cache) {
    const { small, large } = shapesOf(cache);
    const unlike = small.findIndex((extent, at) => at > 0 && extent !== large[at]);
    const axis = unlike > 0 ? unlike : -2;
    return { small: small.at(axis) ?? 0, large: large.at(axis) ?? 0 };
  }
  const mask = masks.length === 1 ? shapesOf(masks[0].tensors) : undefined;
  const past = mask && {
    small: (mask.small.at(-1) ?? 0) - tokens.small,
    large: (mask.large.at(-1) ?? 0) - tokens.large,
  };
  return past && Math.min(past.small, past.large) >= 0 && past.small + past.large > 0 ? past : undefined;
}

function originOf(place: Offsets, tokens: Both<number>, past: Both<number> = { small: 0, large: 0 }): TokenStart {
  return [place.get(ROW) ?? 0, past.large + (place.get(keyOf(tokens.small, tokens.large)) ?? 0) - past.small];
}

/**
 * With a cache, the offset of a step's tokens also settles those of the earlier tokens and of all together. Places are
 * left out where the earlier ones would not fit.
 */
function withPast(places: readonly Offsets[], tokens: Both<number>, past: Both<number>): Offsets[] {
  const total = { small: past.small + tokens.small, large: past.large + tokens.large };
  return places.flatMap((place) => {
    const [, shift] = originOf(place, tokens, past);
    const keys = [total, past].filter(({ small, large }) => small > 0 && small < large && shift + small <= large);
    return shift < 0 ? [] : [new Map([...keys.map((it) => [keyOf(it.small, it.large), shift] as const), ...place])];
  });
}

/**
 * Undefined if the inputs are not there, or if several places are as good. Only the decisive inputs must
 * match. The others choose between its places where they can, for one of them may be the fault. `previous` is that of
 * the step before, and null if that was not found.
 */
export function locate(
  tensors: readonly Both<DumpTensor>[],
  previous?: InputLocation | null,
): InputLocation | undefined {
  const inputs = tensors
    .filter((it) => it.small.stored && it.large.stored && it.small.size > 0 && fits(shapesOf(it)))
    .map((it) => new InputPair(it));
  const masks = masksAmong(inputs);
  const rest = inputs.filter((input) => !masks.includes(input));
  const contents = rest.filter(({ name }) => !isPosition(name) && !isCache(name));
  const decisive = decisiveAmong(contents);
  const [main] = decisive;
  if (!main) return undefined;

  let places = decisive.reduce<Offsets[]>((found, input) => input.matchesAmong(found), [new Map()]);
  const tokens = { small: main.tensors.small.shape[1] ?? 1, large: main.tensors.large.shape[1] ?? 1 };
  const contexts = contents.filter((input) => input !== main && input.tensors.small.shape.length === 3);
  const ownMasks = masks.filter((mask) => !coversOneOf(mask, contexts));
  const past = pastOf(tensors, ownMasks, tokens);
  const prefer = (better: Offsets[]) => {
    if (better.length > 0) places = better;
    return better.length > 0;
  };
  // One token may be anywhere by chance. It is the same token only after the same earlier ones.
  if (past?.small && previous !== undefined)
    places = places.filter((place) => String(originOf(place, tokens, past)) === String(previous?.origin));
  if (past) prefer(withPast(places, tokens, past));
  const others = [...masks, ...rest.filter((input) => !decisive.includes(input))];
  const matched = others.filter((input) => {
    if (places.length === 1 && input.keys.every((key) => key === null || places[0].has(key))) return true;
    if (!prefer(input.matchesAmong(places))) return false;
    for (const where of masks.includes(input) ? (['before', 'after'] as const) : [])
      prefer(places.filter((place) => input.isPadding(where, place)));
    return true;
  });

  // Rows that have the same inputs stand for each other.
  const [place] = places;
  const isRival = (other: Offsets) =>
    matched.length < others.length || [...other].some(([key, offset]) => key !== ROW && offset !== place.get(key));
  if (!place || places.slice(1).some(isRival)) return undefined;
  const located = inputs.filter(({ keys }) => keys.every((key) => key === null || place.has(key)));
  const parts = new Map(located.map((input) => [input.tensors.small, input.partAt(place)]));
  const origin = originOf(place, tokens, past);
  const padding = masks.find(showsPadding)?.name;
  return { name: main.name, origin, padding, part: main.partAt(place), parts, ranges: rangesOf(place, parts) };
}

function rangesOf(place: Offsets, parts: InputLocation['parts']): AxisRange[] {
  const ofTokens = [...place].flatMap(([key, offset]) => {
    const [small, , large] = key.split(' ').map(Number);
    return key === ROW ? [] : [{ small, large, offset, isRow: false }];
  });
  const row = [...parts.values()].flat(2).find(({ isRow }) => isRow);
  return row ? [row, ...ofTokens] : ofTokens;
}
