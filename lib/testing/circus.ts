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
  concurrent: boolean;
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

/** jest's own handler, which bans loading a module from the end of any one test's body or hook to the next start. */
const isGuard = (handler: Handler): boolean => String(handler).includes('leaveTestCode');

export const isBanInForce = (): boolean => circusHandlers()?.some(isGuard) ?? false;

/** Tells jest that test code runs while any test does, so that a failed test's dump can be read after its body. */
export function allowLateRequires(all: Handler[]): void {
  const at = all.findIndex(isGuard);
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
