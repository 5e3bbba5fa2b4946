// The parts of jest-circus that are used here.
export interface Block {
  name: string;
  parent?: Block;
}

export interface Runnable {
  fn: (...args: unknown[]) => unknown;
}

export interface CircusTest extends Block, Runnable {
  failing: boolean;
  /** What was thrown, alone or with an error that has the stack of the test's declaration. */
  errors: unknown[];
}

type CircusEvent =
  | { name: 'add_test' | 'run_finish' }
  | { name: 'hook_start'; hook: Runnable }
  | { name: 'test_started' | 'test_fn_start' | 'test_done'; test: CircusTest };

export type Handler = (event: CircusEvent, state: { currentDescribeBlock: { children: CircusTest[] } }) => void;

/** The list behind `addEventHandler` of jest-circus, a package that not every project can resolve. */
export const circusHandlers = (): Handler[] | undefined => Reflect.get(globalThis, Symbol.for('EVENT_HANDLERS'));

/**
 * jest refuses every `require` from the end of any one test's body, though others may be running and its own dump is yet
 * to be read. This package loads its parts when they are needed, so jest is told that test code runs while any test does.
 * A second call, or one outside jest, does nothing.
 */
export function allowLateRequires(): void {
  const all = circusHandlers() ?? [];
  const at = all.findIndex((handler) => String(handler).includes('leaveTestCode'));
  if (at < 0) return;
  const guard = all[at];
  const running = new Set<CircusTest>();
  all[at] = (event, state) => {
    const handled = guard(event, state);
    if (event.name === 'test_started') running.add(event.test);
    if (running.size > 0) guard({ name: 'hook_start', hook: { fn() {} } }, state);
    if (event.name === 'test_done') running.delete(event.test);
    return handled;
  };
}
