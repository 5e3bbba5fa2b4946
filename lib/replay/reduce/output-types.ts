// A job: the types that the runtime infers for a model's outputs. A model that fails or hangs never shows them.
import type { ModelJob, Report } from '../run-model.js';
import { loadRuntime, sessionArguments } from '../runtime.js';

export interface OutputType {
  readonly name: string;
  readonly type?: string;
  /** An extent that is not known is a string. */
  readonly shape?: readonly unknown[];
}

/** Empty for an old version, which does not tell. */
export async function outputTypes(
  job: Pick<ModelJob, 'runtime' | 'model'>,
  report: Report,
): Promise<readonly OutputType[]> {
  report({ loading: true });
  const session = await loadRuntime(job.runtime).InferenceSession.create(
    ...sessionArguments(job.runtime, job.model, { graphOptimizationLevel: 'disabled' }),
  );
  const types = session.handler.outputMetadata ?? [];
  await session.release?.();
  return types;
}
