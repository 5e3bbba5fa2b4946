// The back end of onnxruntime-web in Node. The sessions of one instance share its memory, its stack and its table of
// external data, and a trap in one of them can break them all. So only a child process opens sessions with this.
import { agreementOf } from './agreement.js';
import type { OrtBackend, OrtSession } from './backend.js';
import type { SessionOptions } from './source.js';

/** The exports of onnxruntime-web. */
export interface WebRuntime {
  readonly env: { readonly wasm: object; readonly versions?: { readonly web?: string } };
  readonly InferenceSession: { create(model: Uint8Array, options: SessionOptions): Promise<OrtSession> };
}

export function wasmBackend({ env, InferenceSession }: WebRuntime): OrtBackend {
  return {
    kind: 'wasm',
    // 1.14 has neither float16 tensors nor a version to state.
    hasFloat16: env.versions?.web !== undefined,
    hidesTypes: false,
    compare: agreementOf,
    load: async (model, options) =>
      (await InferenceSession.create(model, { ...options, executionProviders: ['wasm'] })).handler,
  };
}
