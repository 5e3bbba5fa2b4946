// Usage: program.cjs MODEL SHAPE RUNS [FOLDER]. With a folder it is the user's script. Prints its peak memory in MiB.
const { join } = require('node:path');
const ort = require('node:module').createRequire(join(__dirname, '../../../test/'))('onnxruntime-node');

async function main(path, shape, runs, folder) {
  const script = folder && require('./script.cjs');
  const dims = shape.split(',').map(Number);
  const x = new ort.Tensor(
    new Float32Array(dims.reduce((a, b) => a * b)).map((_, i) => Math.sin(i)),
    dims,
  );
  const session = await ort.InferenceSession.create(script ? script.withValuesExposed(path) : path);
  for (let run = 0; run < Number(runs); run++) {
    const values = await session.run({ x });
    if (script) script.writeValues(join(folder, String(run)), values);
  }
  if (script) script.sync(folder);
  console.log(process.resourceUsage().maxRSS / 1024);
}

void main(...process.argv.slice(2));
