// Usage: tokens.cjs MODEL COUNT. A prompt of 16 tokens, and then a token a step. Every model is given the same tokens.
const { decoding, ort } = require('./workloads.cjs');

async function main(path, count) {
  const decode = decoding(await ort.InferenceSession.create(path));
  for (let step = 0; step < Number(count); step++) await decode(step === 0 ? 16 : 1);
}

void main(...process.argv.slice(2));
