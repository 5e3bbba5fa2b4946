// What a child process can be asked to do. A job and its result are plain data.
import { recordByNode, recordWhole } from './record-jobs.js';
import { type JobProgress, outputTypes, runModel } from './run-model.js';

export const JOBS = { runModel, recordWhole, recordByNode, outputTypes };

export type Jobs = typeof JOBS;

export type ChildMessage =
  | ({ readonly kind: 'progress' } & JobProgress)
  | { readonly kind: 'done'; readonly result: unknown }
  | { readonly kind: 'error'; readonly message: string };
