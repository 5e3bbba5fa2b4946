// An ordinary program, which knows nothing of tensordump: is this line of text upside down?
const ort = require('onnxruntime-node');

const [HEIGHT, WIDTH] = [48, 192];

/** A row of dark letters L on white, in three channels. */
function lineOfText() {
  const pixels = new Float32Array(3 * HEIGHT * WIDTH).map((_, i) => {
    const [y, x] = [Math.floor(i / WIDTH) % HEIGHT, (i % WIDTH) % 24];
    const ink = y >= 8 && y < 40 && x >= 4 && x < (y < 35 ? 9 : 20);
    return ink ? -1 : 1;
  });
  return new ort.Tensor(pixels, [1, 3, HEIGHT, WIDTH]);
}

async function main(modelPath) {
  const session = await ort.InferenceSession.create(modelPath);
  const outputs = await session.run({ x: lineOfText() });
  const [upright, upsideDown] = outputs[session.outputNames[0]].data;
  console.log(`upright ${upright.toFixed(4)}, upside down ${upsideDown.toFixed(4)}`);
}

void main(process.argv[2]);
