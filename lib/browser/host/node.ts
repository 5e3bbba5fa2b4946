// Stands in for the little of `node:timers`, `node:util` and `node:worker_threads` that the shared code uses.
export const { MessageChannel } = globalThis;

export const types = {
  isAnyArrayBuffer: (value: unknown): boolean => /ArrayBuffer]$/.test(Object.prototype.toString.call(value)),
};

export const setTimeout = globalThis.setTimeout.bind(globalThis);
export const clearTimeout = globalThis.clearTimeout.bind(globalThis);
export const setImmediate = (callback: () => void) => setTimeout(callback);
export const setInterval = globalThis.setInterval.bind(globalThis);
export const clearInterval = globalThis.clearInterval.bind(globalThis);

export function inspect(value: unknown): string {
  if (typeof value === 'string') return `'${value.slice(0, 80)}'`;
  if (Array.isArray(value)) return `[${value.slice(0, 8).map(inspect).join(', ')}]`;
  return Object(value) === value ? Object.prototype.toString.call(value) : String(value);
}
