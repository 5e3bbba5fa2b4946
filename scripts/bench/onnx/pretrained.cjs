// Usage: pretrained.cjs MODEL encode|write STEPS. Prints its peak memory in MiB.
// A step of `encode` is 2 sentences of 128 tokens. `write` takes a prompt of 512 tokens, and then a token a step.
const { decoding, ort, sentences } = require('./workloads.cjs');

async function main(path, task, steps) {
  const session = await ort.InferenceSession.create(path);
  const decode = task === 'write' && decoding(session);
  if (decode) await decode(512);
  for (let step = 0; step < Number(steps); step++) await (decode ? decode(1) : session.run(sentences([2, 128], step)));
  console.log(process.resourceUsage().maxRSS / 1024);
}

void main(...process.argv.slice(2));
