// Finds where an output's NaN or Inf began, from a replay of which nothing is stored. Level `watch` keeps only a few
// steps of each origin, so it has to know the origin before it records one.

import { replayedName } from '../../names.js';
import type { NamedTensor, Task, TaskOptions, Tensors } from '../../record/recorder.js';
import { type Fault, faultIn } from '../../record/watch/fault.js';
import type { TensorLike } from '../../tensor/tensor.js';
import type { RunTarget } from './run-recorder.js';

const ignore = (): void => {};

export class OriginProbe implements RunTarget {
  /** For each value that holds the fault: the node, input or weight at which it began. */
  readonly #origins = new Map<string, string>();

  constructor(
    private readonly fault: Fault,
    readonly wants: (name: string) => boolean,
  ) {}

  /** Undefined if the replay did not give the fault, as when the optimizer is to blame. */
  get origin(): string | undefined {
    return this.#origins.get(replayedName(this.fault.name)) ?? this.#origins.get(this.fault.name);
  }

  record(name: string, tensor: TensorLike): boolean {
    this.#look(name, tensor, name);
    return true;
  }

  /** A node hands on the origin of its first bad input. A NaN that a guard removes is thus never the output's origin. */
  beginTask(node: string, { inputs = [], reads = [] }: TaskOptions = {}): Task {
    for (const [name, tensor] of inputs as NamedTensor[]) this.record(name, tensor);
    const origin = reads.map((name) => this.#origins.get(name)).find(Boolean) ?? node;
    const end = (outputs: Tensors = []): void => {
      for (const [name, tensor] of outputs as NamedTensor[]) this.#look(name, tensor, origin);
    };
    return { end, fail: ignore, locate: ignore };
  }

  disagree = ignore;

  #look(name: string, tensor: TensorLike, origin: string): void {
    const kind = faultIn([[name, tensor]], () => [])?.kind;
    if (kind === 'NaN' || kind === this.fault.kind) this.#origins.set(name, origin);
    else this.#origins.delete(name);
  }
}
