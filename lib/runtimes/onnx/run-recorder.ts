// Writes one `session.run` into its step. The name of a graph's output is given only to what the program got.

import { MAX_NAME_BYTES } from '../../layout.js';
import { optimizedName, replayedName } from '../../names.js';
import type { DenseTensor } from '../../native/comparison.js';
import { ONNX_RUN } from '../../native/nan-use.js';
import { isNumeric, toTensor, type Value } from '../../onnx/elements.js';
import type { Weight } from '../../onnx/weight.js';
import { fitsIn } from '../../record/names.js';
import type { NamedTensor, Recorder, Step, StepSource, Task, TaskOptions } from '../../record/recorder.js';
import type { Disagreement, Fusion } from '../../replayed.js';
import { isInMemory } from '../../tensor/onnx.js';
import type { Agreement } from './agreement.js';
import type { OrtBackend } from './backend.js';
import { boundedReads, type NodeDetails } from './details.js';
import type { Feeds } from './feeds.js';

export const SKIPPED = {
  notNumeric: 'ONNX strings, sequences, maps and optionals are not numeric tensors',
  onDevice: 'an ONNX input or output could not be copied from GPU memory',
  longName: `the name of an ONNX value was over ${MAX_NAME_BYTES} bytes`,
  afterSequence: 'a value in an ONNX subgraph depends on a sequence from outside it',
  closedNode: 'only the subgraphs of If, Loop and Scan can be followed, and only while tensors decide their course',
  inFunction: 'a value was inside a function of an ONNX model',
  unreplayed: 'an ONNX run could not be replayed, so its inner values are missing (counted once a run)',
  stopped: ({ message }: Error) => `an ONNX run could not be replayed, as ${message} (counted once a run)`,
  ortFormat: 'a model in .ort format shows only its inputs and outputs (counted once a run)',
} as const;

/** An output whose replayed value is not the program's. */
export interface Difference extends Pick<Agreement, 'agrees' | 'snr'> {
  readonly name: string;
  readonly real: DenseTensor;
}

/** What a run is recorded into: its step, or a stand-in. */
export type RunTarget = Recorder & Pick<Step, 'disagree'>;

const MOST_NAMED_OUTPUTS = 3;

export const fits = (name: string): boolean => fitsIn(name, MAX_NAME_BYTES);

export function reasonToSkip(name: string, value: Value | undefined): string | undefined {
  if (!isNumeric(value)) return SKIPPED.notNumeric;
  if (!isInMemory(value)) return SKIPPED.onDevice;
  return fits(name) ? undefined : SKIPPED.longName;
}

export class RunRecorder {
  /** Whether the program's run gave outputs. */
  succeeded = false;
  /** Those that are past the tolerance. */
  readonly differences: Difference[] = [];
  /** Those that are within float16's tolerance, which is wide enough to hide a wrong fusion. */
  readonly tolerated: Difference[] = [];
  /** The names of the nodes that were recorded. */
  readonly nodes = new Set<string>();
  /** The program's outputs that are not recorded yet. */
  readonly #pending = new Map<string, Value>();
  #outputNames: ReadonlySet<string> = new Set();
  #inFloat16: ReadonlySet<string> = new Set();
  #compare!: OrtBackend['compare'];
  /** The outputs whose latest value was recorded under the replay's name for it. */
  readonly #renamed = new Set<string>();
  readonly #weights = new Set<Weight>();
  readonly #run: Task;

  /** Begins the task of the whole run, which is all that a hang or a crash leaves. */
  constructor(
    readonly collector: Pick<StepSource, 'skip' | 'note'>,
    private readonly step: RunTarget,
    readonly model: string,
    readonly feeds: Feeds,
    origin: Pick<TaskOptions, 'source' | 'session'> = {},
  ) {
    this.#run = step.beginTask(model, { op: ONNX_RUN, inputs: this.#tensors(feeds), ...origin });
  }

  /** A name that is too long to ask about is wanted, so that it is counted as skipped. */
  wants(name: string): boolean {
    return !fits(name) || this.step.wants(name);
  }

  /** What the program got. An output that is also an input is recorded already. */
  setOutputs(outputs: ReadonlyMap<string, Value>): void {
    this.succeeded = true;
    for (const [name, value] of outputs) if (!this.feeds.has(name)) this.#pending.set(name, value);
  }

  /** All of the graph's outputs, fetched or not, and the values that are computed from float16 ones. */
  setGraph(names: readonly string[], inFloat16: ReadonlySet<string>, compare: OrtBackend['compare']): void {
    this.#compare = compare;
    this.#outputNames = new Set(names);
    this.#inFloat16 = inFloat16;
  }

