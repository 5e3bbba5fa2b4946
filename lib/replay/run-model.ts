// A job: one run of a model, as a program would make it. Nothing is recorded.
import type { Value } from '../onnx/elements.js';
import type { SessionOptions } from '../runtimes/onnx/source.js';
import { type InstalledRuntime, loadRuntime, runSession, sessionArguments } from './runtime.js';

export interface ModelJob {
  readonly runtime: InstalledRuntime;
  /** Its path, or its bytes. */
  readonly model: string | Uint8Array;
  readonly options: SessionOptions;
  readonly feeds: ReadonlyMap<string, Value>;
}

/** What a job reports as it goes. Each report starts its timeout again. */
export interface JobProgress {
  /** Until the next report it loads a model. */
  readonly loading?: boolean;
  readonly done?: number;
  readonly total?: number;
}

export type Report = (progress: JobProgress) => void;

/** Gives the outputs by name. */
export async function runModel(job: ModelJob, report: Report): Promise<Map<string, Value>> {
  report({ loading: true });
  const runtime = loadRuntime(job.runtime);
  const session = await runtime.InferenceSession.create(...sessionArguments(job.runtime, job.model, job.options));
  try {
    report({});
    const outputs = Object.entries(await runSession(runtime, session, job.feeds));
    return new Map(outputs.map(([name, { type, dims, data }]) => [name, { type, dims, data, location: 'cpu' }]));
  } finally {
    await session.release?.();
  }
}
