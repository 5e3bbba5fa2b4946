// One step at level `watch`. It looks at the result of each operation, and holds the step's inputs against a crash.

import { messageOf } from '../../errors.js';
import { EAGER_MODEL } from '../../native/format.js';
import type { Locatable } from '../../record/call-site.js';
import type { Held, Watch } from '../../record/recorder.js';
import { WANTED } from '../../record/watch/fault.js';
import type { Stats } from '../../tensor/stats.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { After } from '../intercept.js';
import {
  type EagerTensor,
  type Finished,
  type OperandValues,
  type OperationCall,
  outputName,
  outputsOf,
  siteOf,
} from './operation.js';
import { type Copies, holds, isFloat, statsIfBad, statsOf, type TensorReader } from './reader.js';
import { TensorSnapshot } from './snapshot.js';
import type { Trail } from './trail.js';

/** How a model's call ended. */
interface CallEnding {
  /** It may have come from the model's own code, outside any operation. */
  readonly error?: { thrown: unknown; site: Locatable };
  /** The keys of the tensors that it returned. */
  readonly results?: readonly object[];
  /** Copies of those, for the option `when`. */
  readonly outputs?: Copies;
}

export class StepWatcher {
  readonly isEager: boolean;
  /** Set when a fault that has come its way is found to matter. */
  isWrong = false;
  /** Whether one of the inputs that the program gave it holds a NaN. */
  isFedNaN = false;
  #held: Held | undefined;
  #hasThrown = false;

  constructor(
    readonly watch: Watch,
    readonly model: string,
    readonly programStep: number,
    private readonly reader: TensorReader,
    private readonly trail: Trail,
    /** Does the work once the operations that the program has run so far have their values. */
    readonly inTurn: (work: () => void) => void,
  ) {
    this.isEager = model === EAGER_MODEL;
  }

  hold(inputs: Copies): void {
    this.trail.endWaitOf(this.model);
    this.#held = this.watch.hold(this.model, { inputs });
    this.isFedNaN = holds('NaN', inputs);
    this.trail.hasBegun ||= this.isFedNaN;
  }

  /** Comes before its operations. One that is not finite is left to the operation that reads it, whose task says what became of it. */
  storeInputs(): void {
    const inputs = this.#takeInputs().filter(([, values]) => !statsIfBad(values));
    if (inputs.length > 0) this.watch.beginKeptTask(this.model, { inputs }).end();
  }

  /** A healthy operation is never described, unless it will use up its inputs. */
  begin(describe: () => OperationCall): After {
    const { runtime } = this.reader;
    const early = runtime.aliasOf && describe();
    const aliases = early?.inputs.map(([, it]) => (it instanceof TensorSnapshot ? undefined : runtime.aliasOf?.(it)));
    return (outcome, threw) => {
      const tensors = outputsOf(outcome, threw);
      try {
        const stats =
          early && this.#isFiniteView(early, aliases?.[0], tensors) ? [] : tensors.map((it) => this.#look(it));
        if (threw || stats.some(Boolean) || this.trail.hasBegun || this.watch.isKept) {
          this.#follow(early ?? describe(), aliases, tensors, stats, threw ? { thrown: outcome } : undefined);
        }
      } finally {
        for (const alias of aliases ?? []) alias?.dispose();
      }
    };
  }

  #isFiniteView({ options, inputs }: OperationCall, alias: EagerTensor | undefined, outputs: EagerTensor[]): boolean {
    const { runtime, finite } = this.reader;
    if (!alias || !runtime.isView?.(options.op)) return false;
    const [[, input]] = inputs;
    if (!finite.has(input) && this.#look(alias)) return false;
    for (const tensor of [input, ...outputs]) finite.add(tensor);
    return true;
  }

  #follow(
    call: OperationCall,
    aliases: (EagerTensor | undefined)[] | undefined,
    tensors: EagerTensor[],
    stats: (Stats | undefined)[],
    error: Finished['error'],
  ): void {
    const { reader } = this;
    const valuesOfInputs = () => call.inputs.map(([, tensor], i) => reader.tryRead(aliases?.[i] ?? tensor));
    const outputs = tensors.map((tensor, i) => {
      return { key: reader.keyOf(tensor), name: outputName(call.name, i, tensors.length), stats: stats[i] };
    });
    const copy = (): Finished => ({
      task: call.task,
      options: call.options,
      inputs: valuesOfInputs().map((values, i) => this.#copyOf(...call.inputs[i], values)),
      outputs: tensors.map((tensor, i) => this.#copyOf(outputs[i].name, tensor, reader.tryRead(tensor))),
      site: error || this.isFedNaN || stats.some(Boolean) ? siteOf(call) : undefined,
      error,
    });
    this.#hasThrown ||= error !== undefined;
    if (error)
      return void this.trail.fail(this, `error ${call.name}`, `${call.name} threw ${messageOf(error.thrown)}`, copy);
    const inputs = call.inputs.map(([, tensor]) => reader.keyOf(tensor));
    const inputStats = () => valuesOfInputs().flatMap((it) => (typeof it !== 'string' && statsOf(it)) || []);
    this.trail.add(this, { call, inputs, outputs, inputStats }, copy);
  }

  /** `endStep` has the step judged. If only its results are bad, the program first gets time to mend them. */
  end(ending: CallEnding, endStep: () => void): void {
    this.#held?.close();
    this.watch.beforeEnd(() => this.judge(ending));
    if (!this.trail.awaitGuard(this, ending.results ?? [], endStep)) endStep();
  }

  judge({ outputs, error }: CallEnding = {}): void {
    const { watch, model } = this;
    const asObject = Object.fromEntries;
    try {
      this.trail.settle(this);
      const isWrong = this.isWrong || this.#hasThrown;
      if (error && !this.#hasThrown && watch.keep('error', `it threw ${messageOf(error.thrown)}`)) {
        const task = watch.beginKeptTask(model, { inputs: this.#takeInputs() });
        task.locate(error.site);
        task.fail(error.thrown);
      } else if (outputs && !isWrong && watch.isWanted(asObject(outputs), asObject(this.#held?.inputs() ?? []))) {
        if (watch.keep('when', WANTED)) watch.beginKeptTask(model, { inputs: this.#takeInputs() }).end(outputs);
      }
    } finally {
      this.#held?.release();
      this.#held = undefined;
    }
  }

  #takeInputs(): Copies {
    const inputs = this.#held?.inputs() ?? [];
    this.#held?.release();
    this.#held = undefined;
    return inputs;
  }

  #look(tensor: EagerTensor): Stats | undefined {
    if (!isFloat(tensor.dtype)) return undefined;
    const values = this.reader.tryRead(tensor);
    if (typeof values !== 'string') return statsIfBad(values);
    this.watch.skipResult(values);
    return undefined;
  }

  #copyOf(name: string, tensor: EagerTensor, values: TensorData | string): OperandValues {
    return this.reader.operand(name, tensor, this.reader.copy(values));
  }
}
