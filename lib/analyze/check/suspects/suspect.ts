// What the rules for suspects have in common.
import { TensorDumpError } from '../../../errors.js';
import type { DumpTensor } from '../../../read/dump.js';
import { DTYPES } from '../../../tensor/dtypes.js';
import { taskLabel } from '../../finding.js';
import { ifKept, readNumbers } from '../../values.js';
import type { SuspectKind } from '../report.js';
import { RESHAPES } from './axes.js';
import type { ModelCall } from './calls.js';

/** What a rule finds. */
export interface RuleResult {
  readonly kind: SuspectKind;
  /** Where it shows. */
  readonly tensor: DumpTensor;
  /** Where it begins: an operation's output, or an input of the model. Null if the dump cannot tell. */
  readonly origin: DumpTensor | null;
  /** What is wrong. The step is added after it. */
  readonly what: string;
  /** The sentence about where it begins. */
  readonly begins: string;
}

/** A rule looks at the chosen calls of one model. */
export type SuspectRule = (calls: readonly ModelCall[], values: ValueReader) => RuleResult[];

/** The ops that turn many values into one answer on purpose. */
export const DECISIONS = /^(greater|less|equal|notequal|argmax|argmin|round|floor|nonmaxsuppression)/i;

/** Their output is the same for all values. */
export const SHAPE_OPS = /^(shape|size|zeroslike|oneslike)$/i;

/** `Slice` is not among them, since that is how TensorFlow.js takes up a model's inputs, of which only the first is a feed. */
const PREPARES_WEIGHTS = /^(transpose|splitv?|tile|expand|broadcast(to)?|dequantizelinear)$/i;

/** Whether it is computed or fed, and so is no weight. A weight that was only rearranged is still a weight. */
export function isData(tensor: DumpTensor, call: ModelCall): boolean {
  if (tensor.role !== 'output') return call.feeds.some((feed) => feed.sequence === tensor.sequence);
  const op = call.opOf(tensor);
  const [operand] = RESHAPES.test(op) || PREPARES_WEIGHTS.test(op) ? call.operandsOf(tensor) : [];
  return !operand || (operand.tensor ? isData(operand.tensor, call) : operand.missing);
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

/** The same where there may be several parents. Gives each tensor on the way once, the latest first. */
export function* ancestry(from: DumpTensor, parentsOf: (tensor: DumpTensor) => DumpTensor[]): Generator<DumpTensor> {
  const waiting = new Map([[from.sequence, from]]);
  while (waiting.size > 0) {
    const tensor = waiting.get(Math.max(...waiting.keys())) as DumpTensor;
    waiting.delete(tensor.sequence);
    yield tensor;
    for (const parent of parentsOf(tensor)) waiting.set(parent.sequence, parent);
  }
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
