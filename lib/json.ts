export type JsonNumber = number | 'NaN' | 'Infinity' | '-Infinity';

/** A number as JSON can hold it. */
export function jsonNumber(value: number): JsonNumber {
  return Number.isFinite(value) ? value : (String(value) as JsonNumber);
}

/** Plain data as one line of JSON. Non-finite numbers become strings, and -0 keeps its sign. */
export function toJson(value: unknown): string {
  if (typeof value === 'number')
    return Object.is(value, -0) ? '-0.0' : Number.isFinite(value) ? `${value}` : `"${value}"`;
  if (typeof value !== 'object' || value === null) return JSON.stringify(value) ?? 'null';
  if (Array.isArray(value)) return `[${value.map(toJson).join(',')}]`;
  let fields = '';
  for (const [key, field] of Object.entries(value)) {
    if (field !== undefined) fields += `${fields && ','}${JSON.stringify(key)}:${toJson(field)}`;
  }
  return `{${fields}}`;
}
