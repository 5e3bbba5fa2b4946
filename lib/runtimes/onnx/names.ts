import type { StepSource } from '../../record/recorder.js';
import { digest, type ModelSource } from './source.js';

export interface Signature {
  readonly inputNames: readonly string[];
  readonly outputNames: readonly string[];
}

/** For each collector, the identities of the models that share a name, in the order of their first runs. */
const namesakes = new WeakMap<StepSource, Map<string, string[]>>();

/**
 * `diff` pairs models by name, so a name must outlast a move to another folder and an edit of the weights or nodes.
 * The inputs and outputs tell apart the many files that are called model.onnx, in whatever order they are loaded.
 */
export function modelName(collector: StepSource, session: Signature, source?: ModelSource): string {
  const name = `${source?.label ?? 'model'}@${digest(JSON.stringify([session.inputNames, session.outputNames])).slice(0, 4)}`;
  const known = namesakes.get(collector) ?? new Map<string, string[]>();
  const identities = known.get(name) ?? [];
  namesakes.set(collector, known.set(name, identities));
  const identity = source?.identity ?? `unknown ${identities.length}`;
  if (!identities.includes(identity)) identities.push(identity);
  const place = identities.indexOf(identity);
  return place === 0 ? name : `${name}#${place + 1}`;
}
