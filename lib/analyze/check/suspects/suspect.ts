// What the rules for suspects have in common.
import { TensorDumpError } from '../../../errors.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { taskLabel } from '../../finding.js';
import { ifKept, readNumbers } from '../../values.js';
import type { SuspectKind } from '../report.js';
import type { ModelCall } from './calls.js';

/** What a rule finds. */
export interface RuleResult {
  readonly kind: SuspectKind;
  /** Where it shows. */
  readonly tensor: DumpTensor;
  /** Where it begins: an operation's output, or an input of the model. */
  readonly origin: DumpTensor;
  /** What is wrong. The step is added after it. */
  readonly what: string;
  /** The sentence about where it begins. */
  readonly begins: string;
}

/** A rule looks at the chosen calls of one model. */
export type SuspectRule = (calls: readonly ModelCall[], values: ValueReader) => RuleResult[];

/** The ops that turn many values into one answer on purpose. */
export const DECISIONS = /^(greater|less|equal|notequal|argmax|argmin|round|floor|nonmaxsuppression)/i;

/** Whether it is computed or fed, and so is no weight. */
export function isData({ role, sequence }: DumpTensor, { feeds }: ModelCall): boolean {
  return role === 'output' || feeds.some((feed) => feed.sequence === sequence);
}

export const isFloat = ({ dtype }: DumpTensor): boolean => DTYPES[dtype].kind === 'float';

/** Whether it has several values, and all are one finite number. */
export function isConstant(tensor: DumpTensor): boolean {
  return tensor.size > 1 && tensor.finite && tensor.stats.min === tensor.stats.max;
}

/** `/head/Relu (Relu)`, or `the input x` */
export function originLabel(origin: DumpTensor, call: ModelCall): string {
  if (origin.role !== 'output') return `the input ${origin.name}`;
  return taskLabel({ name: origin.task ?? origin.name, op: call.opOf(origin) || null });
}

/** Follows `parentOf` from a tensor as far as it leads. The path starts with the tensor. */
export function traceBack<Step>(from: Step, parentOf: (step: Step) => Step | undefined): Step[] {
  const path: Step[] = [];
  for (let at: Step | undefined = from; at; at = parentOf(at)) path.push(at);
  return path;
}

const CHUNK_ELEMENTS = 2 ** 16;
/** One rule reads no more than this of one model. */
const MOST_BYTES = 2 ** 25;

/** Reads tensors' values a part at a time, since most questions are settled by the first few. */
export class ValueReader {
  #bytesRead = 0;

  /** The answer, or undefined if the values are not kept, are damaged, or are more than may be read. */
  ask<Answer>(tensor: DumpTensor, question: (valueAt: (index: number) => number) => Answer): Answer | undefined {
    let chunk: ArrayLike<number> = [];
    let first = 0;
    const valueAt = (index: number): number => {
      if (index < first || index >= first + chunk.length) {
        first = index - (index % CHUNK_ELEMENTS);
        this.#bytesRead += Math.min(CHUNK_ELEMENTS, tensor.size - first) * DTYPES[tensor.dtype].bytes;
        if (this.#bytesRead > MOST_BYTES) throw new TensorDumpError('LIMIT', 'enough values have been read');
        chunk = readNumbers(tensor, first, CHUNK_ELEMENTS);
      }
      return chunk[index - first];
    };
    return ifKept(tensor, () => question(valueAt));
  }
}
