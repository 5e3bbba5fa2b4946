import { loadBeforeConcurrentTests } from './testing/jest/load-early.js';

export { headline } from './analyze/check/findings.js';
export type { CheckReport } from './analyze/check/report.js';
export type { CheckOptions } from './analyze/check.js';
export { checkDump } from './analyze/check.js';
export type { DiffOptions } from './analyze/diff/options.js';
export type { DiffReport, PairReport } from './analyze/diff/report.js';
export { diffDumps } from './analyze/diff.js';
export { TensorDumpError } from './errors.js';
export type { ExportFormat, ExportOptions, ExportResult } from './export/export.js';
export { exportDump } from './export/export.js';
export type { Tolerance } from './native/comparison.js';
export type * from './read/dump.js';
export { openDump } from './read/open.js';
export { TensorDumpCollector } from './record/collector.js';
export { currentCollector, withTensorDump } from './record/current.js';
export type { CollectorOptions, Level } from './record/options.js';
export type * from './record/recorder.js';
export type { Ending, Summary } from './record/stream.js';
export type { AdapterContext, RuntimeAdapter } from './runtimes/adapter.js';
export { attach } from './runtimes/attach.js';
export type { Dtype, TypedArray } from './tensor/dtypes.js';
export type { Stats } from './tensor/stats.js';
export type { TensorData, TensorLike } from './tensor/tensor.js';

loadBeforeConcurrentTests(__filename);
