// The recording of one of the program's sessions.

import { isNumeric, type Value } from '../../onnx/elements.js';
import type { Step, StepSource } from '../../record/recorder.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { isInMemory } from '../../tensor/onnx.js';
import type { AdapterContext } from '../adapter.js';
import type { Backend, Handler, Values } from './backend.js';
import type { Diagnosis } from './diagnosis.js';
import type { Downloader } from './download.js';
import { Engine } from './engine.js';
import { type Signature, sessionName } from './names.js';
import type { Replayer } from './replay.js';
import { ModelSource } from './source.js';
import { SKIPPED, Transcript } from './transcript.js';
import { type Finish, inTurn, type Outcome } from './turns.js';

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

const isOnGpu = (tensor: Value): boolean => tensor.location === 'gpu-buffer';

export class Capture {
  #collector?: StepSource;
  #model = '';
  #engine?: Engine;
  #downloader?: Downloader;
  /** Or the reason why there can be none. */
  #replayer?: Replayer | string;
  /** Made at the first disagreement. */
  #diagnosis?: () => Diagnosis;

  constructor(
    private readonly session: Session,
    private readonly context: AdapterContext,
    private readonly backend: () => Promise<Backend>,
    /** Or the reason why it is not to be had. */
    private source: ModelSource | Error = new Error(
      'its model is unknown, as when a session is made before the adapter is attached',
    ),
  ) {}

  beginStep(): { collector: StepSource; step: Step } {
    const collector = this.context.collector();
    if (collector !== this.#collector) {
      this.#model = sessionName(collector, this.session, this.source instanceof ModelSource ? this.source : undefined);
      this.#collector = collector;
    }
    return { collector, step: collector.beginStep(this.#model) };
  }

  async release(): Promise<void> {
    this.#replayer = SKIPPED.unreplayed;
    this.source = new Error('its session was released');
    this.#diagnosis = undefined;
    await this.#engine?.close();
    await this.#downloader?.close();
    this.#engine = undefined;
    this.#downloader = undefined;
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
    const open = () => new Transcript(collector, step, this.#model, feeds);
    // The real run waits for a turn of the event loop, so the copies are made before it.
    const opening = [...feeds.values()].some(isOnGpu) ? inTurn(() => this.#download(feeds).then(open)) : open();
    // Its failure is reported when the run is over.
    if (opening instanceof Promise) opening.catch(() => {});
    return async (outcome) => {
      try {
        const transcript = opening instanceof Transcript ? opening : await opening;
        const outputs = 'outputs' in outcome ? outcome.outputs : {};
        const sameFeeds = () => !changedAFeed(originals, outputs);
        if ('outputs' in outcome) transcript.expect(await this.#download(new Map(Object.entries(outputs))));
        await this.#replay(transcript, feeds, outcome, sameFeeds);
        if ('error' in outcome) return transcript.fail(outcome.error);
        try {
          if (transcript.differences.length === 0) return;
          if (sameFeeds()) await this.#diagnosis?.().explain(transcript, feeds);
          else transcript.disagree(transcript.differences, { cause: 'feed' });
        } finally {
          transcript.end();
        }
      } finally {
        step.end();
      }
    };
  }

  /** Replaces the values that are in GPU memory with copies. One that stays there is counted as skipped. */
  async #download(values: Map<string, Value>): Promise<Map<string, Value>> {
    try {
      for (const [name, value] of values) {
        if (!isOnGpu(value) || !(this.source instanceof ModelSource)) continue;
        const backend = await this.backend();
        // The replay's wasm instance does not know the program's buffers.
        if (backend.kind === 'wasm') break;
        const { Downloader } = require('./download.js') as typeof import('./download.js');
        this.#downloader ??= new Downloader(new Engine(backend, this.source));
        values.set(name, await this.#downloader.copyOf(value));
      }
    } catch (error) {
      this.context.warn(`${this.#model}: a tensor could not be copied from GPU memory`, error);
    }
    return values;
  }

  async #replay(
    transcript: Transcript,
    feeds: ReadonlyMap<string, Value>,
    outcome: Outcome,
    sameFeeds: () => boolean,
  ): Promise<void> {
    const { blamedNode, NodeFailure } = require('./replay.js') as typeof import('./replay.js');
    // An error that blames no node is about the call, and a replay would take feeds that the model refuses.
    if ('error' in outcome && blamedNode(outcome.error) === undefined) return;
    try {
      if (!this.#replayer) {
        this.#replayer = SKIPPED.unreplayed;
        this.#replayer = await this.#prepare();
      }
      if (typeof this.#replayer === 'string') transcript.collector.skip(this.#replayer);
      else await this.#replayer.replay(transcript, feeds, sameFeeds);
    } catch (error) {
      if (error instanceof NodeFailure) return;
      transcript.collector.skip(SKIPPED.unreplayed);
      this.context.warn(`${transcript.model}: not all of its inner values could be captured`, error);
    }
  }

  async #prepare(): Promise<Replayer | string> {
    const { source, context } = this;
    if (!(source instanceof ModelSource)) throw source;
    const given = source.bytes();
    if (isOrtFormat(given)) return SKIPPED.ortFormat;
    const { locate } = require('./external.js') as typeof import('./external.js');
    const { parseModel } = require('../../onnx/graph.js') as typeof import('../../onnx/graph.js');
    const { Replayer } = require('./replay.js') as typeof import('./replay.js');
    const backend = await this.backend();
    const { bytes: written, folder, external } = locate(given, source, backend);
    const engine = new Engine(backend, source, folder);
    this.#engine = engine;
    let bytes = written;
    try {
      if (context.asOptimized) bytes = await engine.optimized(bytes);
    } catch (error) {
      context.warn(`${this.#model}: its optimized graph is not to be had, so it is recorded as it is written`, error);
    }
    const model = parseModel(bytes, external);
    const asWritten = bytes === written;
    let diagnosis: Diagnosis | undefined;
    this.#diagnosis = () => {
      const { Diagnosis } = require('./diagnosis.js') as typeof import('./diagnosis.js');
      diagnosis ??= new Diagnosis(model, external, asWritten ? engine.another() : undefined);
      return diagnosis;
    };
    return new Replayer(model, engine, asWritten);
  }
}
