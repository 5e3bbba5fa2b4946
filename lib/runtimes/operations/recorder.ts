// Records every operation of a step, as all levels do but `watch`.

import { messageOf } from '../../errors.js';
import type { Step, StepSource } from '../../record/recorder.js';
import { countOf, KINDS } from '../../record/watch/fault.js';
import { sizeOf } from '../../tensor/dtypes.js';
import type { NonFinite } from '../../tensor/stats.js';
import type { After } from '../intercept.js';
import {
  begin,
  type EagerTensor,
  type OperandValues,
  type OperationCall,
  outputName,
  outputsOf,
  siteOf,
  store,
} from './operation.js';
import { holds, statsIfBad, type TensorReader } from './reader.js';

/** A compiled function that keeps going wrong is replayed this often, and then at every power of two. */
const FIRST_REPLAYS = 4;

export class OperationRecorder {
  /** For each output that is not finite, the share of its values that are of each kind. */
  readonly #shares = new WeakMap<object, Record<NonFinite, number>>();
  /** How often each compiled function has made each kind of fault. */
  readonly #faults = new Map<string, number>();

  constructor(
    private readonly reader: TensorReader,
    private readonly collector: StepSource,
  ) {}

  /** Records the inputs of an operation now, and its outcome later. */
  begin(step: Step, call: OperationCall): After {
    const operand = (name: string, tensor: EagerTensor): OperandValues =>
      this.reader.operand(name, tensor, step.wants(name) ? this.reader.tryRead(tensor) : undefined);
    const beginTask: Step['beginTask'] = (name, options) => step.beginTask(name, options);
    const inputs = call.inputs.map(([name, tensor]) => operand(name, tensor));
    const task = begin(beginTask, call, inputs);
    return (outcome, threw) => {
      if (threw) {
        task.locate(siteOf(call));
        return task.fail(outcome);
      }
      const tensors = outputsOf(outcome, threw);
      try {
        const outputs = tensors.map((tensor, i) => operand(outputName(call.name, i, tensors.length), tensor));
        const kind = this.#kindAdded(call, tensors, outputs);
        const site = kind && siteOf(call);
        if (site) task.locate(site);
        if (kind && call.compiled && this.#isWorthReplay(kind, call.name, inputs)) {
          for (const part of call.compiled.replay({ inputs, outputs, site })?.parts ?? []) store(beginTask, part);
        }
        task.end(outputs);
      } catch (fault) {
        // A task that was left open would be taken for a hang.
        task.end();
        this.collector.skip(`they could not be recorded: ${messageOf(fault)}`, tensors.length);
        throw fault;
      }
    };
  }

  /** What an output has more of than any input had. Only such an operation is worth the cost of a stack. */
  #kindAdded(
    { inputs }: OperationCall,
    tensors: readonly EagerTensor[],
    outputs: readonly OperandValues[],
  ): NonFinite | undefined {
    let added: NonFinite | undefined;
    for (const [i, [, values]] of outputs.entries()) {
      const stats = statsIfBad(values);
      if (!stats) continue;
      const size = sizeOf(values.shape ?? []);
      const shares = { NaN: countOf('NaN', stats) / size, Inf: countOf('Inf', stats) / size };
      const given = inputs.map(([, input]) => this.#shares.get(this.reader.keyOf(input)));
      const kind = KINDS.find((it) => shares[it] > Math.max(0, ...given.map((share) => share?.[it] ?? 0)));
      if (added !== 'NaN') added = kind ?? added;
      this.#shares.set(this.reader.keyOf(tensors[i]), shares);
    }
    return added;
  }

  #isWorthReplay(kind: NonFinite, name: string, inputs: readonly OperandValues[]): boolean {
    if (holds(kind, inputs)) return false;
    const count = (this.#faults.get(`${kind} ${name}`) ?? 0) + 1;
    this.#faults.set(`${kind} ${name}`, count);
    return count <= FIRST_REPLAYS || Number.isInteger(Math.log2(count));
  }
}
