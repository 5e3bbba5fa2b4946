// jest 30 bans loading a module from the end of any one test's body or hook to the start of the next.
import type { CircusTest, Handler } from './circus.js';

export interface Modules {
  isolateModules(load: () => void): void;
}

const ENDS: readonly string[] = ['hook_success', 'hook_failure', 'test_fn_success', 'test_fn_failure'];

function isBanInForce(jest: Modules): boolean {
  try {
    jest.isolateModules(() => require('./circus.js'));
    return false;
  } catch (error) {
    return Object(error).name === 'ReferenceError';
  }
}

/**
 * Tells jest that test code runs while any test does, so that a failed test's dump can be read after its body. The one
 * to tell is the handler that brings the ban in when the first body or hook ends. The others are then left as they were.
 */
export function allowLateRequires(handlers: Handler[], jest: Modules): void {
  const running = new Set<CircusTest>();
  let guard: Handler | undefined;
  for (const [at, handler] of handlers.entries()) {
    let isSuspect = true;
    const watched: Handler = (event, state) => {
      const handled = handler(event, state);
      if (isSuspect && ENDS.includes(event.name)) {
        isSuspect = false;
        if (!guard && isBanInForce(jest)) guard = handler;
        else handlers[handlers.indexOf(watched)] = handler;
      }
      if (event.name === 'test_started') running.add(event.test);
      if (handler === guard && running.size > 0) handler({ name: 'hook_start', hook: { fn() {} } }, state);
      if (handler === guard && event.name === 'test_done') running.delete(event.test);
      return handled;
    };
    handlers[at] = watched;
  }
}
