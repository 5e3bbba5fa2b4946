import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromBinary } from '@bufbuild/protobuf';
import { ModelProtoSchema, TensorProtoSchema } from 'onnx-buf';
import { expect } from 'vitest';
import { recordRun } from '../../runtimes/onnx/recording.js';
import { cli, node } from '../../support/process.js';
import { PYTHON, python } from '../../support/python.js';
import { scratch } from '../../support/scratch.js';
import { PROJECT, savedModel } from '../project.js';

const ARRAYS = { 1: Float32Array, 6: Int32Array, 7: BigInt64Array, 9: Uint8Array, 10: Uint16Array };

/** The dump of one run of a model, which is saved as a file. */
export const dumpOf = async (bytes, feeds, options = {}) => (await recordRun(savedModel(bytes), feeds, options)).path;

function tensorsIn(folder, prefix) {
  const files = readdirSync(folder).filter((name) => name.startsWith(prefix));
  const tensors = files.map((_, i) => fromBinary(TensorProtoSchema, readFileSync(join(folder, `${prefix}_${i}.pb`))));
  return new Map(
    tensors.map(({ name, dataType, rawData }) => [
      name,
      Array.from(new ARRAYS[dataType](Uint8Array.from(rawData).buffer), Number),
    ]),
  );
}

/** Runs the command, and reads its folder with a protobuf schema that the command does not use. */
export async function reduced(dump, flags = [], { out = join(scratch(), 'out'), ...options } = {}) {
  const ended = await cli(['reduce', dump, '--out', out, ...flags], { cwd: PROJECT, ...options });
  if (ended.code !== 0) return { ...ended, out, written: existsSync(out) };
  const { graph, functions } = fromBinary(ModelProtoSchema, readFileSync(join(out, 'model.onnx')));
  const [inputs, outputs] = ['input', 'output'].map((prefix) => tensorsIn(join(out, 'test_data_set_0'), prefix));
  expect([...inputs.keys()]).toEqual(graph.input.map(({ name }) => name));
  if (PYTHON) await python('import onnx; onnx.checker.check_model("model.onnx", full_check=True)', out);
  return {
    ...ended,
    out,
    graph,
    functions: functions.map(({ name }) => name),
    ops: graph.node.map(({ opType }) => opType),
    weights: graph.initializer.map(({ name }) => name),
    inputs: Object.fromEntries(inputs),
    outputs: Object.fromEntries(outputs),
  };
}

export const repro = (out, options = {}) => node([join(out, 'repro.cjs')], { cwd: PROJECT, ...options });
