// The recording of one of the program's sessions.
import type { Step, StepSource } from '../../record/recorder.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { isInMemory } from '../../tensor/onnx.js';
import type { AdapterContext } from '../adapter.js';
import type { Diagnosis } from './diagnosis.js';
import { isNumeric, type Value } from './elements.js';
import { Engine, type Handler, type Values } from './engine.js';
import { type Signature, sessionName } from './names.js';
import type { Replayer } from './replay.js';
import type { ModelSource } from './source.js';
import { SKIPPED, Transcript } from './transcript.js';
import type { Finish, Outcome } from './turns.js';

export interface Session extends Signature {
  readonly handler: Handler;
}

const isOrtFormat = (bytes: Uint8Array): boolean => String.fromCharCode(...bytes.subarray(4, 8)) === 'ORTM';

/** A copy, because the real run overwrites an input that the program also gave it as an output. */
function snapshot(tensor: Value): Value {
  if (!isInMemory(tensor)) return tensor;
  const { type, dims, data } = tensor;
  const copy = Array.isArray(data) ? [...data] : Uint8Array.prototype.slice.call(data);
  return { type, dims: [...dims], data: copy, location: 'cpu' };
}

/** Whether the program wrote to a feed while the run waited for its turn. The run itself writes only to its outputs. */
function changedAFeed(given: ReadonlyMap<Value, Value>, outputs: Values): boolean {
  const written = new Set(Object.values(outputs).flatMap((output) => (isInMemory(output) ? [output.data] : [])));
  return [...given].some(([copy, tensor]) => {
    if (!isNumeric(copy) || !isInMemory(tensor) || written.has(tensor.data)) return false;
    const [before, after] = [copy, tensor].map(({ data }) => data as ArrayBufferView);
    // A buffer that was transferred is empty.
    return after.byteLength > 0 && Buffer.compare(bytesOf(before), bytesOf(after)) !== 0;
  });
}

export class Capture {
  #collector?: StepSource;
  #model = '';
  #engine?: Engine;
  /** Or the reason why there can be none. */
  #replayer?: Replayer | string;
  /** Made at the first disagreement. */
  #diagnosis?: () => Diagnosis;

  constructor(
    private readonly session: Session,
    private readonly context: AdapterContext,
    private source?: ModelSource,
  ) {}

  beginStep(): { collector: StepSource; step: Step } {
    const collector = this.context.collector();
    if (collector !== this.#collector) {
      this.#model = sessionName(collector, this.session, this.source);
      this.#collector = collector;
    }
    return { collector, step: collector.beginStep(this.#model) };
  }

  async release(): Promise<void> {
    this.#replayer = SKIPPED.unreplayed;
    this.source = undefined;
    this.#diagnosis = undefined;
    await this.#engine?.close();
    this.#engine = undefined;
  }

  /** Records the inputs of a sampled step. */
  begin(collector: StepSource, step: Step, given: Partial<Values>): Finish {
    const feeds = new Map<string, Value>();
    for (const name of this.session.inputNames) {
      const tensor = given[name];
      // Whatever is wrong with any other feed, the runtime is about to say so.
      if (Array.isArray(tensor?.dims) && tensor.location !== 'none') feeds.set(name, snapshot(tensor));
    }
    const originals = new Map([...feeds].map(([name, copy]) => [copy, given[name] as Value]));
    const transcript = new Transcript(collector, step, this.#model, feeds);
    return async (outcome) => {
      try {
        if ('outputs' in outcome) transcript.expect(outcome.outputs);
        await this.#replay(transcript, feeds, outcome);
        if ('error' in outcome) return transcript.fail(outcome.error);
        try {
          if (transcript.differences.length === 0) return;
          if (changedAFeed(originals, outcome.outputs)) transcript.disagree(transcript.differences, { cause: 'feed' });
          else await this.#diagnosis?.().explain(transcript, feeds);
        } finally {
          transcript.end();
        }
      } finally {
        step.end();
      }
    };
  }

  async #replay(transcript: Transcript, feeds: ReadonlyMap<string, Value>, outcome: Outcome): Promise<void> {
    const { blamedNode, NodeFailure } = require('./replay.js') as typeof import('./replay.js');
    // An error that blames no node is about the call, and a replay would take feeds that the model refuses.
    if ('error' in outcome && blamedNode(outcome.error) === undefined) return;
    try {
      if (!this.#replayer) {
        this.#replayer = SKIPPED.unreplayed;
        this.#replayer = await this.#prepare();
      }
      if (typeof this.#replayer === 'string') transcript.collector.skip(this.#replayer);
      else await this.#replayer.replay(transcript, feeds);
    } catch (error) {
      if (error instanceof NodeFailure) return;
      transcript.collector.skip(SKIPPED.unreplayed);
      this.context.warn(`${transcript.model}: not all of its inner values could be captured`, error);
    }
  }

  async #prepare(): Promise<Replayer | string> {
    const { source, context } = this;
    if (!source) throw new Error('its model is unknown, as when a session is made before the adapter is attached');
    let bytes = source.bytes();
    if (isOrtFormat(bytes)) return SKIPPED.ortFormat;
    const { parseModel } = require('./graph.js') as typeof import('./graph.js');
    const { Replayer } = require('./replay.js') as typeof import('./replay.js');
    const engine = new Engine(this.session.handler, source);
    this.#engine = engine;
    const written = bytes;
    try {
      if (context.asOptimized) bytes = await engine.optimized(bytes);
    } catch (error) {
      context.warn(`${this.#model}: its optimized graph is not to be had, so it is recorded as it is written`, error);
    }
    const model = parseModel(bytes, source.external);
    const asWritten = bytes === written;
    let diagnosis: Diagnosis | undefined;
    this.#diagnosis = () => {
      const { Diagnosis } = require('./diagnosis.js') as typeof import('./diagnosis.js');
      diagnosis ??= new Diagnosis(model, source.external, asWritten ? engine.another() : undefined);
      return diagnosis;
    };
    return new Replayer(model, engine, asWritten);
  }
}
