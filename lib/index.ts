import { loadBeforeConcurrentTests } from './testing/jest/load-early.js';

export type { CheckReport } from './analyze/check/report.js';
export type { CheckOptions } from './analyze/check.js';
export type { DiffOptions } from './analyze/diff/options.js';
export type { DiffReport, PairReport } from './analyze/diff/report.js';
export { TensorDumpError } from './errors.js';
export type { ExportFormat, ExportOptions, ExportResult } from './export/export.js';
export type { Tolerance } from './native/comparison.js';
export type * from './read/dump.js';
export { TensorDumpCollector } from './record/collector.js';
export { currentCollector, withTensorDump } from './record/current.js';
export type { CollectorOptions, Level } from './record/options.js';
export type * from './record/recorder.js';
export type { Ending, Summary } from './record/stream.js';
export type { AdapterContext, RuntimeAdapter } from './runtimes/adapter.js';
export type { Dtype, TypedArray } from './tensor/dtypes.js';
export type { Stats } from './tensor/stats.js';
export type { TensorData, TensorLike } from './tensor/tensor.js';

// Each is loaded at its first call. Together they are most of the package, which a program that only records never needs.
export const openDump: typeof import('./read/open.js').openDump = (...args) =>
  require('./read/open.js').openDump(...args);
export const checkDump: typeof import('./analyze/check.js').checkDump = (...args) =>
  require('./analyze/check.js').checkDump(...args);
export const headline: typeof import('./analyze/check/findings.js').headline = (...args) =>
  require('./analyze/check/findings.js').headline(...args);
export const diffDumps: typeof import('./analyze/diff.js').diffDumps = (...args) =>
  require('./analyze/diff.js').diffDumps(...args);
export const exportDump: typeof import('./export/export.js').exportDump = (...args) =>
  require('./export/export.js').exportDump(...args);
export const attach: typeof import('./runtimes/attach.js').attach = (...args) =>
  require('./runtimes/attach.js').attach(...args);

loadBeforeConcurrentTests(__filename);
