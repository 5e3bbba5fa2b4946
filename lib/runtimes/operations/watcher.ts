// One step at level `watch`. It looks at the result of each operation, and holds the step's inputs against a crash.
import { messageOf } from '../../errors.js';
import type { Locatable } from '../../record/call-site.js';
import type { Held, Watch } from '../../record/recorder.js';
import { WANTED } from '../../record/watch/fault.js';
import type { Stats } from '../../tensor/stats.js';
import type { TensorData } from '../../tensor/tensor.js';
import type { After } from '../intercept.js';
import { type EagerTensor, type Finished, type Operand, type OperationCall, outputName, siteOf } from './operation.js';
import { countOf, isFloat, statsIfBad, statsOf, type TensorReader } from './reader.js';
import { Snapshot } from './snapshot.js';
import type { Trail, TrailStep } from './trail.js';

export type Copies = readonly (readonly [name: string, values: TensorData])[];

/** How a model's call ended. */
interface Outcome {
  /** It may have come from the model's own code, outside any operation. */
  readonly error?: { thrown: unknown; site: Locatable };
  /** The keys of the tensors that it returned. */
  readonly results?: readonly object[];
  /** Copies of those, for the option `when`. */
  readonly outputs?: Copies;
}

export class StepWatcher<Tensor extends EagerTensor> implements TrailStep {
  readonly isEager: boolean;
  isWrong = false;
  isFedNaN = false;
  #held: Held | undefined;
  #hasThrown = false;

  constructor(
    readonly watch: Watch,
    /** Undefined outside a model. */
    private readonly model: string | undefined,
    readonly programStep: number,
    private readonly reader: TensorReader<Tensor>,
    private readonly trail: Trail,
    readonly inTurn: (work: () => void) => void,
  ) {
    this.isEager = model === undefined;
  }

  hold(inputs: Copies): void {
    if (this.model === undefined) return;
    this.trail.endWaitOf(this.model);
    this.#held = this.watch.hold(this.model, { inputs });
    this.isFedNaN = inputs.some(([, values]) => countOf('NaN', statsIfBad(values)) > 0);
    this.trail.hasBegun ||= this.isFedNaN;
  }

  /** One that is not finite is left to the operation that reads it, whose task says what became of it. */
  storeInputs(): void {
    const inputs = this.#takeInputs().filter(([, values]) => !statsIfBad(values));
    if (this.model && inputs.length > 0) this.watch.beginKeptTask(this.model, { inputs }).end();
  }

  /** A healthy operation is never described, unless it will use up its inputs. */
  begin(describe: () => OperationCall<Tensor>): After {
    const { runtime } = this.reader;
    const early = runtime.aliasOf && describe();
    const aliases = early?.inputs.map(([, it]) => (it instanceof Snapshot ? undefined : runtime.aliasOf?.(it)));
    return (outcome, threw) => {
      const tensors = (threw ? [] : Array.isArray(outcome) ? outcome : [outcome]) as Tensor[];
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

  #isFiniteView({ options, inputs }: OperationCall<Tensor>, alias: Tensor | undefined, outputs: Tensor[]): boolean {
    const { runtime, finite } = this.reader;
    if (!alias || !runtime.isView?.(options.op)) return false;
    const [[, input]] = inputs;
    if (!finite.has(input) && this.#look(alias)) return false;
    for (const tensor of [input, ...outputs]) finite.add(tensor);
    return true;
  }

  #follow(
    call: OperationCall<Tensor>,
    aliases: (Tensor | undefined)[] | undefined,
    tensors: Tensor[],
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

  /** Judges the step, and then calls `endStep`. If only its results are bad, the program first gets time to mend them. */
  end(outcome: Outcome, endStep: () => void): void {
    const { watch, model = '' } = this;
    this.#held?.close();
    let isJudged = false;
    const judge = () => {
      if (isJudged) return;
      isJudged = true;
      this.#judge(outcome);
    };
    const finish = () => {
      judge();
      endStep();
    };
    if (this.trail.awaitGuard(this, model, outcome.results ?? [], finish)) watch.beforeEnd(judge);
    else finish();
  }

  #judge({ outputs, error }: Outcome): void {
    const { watch, model = '' } = this;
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

  #look(tensor: Tensor): Stats | undefined {
    if (!isFloat(tensor.dtype)) return undefined;
    const values = this.reader.tryRead(tensor);
    if (typeof values !== 'string') return statsIfBad(values);
    this.watch.skipResult(values);
    return undefined;
  }

  #copyOf(name: string, tensor: Tensor, values: TensorData | string): Operand {
    return this.reader.operand(name, tensor, this.reader.copy(values));
  }
}