  /** Records a weight that is not finite, once. */
  recordWeight(name: string, weight: Weight, topLevel: boolean): void {
    if (this.#weights.has(weight) || !fits(name) || !this.step.wants(name) || weight.finite) return;
    this.#weights.add(weight);
    if (topLevel) this.#pending.delete(name);
    this.step.record(topLevel ? name : this.#nameInReplay(name), weight.read() as DenseTensor);
  }

  /** Records a node of the replay, or the inputs of one iteration of a loop. */
  async recordNode(
    name: string,
    details: NodeDetails,
    names: readonly string[],
    values: ReadonlyMap<string, Value>,
    topLevel: boolean,
  ): Promise<void> {
    // Taken first, as its own outputs may have the names of its subgraph's, which it reads.
    const reads = this.#reads(details);
    const results: string[] = [];
    const tensors: NamedTensor[] = [];
    for (const output of names) {
      const replayed = this.#tensor(output, values.get(output));
      // An output that is skipped here must not be counted again when the run ends.
      if (topLevel && (!fits(output) || !isNumeric(this.#pending.get(output)))) this.#pending.delete(output);
      if (!replayed) continue;
      const real = topLevel && this.#pending.has(output) ? await this.#realIfAgreeing(output, replayed) : undefined;
      if (real) results.push(output);
      const recorded = real ? output : this.#nameInReplay(output);
      if (fits(recorded)) tensors.push([recorded, real ?? replayed]);
      else this.collector.skip(SKIPPED.longName);
    }
    this.#begin(name, { ...details, reads, results }).end(tensors);
  }

  failNode(name: string, details: NodeDetails, error: unknown): void {
    this.#begin(name, { ...details, reads: this.#reads(details) }).fail(error);
  }

  /** Records the value of the optimized graph at which it diverges from the written one. */
  recordOptimized({ name, value }: Fusion, op: string, tensor: DenseTensor): void {
    if (!fits(optimizedName(value))) return;
    this.#begin(optimizedName(name), { op, reads: [] }).end([[optimizedName(value), tensor]]);
  }

  disagree(differences: readonly Difference[], verdict: Pick<Disagreement, 'cause' | 'fusion'>): void {
    const outputs = differences.slice(0, MOST_NAMED_OUTPUTS).map(({ name }) => name);
    this.step.disagree({ outputs, count: differences.length, ...verdict });
  }

  end(): void {
    this.#run.end(this.#tensors(this.#pending));
  }

  fail(error: unknown): void {
    this.#run.fail(error);
  }

  #begin(name: string, details: NodeDetails): Task {
    this.nodes.add(name);
    return this.step.beginTask(fits(name) ? name : name.slice(0, MAX_NAME_BYTES / 4), { ...details, replayed: true });
  }

  #reads({ reads }: NodeDetails): readonly string[] {
    if (!reads.some((name) => this.#renamed.has(name))) return reads;
    return boundedReads(reads.map((name) => (this.#renamed.has(name) ? replayedName(name) : name)));
  }

  /** What the program got of an output, if the replay agrees. Otherwise it is left to the task of the whole run. */
  async #realIfAgreeing(name: string, replayed: DenseTensor): Promise<DenseTensor | undefined> {
    const value = this.#pending.get(name);
    if (!isNumeric(value) || !isInMemory(value)) return undefined;
    const real = toTensor(value);
    const { agrees, snr } = await this.#compare(replayed, real, this.#inFloat16.has(name));
    if (!agrees) {
      this.differences.push({ name, real, agrees, snr });
      return undefined;
    }
    if (snr < Infinity && this.#inFloat16.has(name)) this.tolerated.push({ name, real, agrees, snr });
    this.#pending.delete(name);
    this.#renamed.delete(name);
    return real;
  }

  #nameInReplay(name: string): string {
    if (!this.#outputNames.has(name)) return name;
    this.#renamed.add(name);
    return replayedName(name);
  }

  #tensor(name: string, value: Value | undefined): DenseTensor | undefined {
    const reason = reasonToSkip(name, value);
    if (reason && this.wants(name)) this.collector.skip(reason);
    return reason ? undefined : toTensor(value as Value);
  }

  #tensors(values: ReadonlyMap<string, Value>): NamedTensor[] {
    return [...values].flatMap(([name, value]): NamedTensor[] => {
      const tensor = this.#tensor(name, value);
      return tensor ? [[name, tensor]] : [];
    });
  }
}
