// Follows the tests of jest 30, which sends its events to a set-up file.

import type { Session } from '../session.js';
import { wrapped } from '../wrapped.js';
import type { CircusTest, Handler, Runnable } from './circus.js';
import { declareAll, finish } from './tests.js';

export function followEvents(session: Session, onEnd: () => void): Handler {
  const scoped = new WeakSet<Runnable>();
  // jest runs `beforeEach` and `afterEach` only for tests that run alone.
  let latest: CircusTest | undefined;
  const scope = (runnable: Runnable, testOf: () => object | undefined): void => {
    if (scoped.has(runnable)) return;
    scoped.add(runnable);
    runnable.fn = wrapped(runnable.fn, (call) => session.within(testOf(), call));
  };
  return (event, state) => {
    switch (event.name) {
      case 'run_start':
        return declareAll(session, state);
      case 'test_started':
        latest = event.test;
        return session.begin(event.test);
      case 'hook_start':
        return scope(event.hook, () => latest);
      case 'test_fn_start':
        return scope(event.test, () => event.test);
      case 'test_done':
        return finish(session, event.test, event.test.errors);
      case 'run_finish':
        return onEnd();
    }
  };
}
