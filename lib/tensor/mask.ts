// What models fill the hidden places of an attention mask with. The comparison kernel is handed `MASK_RANGES`, so this
// is the only definition.

/** The largest attention score that is taken to have been added to a mask. */
const SCORE = 128;

/** No mask is above this, so it rules out most values at once. */
export const MASK_CEILING = -9000;

/** The lowest value of float32 as it is typed by hand, or copied from a printout. */
const SHORTENED = [-3.4e38, -3.4028e38, -3.40282e38];

/** The lowest finite values of float16, float32, bfloat16 and float64. */
const LOWEST = [-65504, -(2 - 2 ** -23) * 2 ** 127, -(2 - 2 ** -7) * 2 ** 127, -Number.MAX_VALUE, ...SHORTENED];

/** From -1e4 to -1e38. */
const POWERS_OF_TEN = Array.from({ length: 35 }, (_, i) => Number(`-1e${i + 4}`));

function roundedToBfloat16(value: number): number {
  const step = 2 ** (Math.floor(Math.log2(-value)) - 7);
  return Math.round(value / step) * step;
}

function rangeAround(fill: number): readonly [low: number, high: number, isLowest: boolean] {
  // From 2^30 on, float32's own rounding is more than a score.
  const reach = Math.max(SCORE, -fill * 2 ** -23);
  return [fill - reach, fill + reach, LOWEST.includes(fill)];
}

/** The closed ranges of the values that are masks, in ascending order. The first begins at -Inf. */
export const MASK_RANGES = [...new Set([...LOWEST, ...POWERS_OF_TEN, ...POWERS_OF_TEN.map(roundedToBfloat16)])]
  .sort((x, y) => x - y)
  .map(rangeAround);

/**
 * Whether models fill masks with this number: -Inf, a dtype's lowest value, or a power of ten from -1e4 down, each also
 * with an ordinary score added to it.
 */
export function isMaskValue(value: number): boolean {
  return MASK_RANGES.some(([low, high]) => value >= low && value <= high);
}

/** The range around a number that is a fill itself, with no score added. From 2^30 on the two cannot be told apart. */
export function fillRangeOf(value: number): (typeof MASK_RANGES)[number] | undefined {
  return MASK_RANGES.find(([low, high]) =>
    value < -(2 ** 30) ? value >= low && value <= high : value === (low + high) / 2,
  );
}
