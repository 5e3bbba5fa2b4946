// transformers.js does not export its ONNX Runtime, which it may have bundled. Only a loaded model leads to it, and by then
// the model's bytes are gone. So the first model is loaded twice: once to find the runtime, and once to be recorded.
import { wrapMethod } from '../../runtimes/intercept.js';
import { currentCollector } from '../host/current.js';
import type { WebEnv } from './backend.js';
import { carryLabels } from './transformers-labels.js';

interface Transformers {
  readonly PreTrainedModel: { readonly prototype: object };
  readonly env: { readonly backends: { readonly onnx: WebEnv } };
}

interface LoadedModel {
  readonly sessions: Record<string, object>;
  dispose(): Promise<unknown>;
}

export const isTransformers = (exports: unknown): exports is Transformers => 'PreTrainedModel' in Object(exports);

/** `attachTo` gives false for a runtime that was attached already. */
export function attachToTransformers(
  { PreTrainedModel, env }: Transformers,
  attachTo: (InferenceSession: { readonly prototype: object }, env: WebEnv) => boolean,
): void {
  /** Undefined until the runtime is found. Then, whether its sessions so far were made unseen. */
  let wasMissed: boolean | undefined;
  wrapMethod(PreTrainedModel, 'from_pretrained', (load, self, args) => {
    const loading = Reflect.apply(load, self, args) as Promise<LoadedModel>;
    if (wasMissed !== undefined || !currentCollector().connection) return loading;
    return loading.then(async (model) => {
      const [session] = Object.values(model.sessions);
      if (!session) return model;
      if (wasMissed === undefined) {
        wasMissed = attachTo(session.constructor, env.backends.onnx);
        carryLabels(PreTrainedModel.prototype, session.constructor.prototype);
      }
      if (!wasMissed) return model;
      await model.dispose();
      return Reflect.apply(load, self, [args[0], { ...Object(args[1]), progress_callback: null }]);
    });
  });
}
