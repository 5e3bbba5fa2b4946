import { messageOf } from '../../errors.js';
import type { NonFinite } from '../../tensor/stats.js';
import type { Locatable } from '../call-site.js';
import { Unread } from '../edges.js';
import { underLabel } from '../label.js';
import { OutputBuffer, takeAll } from '../output-buffer.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from '../recorder.js';
import type { Recording } from '../recording.js';
import { TaskCall } from '../task-call.js';
import { type Backlog, costOf, type HeldCall } from './backlog.js';
import { describeFault, faultIn } from './fault.js';
import { HeldTask, HeldTensor } from './held.js';
import type { WatchedStep } from './step.js';
import type { Watcher } from './watcher.js';

export type FaultKind = NonFinite | 'error';

/** A task of a step that has not been kept. If the step is kept meanwhile, it goes on as an ordinary task. */
export class WatchedTask implements Task {
  readonly bytes: number;
  readonly #call: TaskCall;
  readonly #held: HeldTask;
  readonly #buffers: OutputBuffer[];
  readonly #begin: HeldCall;
  readonly #hasSource: boolean;
  #recorded: Task | undefined;
  #isOver = false;

  constructor(
    private readonly recording: Recording,
    private readonly watcher: Watcher,
    private readonly step: WatchedStep,
    private readonly backlog: Backlog,
    name: string,
    options: TaskOptions,
  ) {
    const { call, inputs, outputs } = TaskCall.check(recording, step, name, options);
    this.#call = call;
    this.#hasSource = options.source !== undefined;
    this.#held = new HeldTask(recording, call, inputs);
    this.#buffers = outputs.map((output) => new OutputBuffer(recording.stream, output));
    const repeat = (inputs: NamedTensor[]): void => {
      this.#held.close();
      watcher.removeOpenTask(this);
      this.#recorded = step.beginTask(name, call.optionsWith(inputs, this.takeOutputs()));
    };
    this.#begin = backlog.add({ label: call.site.label, tensors: this.#held.tensors, repeat }, inputs, true);
    this.bytes = costOf(this.#begin);
    watcher.addOpenTask(this);
  }

  end(given?: Tensors): void {
    if (this.#recorded) this.#recorded.end(given);
    else if (!this.#isOver && this.recording.isOpen) this.#look(given ?? this.takeOutputs());
    this.step.afterCall();
  }

  fail(error: unknown): void {
    if (!this.#recorded && !this.#isOver) {
      this.#keep('error', `${this.#call.site.task} threw ${messageOf(error)}`);
      this.#close();
      this.backlog.drop(this.#begin);
    }
    this.#recorded?.fail(error);
    this.step.afterCall();
  }

  /** Its step no longer waits for it. If it does end, its outputs are still looked at. */
  dropInputs(): void {
    this.backlog.drop(this.#begin);
    this.step.afterCall();
  }

  locate(site: Locatable): void {
    this.#recorded?.locate(site);
  }

  takeOutputs(): NamedTensor[] {
    return this.#recorded?.takeOutputs?.() ?? takeAll(this.#buffers.splice(0));
  }

  #look(given: Tensors): void {
    const outputs = this.#call.admit(given, 'outputs');
    const named = outputs.map(({ name, tensor }): NamedTensor => [name, tensor]);
    const fault = faultIn(named, () => this.#held.inputs());
    if (fault) this.#keep(fault.kind, describeFault({ ...fault, name: `${fault.name} of ${this.#call.site.task}` }));
    this.#close();
    // An Inf that is not kept is held like any value, as a NaN may yet be traced back to it.
    if (fault?.kind === 'NaN') this.backlog.drop(this.#begin);
    this.#recorded?.end(given);
    if (!this.backlog.calls.has(this.#begin)) return;
    const { site } = this.#call;
    const tensors = outputs.map((output) => new HeldTensor(this.recording, site, 'output', output));
    const repeat = (made: NamedTensor[]): void => this.#recorded?.end(made);
    this.#begin.end = this.backlog.add({ label: site.label, tensors, repeat }, outputs);
  }

  /** Under its own label, as a callback that ends it may run under another request's. */
  #keep(kind: FaultKind, why: string): void {
    const { task, label } = this.#call.site;
    underLabel(label, () => {
      if (!this.step.keepForCall(kind, task, why)) return;
      if (!this.#recorded) this.#begin.repeat(this.#held.tensors.map(({ name }) => [name, new Unread({}, undefined)]));
      // A task of a kept step finds the line of a NaN itself.
      if (kind !== 'NaN' && !this.#hasSource) this.locate(this.step.callSite());
    });
  }

  #close(): void {
    this.#isOver = true;
    this.watcher.removeOpenTask(this);
    this.backlog.close(this.#begin);
    this.#held.close();
    for (const buffer of this.#buffers.splice(0)) buffer.release();
  }
}
