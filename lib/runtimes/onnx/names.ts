import type { StepSource } from '../../record/recorder.js';
import { modelName } from '../model-names.js';
import { digest, type ModelSource } from './source.js';

export interface Signature {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
}

/** One object for each model, so that its sessions share a name. */
const models = new Map<string, object>();

/**
 * `diff` pairs models by name, so a name must outlast a move to another folder and an edit of the weights or nodes.
 * The inputs and outputs tell apart the many files that are called model.onnx, in whatever order they are loaded.
 */
export function sessionName(collector: StepSource, session: Signature, source?: ModelSource): string {
  const signature = digest(JSON.stringify([session.inputNames, session.outputNames])).slice(0, 4);
  const name = `${source?.label ?? 'model'}@${signature}`;
  if (!source) return modelName(collector, session, name);
  const key = `${name} ${source.identity}`;
  const model = models.get(key) ?? {};
  models.set(key, model);
  return modelName(collector, model, name);
}
