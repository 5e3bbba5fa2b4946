// The steps that one runtime's operations make in one collector.
import type { BackendInfo } from '../../backend.js';
import { EAGER_MODEL } from '../../native/format.js';
import { PROGRAM_READ } from '../../native/nan-use.js';
import { currentLabel } from '../../record/label.js';
import type { Step, StepSource } from '../../record/recorder.js';
import { type RequestSpan, spanOf } from '../../record/span.js';
import type { EagerTensor } from './operation.js';
import { holds, isFloat, type TensorReader } from './reader.js';
import { OperationRecorder } from './recorder.js';
import { Trail } from './trail.js';
import { StepWatcher } from './watcher.js';

/** A step that has begun. */
export interface OpenStep {
  readonly step: Step;
  readonly steps: OperationSteps;
  readonly programStep: number;
  /** For an eager step that ends with it. */
  readonly span: RequestSpan | undefined;
  /** Only at level `watch`. */
  readonly watcher: StepWatcher | undefined;
}

export class OperationSteps {
  readonly recorder: OperationRecorder;
  readonly #trail: Trail;
  /** It is left, never ended: `exitAfterStep` must wait for the model's step that follows. */
  #eager: OpenStep | undefined;
  /** The step that began last, and the back end that was named last. */
  #latest: Step | undefined;
  #backend: BackendInfo | undefined;

  constructor(
    private readonly reader: TensorReader,
    private readonly collector: StepSource,
  ) {
    this.recorder = new OperationRecorder(reader, collector);
    this.#trail = new Trail((message) => collector.note(message));
  }

  beginModel(model: string): OpenStep {
    this.#eager = undefined;
    return this.#begin(model);
  }

  /** The step of an operation outside any model. */
  eagerStep(): OpenStep {
    const { step, isWatching } = this.collector;
    const span = step === 0 && isWatching ? spanOf(currentLabel()) : undefined;
    if (this.#eager?.programStep !== step || this.#eager.span !== span) this.#eager = this.#begin(EAGER_MODEL, span);
    return this.#eager;
  }

  runsOn(backend: BackendInfo | undefined): void {
    if (backend && backend !== this.#backend) this.collector.nameBackend(backend);
    this.#backend = backend;
  }

  /** The program asks for a tensor's values. A NaN among them is past the help of any guard. */
  beforeRead(tensor: EagerTensor): void {
    const latest = this.#latest;
    if (!this.reader.hasUsedGpu) this.#recordRead(tensor);
    else if (latest?.sampled && latest.canWait && isFloat(tensor.dtype)) {
      const open = this.#eager?.programStep === this.collector.step ? this.#eager : undefined;
      this.reader.whenRead(latest, [tensor], ([snapshot]) => this.#recordRead(snapshot, open));
    }
  }

  #recordRead(tensor: EagerTensor, open?: OpenStep): void {
    const { reader, collector } = this;
    if (collector.isWatching && !this.#trail.read(reader.keyOf(tensor))) return;
    if (!collector.hasPutOut(reader.handleOf(tensor), reader.storageOf(tensor))) return;
    if (!holds('NaN', [reader.operand('', tensor, reader.tryRead(tensor))])) return;
    const { step } = open ?? this.eagerStep();
    const options = { op: PROGRAM_READ, inputs: [reader.operand('values', tensor, undefined)] };
    (step.watch?.beginKeptTask('read', options) ?? step.beginTask('read', options)).end();
  }

  #begin(model: string, span?: RequestSpan): OpenStep {
    const { reader, collector } = this;
    const step = collector.beginStep(model);
    this.#latest = step;
    const inTurn = (work: () => void) => (reader.hasUsedGpu ? step.whenRead([], work) : work());
    const watcher = step.watch && new StepWatcher(step.watch, model, collector.step, reader, this.#trail, inTurn);
    return { step, steps: this, programStep: collector.step, span, watcher };
  }
}
