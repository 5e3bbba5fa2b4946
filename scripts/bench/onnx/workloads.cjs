// The feeds of the pretrained models, for the suites and for the programs that they start.
const { join } = require('node:path');
const ort = require('node:module').createRequire(join(__dirname, '../../../test/'))('onnxruntime-node');

const int64s = (dims, numberAt) =>
  new ort.Tensor(
    BigInt64Array.from({ length: dims[0] * dims[1] }, (_, i) => BigInt(numberAt(i))),
    dims,
  );

const tokenIds = (dims, seed) => int64s(dims, (i) => 1000 + ((i * 37 + seed) % 9000));

const sentences = (dims, seed = 0) => ({
  input_ids: tokenIds(dims, seed),
  attention_mask: int64s(dims, () => 1),
  token_type_ids: int64s(dims, () => 0),
});

/** A function that gives a decoder so many more tokens, by way of `run`, and carries its cache on. */
function decoding(session, run = (feeds) => session.run(feeds)) {
  const caches = session.inputMetadata.filter(({ name }) => name.startsWith('past_key_values'));
  let past = caches.map(({ name, shape }) => [name, new ort.Tensor(new Float32Array(0), [1, shape[1], 0, shape[3]])]);
  let length = 0;
  return async (count) => {
    const outputs = await run({
      input_ids: tokenIds([1, count], length),
      attention_mask: int64s([1, length + count], () => 1),
      position_ids: int64s([1, count], (i) => length + i),
      ...Object.fromEntries(past),
    });
    length += count;
    past = past.map(([name]) => [name, outputs[name.replace('past_key_values', 'present')]]);
  };
}

module.exports = { ort, sentences, decoding };
