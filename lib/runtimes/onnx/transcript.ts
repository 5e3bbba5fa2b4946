// Writes one `session.run` into its step.
import { MAX_NAME_BYTES } from '../../native/collector.js';
import { statistics } from '../../native/kernels.js';
import { fitsIn } from '../../record/names.js';
import type { Step, StepSource, Task } from '../../record/recorder.js';
import { DTYPES, isDtype } from '../../tensor/dtypes.js';
import { isInMemory } from '../../tensor/onnx.js';
import { decodeStats } from '../../tensor/stats.js';
import type { TensorData } from '../../tensor/tensor.js';
import { agrees } from './agreement.js';
import type { Details } from './details.js';
import { toTensor, type Value } from './elements.js';
import type { Weight } from './weight.js';

export const SKIPPED = {
  notNumeric: 'ONNX strings, sequences, maps and optionals are not numeric tensors',
  onDevice: 'an ONNX input or output was in GPU memory',
  longName: `the name of an ONNX value was over ${MAX_NAME_BYTES} bytes`,
  afterSequence: 'a value in an ONNX subgraph depends on a sequence from outside it',
  closedNode: 'only the subgraphs of If, Loop and Scan can be followed, and only while tensors decide their course',
  inFunction: 'a value was inside a function of an ONNX model',
  unreplayed: 'an ONNX run could not be replayed, so its inner values are missing (counted once a run)',
  ortFormat: 'a model in .ort format shows only its inputs and outputs (counted once a run)',
} as const;

const fits = (name: string): boolean => fitsIn(name, MAX_NAME_BYTES);

function reasonToSkip(name: string, value: Value | undefined): string | undefined {
  if (!value || !isDtype(value.type)) return SKIPPED.notNumeric;
  if (!isInMemory(value)) return SKIPPED.onDevice;
  return fits(name) ? undefined : SKIPPED.longName;
}

export class Transcript {
  /** Whether the program's run gave outputs. */
  succeeded = false;
  /** The program's outputs that are not recorded yet. */
  readonly #outputs = new Map<string, Value>();
  readonly #weights = new Set<Weight>();
  readonly #run: Task;

  /** Begins the task of the whole run, which is all that a hang or a crash leaves. */
  constructor(
    readonly collector: StepSource,
    private readonly step: Step,
    readonly model: string,
    feeds: ReadonlyMap<string, Value>,
    /** Whether the replay may round to float16 where the real run does not, and that is yet to be said. */
    private roundsMore: boolean,
  ) {
    this.#run = step.beginTask(model, { op: 'InferenceSession.run', inputs: this.#tensors(feeds.keys(), feeds) });
  }

  /** A name that is too long to ask about is wanted, so that it is counted as skipped. */
  wants(name: string): boolean {
    return !fits(name) || this.step.wants(name);
  }

  /** What the program got. */
  expect(outputs: Readonly<Record<string, Value>>): void {
    this.succeeded = true;
    for (const [name, value] of Object.entries(outputs)) this.#outputs.set(name, value);
  }

  /** Records a weight that is not finite, once. */
  weight(name: string, weight: Weight): void {
    if (this.#weights.has(weight) || !fits(name) || !this.step.wants(name) || weight.finite) return;
    this.#weights.add(weight);
    this.step.record(name, weight.read() as TensorData);
  }

  begin(name: string, details: Details): Task {
    return this.step.beginTask(fits(name) ? name : name.slice(0, MAX_NAME_BYTES / 4), details);
  }

  /** The inputs of one pass of a loop. */
  pass(name: string, details: Details, names: readonly string[], values: ReadonlyMap<string, Value>): void {
    this.begin(name, details).end(this.#tensors(names, values));
  }

  node(
    name: string,
    details: Details,
    names: readonly string[],
    values: ReadonlyMap<string, Value>,
    topLevel: boolean,
  ): void {
    const tensors = this.#tensors(names, values);
    for (const value in tensors) if (!this.#outputs.has(value)) this.#doubtInfinity(tensors[value]);
    for (const output of topLevel ? names : []) {
      if (output in tensors && this.#outputs.has(output)) tensors[output] = this.#reconcile(output, tensors[output]);
      else this.#outputs.delete(output);
    }
    this.begin(name, details).end(tensors);
  }

  end(): void {
    this.#run.end(this.#tensors(this.#outputs.keys(), this.#outputs));
  }

  fail(error: unknown): void {
    this.#run.fail(error);
  }

  #doubtInfinity({ dtype, data }: TensorData): void {
    if (dtype !== 'float16' || !this.roundsMore) return;
    if (decodeStats(statistics(DTYPES.float16, data)).firstInf === null) return;
    this.roundsMore = false;
    this.collector.note(
      `${this.model}: an Inf in a float16 inner value may be the replay's alone, as the CPU computes a chain of ` +
        'float16 nodes in float32. --as-optimized shows whether the real run has it.',
    );
  }

  /** A graph output is recorded as the program got it. Where the replay got something else, both are. */
  #reconcile(name: string, replayed: TensorData): TensorData {
    const value = this.#outputs.get(name) as Value;
    if (!isInMemory(value)) return replayed;
    const real = toTensor(value);
    if (agrees(real, replayed)) {
      this.#outputs.delete(name);
      return real;
    }
    this.collector.note(
      `${this.model}: the program's output ${name.slice(0, 200)} disagrees with the one recorded node by node, so the ` +
        "inner values may not be those of the real run. Both are in the dump, the program's last. Either the " +
        'program changed a feed without awaiting the run, the graph draws random numbers, or optimization or float16 ' +
        'changes its results: try --as-optimized.',
    );
    return replayed;
  }

  #tensors(names: Iterable<string>, values: ReadonlyMap<string, Value>): Record<string, TensorData> {
    const tensors: Record<string, TensorData> = Object.create(null);
    for (const name of names) {
      const value = values.get(name);
      const reason = reasonToSkip(name, value);
      if (!reason) tensors[name] = toTensor(value as Value);
      else if (this.wants(name)) this.collector.skip(reason);
    }
    return tensors;
  }
}
