import { messageOf } from '../../errors.js';
import { CallSite, type Locatable } from '../call-site.js';
import { OutputBuffer, takeAll } from '../output-buffer.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from '../recorder.js';
import type { Recording } from '../recording.js';
import type { Scope } from '../scope.js';
import { TaskCall } from '../task-call.js';
import type { Backlog, Call } from './backlog.js';
import { describeFault, faultIn } from './fault.js';
import { HeldTask, HeldTensor } from './held.js';

/** What a task needs of its watched step. */
interface Host extends Scope {
  keepForCall(origin: string, why: string): boolean;
}

/** A task of a step that has not been kept. If the step is kept meanwhile, it goes on as an ordinary task. */
export class WatchedTask implements Task {
  readonly #call: TaskCall;
  readonly #held: HeldTask;
  readonly #buffers: OutputBuffer[];
  readonly #begin: Call;
  #recorded: Task | undefined;

  constructor(
    private readonly recording: Recording,
    private readonly step: Host,
    private readonly backlog: Backlog,
    name: string,
    options: TaskOptions,
  ) {
    const { call, inputs, outputs } = TaskCall.check(recording, step, name, options);
    const { mark, replayed, results } = options;
    this.#call = call;
    this.#held = new HeldTask(recording, call, inputs);
    this.#buffers = outputs.map((output) => new OutputBuffer(recording.stream, output));
    const repeat = (inputs: NamedTensor[]): void => {
      this.#held.close();
      const details = JSON.parse(call.details || '{}');
      this.#recorded = step.beginTask(name, {
        ...details,
        mark,
        replayed,
        results,
        inputs,
        outputs: this.takeOutputs(),
      });
    };
    this.#begin = backlog.add({ label: call.site.label, tensors: this.#held.tensors, repeat, isOpen: true }, inputs);
  }

  end(given?: Tensors): void {
    if (this.#recorded) this.#recorded.end(given);
    else if (this.#begin.isOpen && this.recording.isOpen) this.#look(given ?? this.takeOutputs());
  }

  fail(error: unknown): void {
    const isWaiting = !this.#recorded && this.#begin.isOpen;
    const task = isWaiting
      ? this.#goWrong('error', `${this.#call.site.task} threw ${messageOf(error)}`)
      : this.#recorded;
    task?.fail(error);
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
    if (fault) {
      this.#goWrong(fault.kind, describeFault(fault))?.end(given);
      return;
    }
    this.#close();
    const { site } = this.#call;
    const tensors = outputs.map((output) => new HeldTensor(this.recording, site, 'output', output));
    const repeat = (made: NamedTensor[]): void => this.#recorded?.end(made);
    this.#begin.end = this.backlog.add({ label: site.label, tensors, repeat }, outputs);
  }

  /** Gives the ordinary task, if the step is kept. */
  #goWrong(kind: string, why: string): Task | undefined {
    if (this.step.keepForCall(`${kind} ${this.#call.site.task}`, why))
      this.locate(this.recording.queue.callSite ?? new CallSite());
    this.#close();
    this.backlog.drop(this.#begin);
    return this.#recorded;
  }

  #close(): void {
    this.#begin.isOpen = false;
    this.#held.close();
    for (const buffer of this.#buffers.splice(0)) buffer.release();
  }
}
