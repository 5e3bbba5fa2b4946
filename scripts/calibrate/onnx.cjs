// Runs an ONNX model once, on the inputs that peer.py saved.
// Usage: onnx.cjs onnxruntime-node|onnxruntime-web MODEL INPUTS
const { existsSync, readFileSync } = require('node:fs');
const { createRequire } = require('node:module');
const { basename, join } = require('node:path');
const { openDump } = require('../../dist/index.js');

const [runtime, model, inputs] = process.argv.slice(2);
const ort = createRequire(join(__dirname, '../../test/package.json'))(runtime);

function open() {
  if (runtime === 'onnxruntime-node') return ort.InferenceSession.create(model, { logSeverityLevel: 3 });
  ort.env.wasm.numThreads = 1;
  const path = `${model}_data`;
  const externalData = existsSync(path) ? [{ path: basename(path), data: readFileSync(path) }] : [];
  return ort.InferenceSession.create(readFileSync(model), { externalData, logSeverityLevel: 3 });
}

/** What PyTorch assumes where it is not given: one whole sentence, and an empty cache. */
function assumed({ name, type, shape }, tokens) {
  if (name.startsWith('past_key_values')) return new ort.Tensor(type, [], [1, shape[1], 0, shape[3]]);
  const valueAt = { attention_mask: () => 1, token_type_ids: () => 0, position_ids: (i) => i }[name];
  return new ort.Tensor(
    type,
    BigInt64Array.from({ length: tokens }, (_, i) => BigInt(valueAt(i))),
    [1, tokens],
  );
}

async function main() {
  const session = await open();
  const dump = openDump(inputs);
  const feeds = {};
  for (const tensor of dump.tensors()) {
    if (session.inputNames.includes(tensor.name))
      feeds[tensor.name] = new ort.Tensor(tensor.dtype, tensor.read(), tensor.shape);
  }
  dump.close();
  for (const input of session.inputMetadata) feeds[input.name] ??= assumed(input, feeds.input_ids.size);
  await session.run(feeds);
}

void main();
