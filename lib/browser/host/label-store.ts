// Stands in for record/label-store.ts. A page has no AsyncLocalStorage, so a label cannot follow a promise. It holds
// while its body runs, and until the body's promise settles unless another label is waiting too: then there is no telling.
let running: string | undefined;
const waiting = new Set<{ label: string }>();

export const labels = {
  run<Result>(label: string, body: () => Result): Result {
    const outer = running;
    running = label;
    try {
      const result = body();
      if (!(result instanceof Promise)) return result;
      const entry = { label };
      waiting.add(entry);
      // A new promise, so that a rejection which the program leaves unhandled is still reported.
      return result.finally(() => waiting.delete(entry)) as Result;
    } finally {
      running = outer;
    }
  },

  getStore(): string | undefined {
    if (running !== undefined || waiting.size === 0) return running;
    const [first, ...others] = waiting;
    return others.every(({ label }) => label === first.label) ? first.label : undefined;
  },
};
