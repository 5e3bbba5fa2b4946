// Checks the arguments of `beginTask` and `end`, before anything of them is recorded.

import { checkKeys, unexpected } from '../errors.js';
import { NAN_USES, TASK_TRAIT } from '../layout.js';
import { edgeTo } from '../native/format.js';
import { nanUseOf, opName } from '../native/nan-use.js';
import type { TensorLike } from '../tensor/tensor.js';
import { type View, viewOf } from '../tensor/view.js';
import { isOneTensor, Unread } from './edges.js';
import { checkName, FILTERED } from './names.js';
import type { NamedTensor, TaskOptions, Tensors } from './recorder.js';
import type { Recording } from './recording.js';
import type { Scope } from './scope.js';
import type { Site } from './sink.js';
import { detailsOf } from './task-details.js';

const OPTIONS: readonly (keyof TaskOptions)[] = [
  'inputs',
  'outputs',
  'scalars',
  'op',
  'reads',
  'phase',
  'mark',
  'constants',
  'replayed',
  'results',
  'source',
  'module',
  'python',
  'session',
];

/** An input or output of a task that has been checked and has passed the filters. */
export interface Argument {
  readonly name: string;
  readonly tensor: TensorLike;
  readonly view: View;
  readonly flags: number;
}

export const pairsOf = (tensors: Tensors): readonly NamedTensor[] =>
  Array.isArray(tensors) && Array.isArray(tensors[0]) ? tensors : Object.entries(tensors);

/** What stays of a call of `beginTask` while its task is open. It holds none of the program's tensors. */
export class TaskCall {
  readonly site: Site;
  readonly details: string;
  readonly edges: number[];
  traits = 0;
  /** Whether the filters have left out an output. */
  lacksOutputs = false;
  readonly #recording: Recording;
  /** The options that are not among the details. */
  readonly #rest: Pick<TaskOptions, 'mark' | 'replayed' | 'results'>;

  /** `outputs` are the buffers that the task will fill. */
  static check(
    recording: Recording,
    scope: Scope,
    name: string,
    options: TaskOptions,
  ): { call: TaskCall; inputs: readonly Argument[]; outputs: readonly Argument[] } {
    const call = new TaskCall(recording, scope, name, options);
    const inputs = call.admit(options.inputs, 'inputs');
    const outputs = call.admit(options.outputs, 'outputs');
    const { reads = [], replayed = false } = options;
    const use = nanUseOf(opName(options.op, name), replayed, () => isOneTensor(reads, inputs, call.edges));
    call.traits =
      NAN_USES.indexOf(use) | (replayed ? TASK_TRAIT.replayed : 0) | (scope.hasOwnCount ? TASK_TRAIT.ownCount : 0);
    return { call, inputs, outputs };
  }

  private constructor(recording: Recording, scope: Scope, name: string, options: TaskOptions) {
    checkName(name, 'name of a task');
    if (typeof options !== 'object' || options === null) {
      throw unexpected('ARGUMENT', 'options of beginTask', 'an object', options);
    }
    checkKeys('ARGUMENT', 'option of beginTask', options, OPTIONS);
    this.#recording = recording;
    this.#rest = { mark: options.mark, replayed: options.replayed, results: options.results };
    this.site = { step: scope.step, model: scope.model, label: scope.label, taskId: recording.newTaskId(), task: name };
    this.details = detailsOf(name, options);
    this.edges = (options.reads ?? []).map((read) => edgeTo('named', scope.names.get(read)));
  }

  /** For a call that is made later. They come from the JSON, as the program may have changed its scalars meanwhile. */
  optionsWith(inputs: Tensors, outputs: Tensors | undefined): TaskOptions {
    return { ...JSON.parse(this.details || '{}'), ...this.#rest, inputs, outputs };
  }

  /** Gives the tensors that pass the filters. Each input gets an edge, whether it passes or not. */
  admit(tensors: Tensors | undefined, role: 'inputs' | 'outputs'): readonly Argument[] {
    if (tensors === undefined) return [];
    if (typeof tensors !== 'object' || tensors === null || ArrayBuffer.isView(tensors) || tensors instanceof Map) {
      const subject = `${role} of task ${JSON.stringify(this.site.task)}`;
      throw unexpected('ARGUMENT', subject, 'an object of named tensors', tensors);
    }
    const wanted: Argument[] = [];
    for (const pair of pairsOf(tensors)) {
      const [name, tensor] = [pair?.[0], pair?.[1]];
      const flags = this.#recording.flagsOf(name, this.#rest.mark);
      const isWanted = flags !== FILTERED && !(tensor instanceof Unread);
      if (isWanted) wanted.push({ name, tensor, view: viewOf(tensor, name), flags });
      if (role === 'inputs') this.edges.push(this.#recording.producers.edgeFor(tensor, isWanted));
      else if (!isWanted) this.lacksOutputs = true;
    }
    return wanted;
  }
}
