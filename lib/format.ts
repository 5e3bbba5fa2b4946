// Numbers for people. They read the same in every locale.

/** A value in few characters: `0.1235`, `65504`, `3.403e+38`, `NaN`, `-Inf`, and `-` for none. */
export function formatNumber(value: number | null, digits = 4): string {
  if (value === null) return '-';
  if (!Number.isFinite(value)) return String(value).replace('Infinity', 'Inf');
  const magnitude = Math.abs(value);
  if (magnitude >= 1e7 || (magnitude < 1e-3 && magnitude > 0))
    return value.toExponential(digits - 1).replace(/\.?0+e/, 'e');
  return String(magnitude >= 10 ** digits ? Math.round(value) : Number(value.toPrecision(digits)));
}

/** A float32 in the fewest digits that tell it from its neighbours. A whole number keeps all of its own. */
export function formatFloat32(value: number): string {
  if (Number.isSafeInteger(value)) return String(value);
  const digits = [6, 7, 8].find((count) => Math.fround(Number(value.toPrecision(count))) === value) ?? 9;
  return String(Number(value.toPrecision(digits)));
}

/** To six places, since it is the last of them that tell two tensors apart. */
export const formatCosine = (cosine: number | null): string => cosine?.toFixed(6) ?? '-';

/** `1,234,567` */
export function formatCount(count: number): string {
  return String(count).replace(/\B(?=(\d{3})+$)/g, ',');
}

/** `1 tensor`, `1,200 tensors` */
export function plural(count: number, noun: string, nouns = `${noun}s`): string {
  return `${formatCount(count)} ${count === 1 ? noun : nouns}`;
}

const BYTE_UNITS = ['B', 'kB', 'MB', 'GB', 'TB', 'PB'];

/** `512 B`, `13.2 MB` */
export function formatBytes(bytes: number): string {
  const rounded = Number(bytes.toPrecision(3));
  const power = Math.min(BYTE_UNITS.length - 1, Math.floor(Math.log10(Math.max(1, rounded)) / 3));
  return `${Number((rounded / 1000 ** power).toPrecision(3))} ${BYTE_UNITS[power]}`;
}

/** A shape or a position: `[1, 3, 224]`, and `[]` for a scalar. */
export function formatShape(shape: readonly number[]): string {
  return `[${shape.join(', ')}]`;
}

/** The position in a shape of a flat, row-major index. */
export function positionOf(index: number, shape: readonly number[]): number[] {
  const position = shape.map(() => 0);
  for (let axis = shape.length - 1, rest = index; axis >= 0 && rest > 0; axis--) {
    position[axis] = rest % shape[axis];
    rest = Math.floor(rest / shape[axis]);
  }
  return position;
}

/** `61%`, `0.35%` */
export const formatPercent = (share: number): string => `${formatNumber(100 * share, 2)}%`;
