// Jobs that load a model as a program would. Nothing is recorded.
import type { Value } from '../onnx/elements.js';
import { FATAL_ONLY } from '../runtimes/onnx/backend.js';
import type { SessionOptions } from '../runtimes/onnx/source.js';
import { type InstalledRuntime, loadRuntime, type OnnxSession, sessionArguments } from './runtime.js';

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

export interface OutputType {
  readonly name: string;
  readonly type?: string;
  /** An extent that is not known is a string. */
  readonly shape?: readonly unknown[];
}

export type Report = (progress: JobProgress) => void;

/** A copy, as values that came from another process share a buffer, and version 1.14 reads from a buffer's start. */
export const ownData = ({ data }: Value): ArrayBufferView => (data as Uint8Array).slice();

async function withSession<Result>(
  { runtime, model, options }: Omit<ModelJob, 'feeds'>,
  report: Report,
  use: (session: OnnxSession) => Promise<Result>,
): Promise<Result> {
  report({ loading: true });
  const session = await loadRuntime(runtime).InferenceSession.create(...sessionArguments(runtime, model, options));
  report({});
  return use(session).finally(() => session.release?.());
}

/** Runs it on the feeds that it takes, and gives the outputs by name. */
export function runModel(job: ModelJob, report: Report): Promise<Map<string, Value>> {
  return withSession(job, report, async (session) => {
    const { Tensor } = loadRuntime(job.runtime);
    const taken = [...job.feeds].filter(([name]) => session.inputNames.includes(name));
    const feeds = taken.map(([name, value]) => [name, new Tensor(value.type, ownData(value), value.dims)]);
    const outputs = Object.entries(await session.run(Object.fromEntries(feeds), { logSeverityLevel: FATAL_ONLY }));
    return new Map(outputs.map(([name, { type, dims, data }]) => [name, { type, dims, data, location: 'cpu' }]));
  });
}

/** The types that the runtime infers, which a model that fails or hangs never shows. An old version tells none. */
export function outputTypes(job: Omit<ModelJob, 'feeds'>, report: Report): Promise<readonly OutputType[]> {
  return withSession(job, report, async ({ handler }) => handler.outputMetadata ?? []);
}
