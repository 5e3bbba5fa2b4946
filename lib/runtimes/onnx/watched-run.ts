// One `session.run` at level `watch`. Its inputs are held for a crash, and its real outputs say whether it went wrong.
import { messageOf } from '../../errors.js';
import { ONNX_RUN } from '../../native/nan-use.js';
import { isNumeric, toTensor, toValue, type Value } from '../../onnx/elements.js';
import { blamedNode, shortMessage } from '../../onnx/messages.js';
import type { Held, Named, NamedTensor, Watch } from '../../record/recorder.js';
import { describeFault, type Fault, faultIn, WANTED } from '../../record/watch/fault.js';
import type { SessionIdentity } from '../../replayed.js';
import { bytesOf, type Dtype, sizeOf, type TypedArray } from '../../tensor/dtypes.js';
import type { TensorLike } from '../../tensor/tensor.js';
import type { ValueMap } from './backend.js';
import { type Feeds, isReadable, snapshot } from './feeds.js';
import { bytesIn } from './frame.js';
import { fits, reasonToSkip } from './run-recorder.js';
import type { Settled } from './turns.js';

/** How a run went wrong. */
export interface RunSymptom {
  /** The same for the runs that go wrong in the same way. */
  readonly key: string;
  readonly why: string;
  /** Present if an output is not finite. Only a replay can tell where that began. */
  readonly fault?: Fault;
}

/** A smaller cache is scanned whole. */
const LARGE_CACHE_BYTES = 2 ** 16;

/** The values of the outputs that were found finite. */
const scanned = new WeakSet<object>();

/** Whether an output is a decoder's key-value cache. */
export const isCache = (name: string): boolean => name.startsWith('present');

/** A model that shifts, reorders or rescales its cache changes the first values too. At most `count` are looked at. */
function beginsAlike(output: Value, past: Value, count: number): boolean {
  const [ours, theirs] = [output, past].map(({ data }) => (data as TypedArray).subarray(0, Math.min(count, 1024)));
  return Buffer.compare(bytesOf(ours), bytesOf(theirs)) === 0;
}

/**
 * The part of an output that has to be scanned. A decoder gives back its key-value cache, which is most of its outputs,
 * with the new tokens appended. If the cache came from an earlier run, only those are new.
 */
function unscannedPart(name: string, output: Value, feeds: Feeds): TensorLike {
  const tensor = toTensor(output);
  const past = isCache(name) ? feeds.get(name.replace('present', 'past_key_values')) : undefined;
  if (!past || !isReadable(past) || bytesIn(past) < LARGE_CACHE_BYTES || !scanned.has(past.data)) return tensor;
  const { dims } = output;
  const [axis, ...others] = [...dims.keys()].filter((each) => dims[each] !== past.dims[each]);
  if (past.dims.length !== dims.length || others.length > 0 || !(dims[axis] > past.dims[axis])) return tensor;
  if (!beginsAlike(output, past, sizeOf(past.dims.slice(axis)))) return tensor;
  const strides = dims.map((_, each) => sizeOf(dims.slice(each + 1)));
  const shape = dims.with(axis, dims[axis] - past.dims[axis]);
  return { ...tensor, shape, strides, offset: past.dims[axis] * strides[axis] };
}

const readable = (values: Iterable<readonly [string, Value]>) =>
  [...values].filter(([name, value]) => isReadable(value) && fits(name));

const tensorsOf = (feeds: Feeds): NamedTensor[] => readable(feeds).map(([name, value]) => [name, toTensor(value)]);

export class WatchedRun {
  readonly #held: Held;

  /** `given` is the program's own object of feeds. */
  constructor(
    private readonly watch: Watch,
    model: string,
    private readonly feeds: Feeds,
    private readonly given: Named,
    session: SessionIdentity | undefined,
  ) {
    this.#held = watch.hold(model, { op: ONNX_RUN, inputs: tensorsOf(feeds), session });
  }

  /** Undefined for a healthy run. `downloaded` has copies of outputs that are in GPU memory. */
  symptomOf(outcome: Settled, downloaded: Iterable<[string, Value]> = []): RunSymptom | undefined {
    if ('error' in outcome) {
      const message = messageOf(outcome.error);
      // The numbers in a message, such as a shape or an index, differ from request to request.
      const place = blamedNode(message) ?? message.replace(/-?\d+/g, '');
      return { key: `error ${place}`, why: `it threw ${shortMessage(message)}` };
    }
    const fault = this.#faultIn({ ...outcome.outputs, ...Object.fromEntries(downloaded) });
    if (fault) return { key: `${fault.kind} ${fault.name}`, why: describeFault(fault), fault };
    return this.watch.isWanted(outcome.outputs, this.given) ? { key: 'when', why: WANTED } : undefined;
  }

  /** Copies of the feeds as they were at the call. One that was not held, such as a string, is taken as it is now. */
  copyFeeds(): Map<string, Value> {
    const held = new Map(this.#held.inputs());
    const copies = new Map<string, Value>();
    for (const [name, feed] of this.feeds) {
      const copy = held.get(name);
      if (copy) copies.set(name, toValue(copy.dtype as Dtype, copy.shape, copy.data as ArrayBufferView));
      else if (feed.location !== 'none') copies.set(name, snapshot(feed));
    }
    return copies;
  }

  release(): void {
    this.#held.release();
  }

  #faultIn(results: ValueMap): Fault | undefined {
    for (const [name, output] of Object.entries(results)) {
      const reason = isNumeric(output) && !isCache(name) && reasonToSkip(name, output);
      if (reason) this.watch.skipResult(reason);
    }
    const outputs = readable(Object.entries(results));
    const parts = outputs.map(([name, output]): NamedTensor => [name, unscannedPart(name, output, this.feeds)]);
    let allFinite = true;
    const fault = faultIn(parts, () => {
      allFinite = false;
      return tensorsOf(this.copyFeeds());
    });
    if (allFinite && !fault) for (const [, { data }] of outputs) scanned.add(data);
    return fault;
  }
}
