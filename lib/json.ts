export type JsonNumber = number | 'NaN' | 'Infinity' | '-Infinity';

/** A number as JSON can hold it. */
export function jsonNumber(value: number): JsonNumber {
  return Number.isFinite(value) ? value : (String(value) as JsonNumber);
}

/** Whether JSON.stringify, which is several times quicker, keeps every number in it. */
function hasOnlyPlainNumbers(value: unknown): boolean {
  if (typeof value === 'number') return Number.isFinite(value) && !Object.is(value, -0);
  if (typeof value !== 'object' || value === null) return true;
  if (Array.isArray(value)) return value.every(hasOnlyPlainNumbers);
  for (const key in value) if (!hasOnlyPlainNumbers(value[key as keyof object])) return false;
  return true;
}

/** Plain data as one line of JSON. Non-finite numbers become strings, and -0 keeps its sign. */
export function toJson(value: unknown): string {
  if (hasOnlyPlainNumbers(value)) return JSON.stringify(value) ?? 'null';
  if (typeof value === 'number') return value === 0 ? '-0.0' : `"${value}"`;
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  let fields = '';
  for (const [key, field] of Object.entries(value as object)) {
    if (field !== undefined) fields += `${fields && ','}${JSON.stringify(key)}:${toJson(field)}`;
  }
  return `{${fields}}`;
}
