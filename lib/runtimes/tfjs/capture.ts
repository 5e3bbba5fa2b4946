import type { TfjsTensor } from '../../tensor/tfjs.js';
import type { Intercept } from '../intercept.js';
import type { OperationLog } from '../operations.js';

/** A class among a package's exports. */
export type Exported = abstract new (...args: never[]) => object;

/** What the parts of the TensorFlow.js adapter share. */
export interface Capture {
  readonly log: OperationLog<TfjsTensor>;
  readonly intercept: Intercept;
  /** The name under which a model's steps are counted, given the name that it has in the program. */
  nameOf(model: object, name: string): string;
}
