// The replay's back end in a page: the program's own, on the same device.
import type { DenseTensor } from '../../native/comparison.js';
import type { Agreement } from '../../runtimes/onnx/agreement.js';
import type { Handler, OrtBackend, ValueMap } from '../../runtimes/onnx/backend.js';
import { snapshot } from '../../runtimes/onnx/feeds.js';
import type { SessionOptions } from '../../runtimes/onnx/source.js';
import { bytesOf } from '../../tensor/dtypes.js';
import { currentCollector } from '../host/current.js';
import { MOST_TENSOR_BYTES } from '../protocol.js';
import type { SharedInstance } from './instance.js';

/** The `env` of onnxruntime-web. */
export interface WebEnv {
  readonly wasm?: { readonly proxy?: boolean };
  readonly webgpu?: { readonly device?: unknown };
  readonly versions?: { readonly web?: string };
}

export interface WebHandler extends Handler {
  loadModel(model: Uint8Array, options: SessionOptions): Promise<void>;
}

/** With more than this unsent, a replay waits for the listener. It would otherwise outrun it, and lose tensors. */
const MOST_UNSENT_BYTES = 2 ** 26;

const SAME: Agreement = { agrees: true, snr: Infinity, withinOneStep: false };

async function compare(value: DenseTensor, expected: DenseTensor, inFloat16: boolean): Promise<Agreement> {
  const [ours, theirs] = [value, expected].map(({ data }) => bytesOf(data));
  const isAlike = value.dtype === expected.dtype && String(value.shape) === String(expected.shape);
  if (isAlike && Buffer.compare(ours, theirs) === 0) return SAME;
  // A tensor that is too large to send is not recorded, so no verdict is needed.
  if (Math.max(ours.length, theirs.length) > MOST_TENSOR_BYTES) return SAME;
  const { connection } = currentCollector();
  void connection?.ask({ op: 'expect', dtype: expected.dtype, shape: expected.shape }, theirs);
  const answer = await connection?.ask({ op: 'compare', dtype: value.dtype, shape: value.shape, inFloat16 }, ours);
  return answer?.agreement ? { ...answer.agreement, snr: Number(answer.agreement.snr) } : SAME;
}

export const copiesOf = (feeds: ValueMap): ValueMap =>
  Object.fromEntries(Object.entries(feeds).map(([name, feed]) => [name, snapshot(feed)]));

/** `methods` are those of the runtime's handler, before anything was wrapped. */
export function sharedBackend(instance: SharedInstance, methods: WebHandler, env: WebEnv): OrtBackend {
  async function load(model: Uint8Array, options: SessionOptions): Promise<Handler> {
    const handler: WebHandler = Reflect.construct(methods.constructor, []);
    // A proxy worker takes over the buffers that it is given.
    await instance.alone(() => handler.loadModel(env.wasm?.proxy ? new Uint8Array(model) : model, options));
    return {
      outputMetadata: handler.outputMetadata,
      async run(feeds, ...rest) {
        const { connection } = currentCollector();
        if (connection && connection.waitingBytes > MOST_UNSENT_BYTES) await connection.ask({ op: 'ping' });
        return instance.alone(() => methods.run.call(handler, env.wasm?.proxy ? copiesOf(feeds) : feeds, ...rest));
      },
      dispose: () => instance.alone(() => methods.dispose.call(handler)),
    };
  }
  // 1.14 has neither float16 tensors nor a version to state.
  return { kind: 'wasm', hasFloat16: env.versions?.web !== undefined, hidesTypes: false, load, compare };
}
