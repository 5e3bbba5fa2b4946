import { writeSafetensors } from '../../lib/export/safetensors.js';
import { TensorDumpCollector } from '../../lib/index.js';
import { saved } from '../support/files.js';
import { f32, recordRun } from '../support/record.js';
import { scratch } from '../support/scratch.js';

/** A run of one-value tensors. A null starts the next step. */
export const runOf = (records, options?) =>
  recordRun((dump) => {
    for (const record of records) record ? dump.record(record[0], f32(record[1])) : dump.nextStep();
  }, options);

export const named = (values, options?) => runOf(Object.entries(values), options);

/** One run, of a collector for each program. */
export function job(programs, rankOf = (i) => i) {
  const dir = scratch();
  const paths = programs.map((program, i) => {
    const dump = new TensorDumpCollector({ dir, runId: 'job', rank: rankOf(i), bufferBytes: 2 ** 20 });
    program(dump);
    return dump.finalizeSync().path;
  });
  return paths[0];
}

/** A reference: a float32 number or a list of them for each name, or `{ data, shape, dtype }`. */
export function fileOf(values) {
  const path = saved('reference.safetensors', '');
  const tensors = Object.entries(values).map(([name, given]) => {
    const data = given.data ?? f32(...[given].flat());
    return { name, dtype: given.dtype ?? 'float32', shape: given.shape ?? [data.length], data };
  });
  writeSafetensors(path, tensors);
  return path;
}
