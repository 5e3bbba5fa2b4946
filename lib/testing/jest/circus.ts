// The parts of jest-circus that are used here.
export interface Block {
  name: string;
  parent?: Block;
}

export interface Runnable {
  fn: (...args: unknown[]) => unknown;
}

export interface CircusTest extends Block, Runnable {
  type: 'test';
  failing: boolean;
  concurrent: boolean;
  /** How many tries have begun. */
  invocations: number;
  /** What was thrown, alone or with an error that has the stack of the test's declaration. */
  errors: unknown[];
}

export interface DescribeBlock extends Block {
  type: 'describeBlock';
  children: (CircusTest | DescribeBlock)[];
  hooks: (Runnable & { type: `${'before' | 'after'}${'All' | 'Each'}` })[];
}

export interface CircusState {
  rootDescribeBlock: DescribeBlock;
  currentlyRunningTest: CircusTest | null;
}

type CircusEvent =
  | { name: 'run_start' | 'run_finish' }
  | { name: 'hook_start'; hook: Runnable }
  | { name: 'test_started' | 'test_fn_start' | 'test_done'; test: CircusTest };

export type Handler = (event: CircusEvent, state: CircusState) => void;

/** The list behind `addEventHandler` of jest-circus, a package that not every project can resolve. From jest 30 on. */
export const circusHandlers = (): Handler[] | undefined => Reflect.get(globalThis, Symbol.for('EVENT_HANDLERS'));

/** The state of the file's run. In jest 29 its symbol is not a registered one. */
export function circusState(): CircusState | undefined {
  const key = Object.getOwnPropertySymbols(globalThis).find(({ description }) => description === 'JEST_STATE_SYMBOL');
  return key && Reflect.get(globalThis, key);
}

/** On the state of a file that has the set-up. */
export const SET_UP = Symbol.for('tensordump.jest');

/** A block and all that is in it, in the order of the file. */
export function treeOf(node: CircusTest | DescribeBlock): (CircusTest | DescribeBlock)[] {
  return node.type === 'test' ? [node] : [node, ...node.children.flatMap(treeOf)];
}
