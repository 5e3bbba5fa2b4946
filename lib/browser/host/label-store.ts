// Stands in for record/label-store.ts. A page has no AsyncLocalStorage. But a stack trace goes on through the functions that
// await the running code, so each body is awaited by a function with a name of its own, and that name is looked for.
import { CallSite } from '../../record/call-site.js';

/** Those of the awaiting functions come after all others. */
const FRAMES = 256;

let running: string | undefined;
let lastId = 0;
/** The labels of the bodies that have not settled, by the name of the function that awaits each. */
const awaited = new Map<string, string>();

function awaitUnder(label: string, promise: Promise<unknown>): Promise<unknown> {
  const name = `tensordumpLabel${++lastId}`;
  const { [name]: awaitBody } = {
    async [name]() {
      try {
        return await promise;
      } finally {
        awaited.delete(name);
      }
    },
  };
  awaited.set(name, label);
  return awaitBody();
}

export const labels = {
  run<Result>(label: string, body: () => Result): Result {
    const outer = running;
    running = label;
    try {
      const result = body();
      return result instanceof Promise ? (awaitUnder(label, result) as Result) : result;
    } finally {
      running = outer;
    }
  },

  getStore(): string | undefined {
    if (running !== undefined || awaited.size === 0) return running;
    return awaited.get(/tensordumpLabel\d+/.exec(String(new CallSite(FRAMES).stack))?.[0] ?? '');
  },
};
