// Runs a face, pose or segmentation model once on a back end of TensorFlow.js, or trains a perceptron.
// Usage: tfjs.cjs cpu|wasm MODEL|training
const { tf, random, loadHumanModel, perceptron } = require('../../test/runtimes/fixtures/tfjs-models.cjs');

async function main(backend, name) {
  await tf.setBackend(backend);
  if (name === 'training') {
    const model = perceptron({ inputs: 16, units: 32, optimizer: tf.train.adam(0.01) });
    await model.fit(random([128, 16]), random([128, 1], 2), { epochs: 5, shuffle: false, verbose: 0 });
  } else {
    const model = await loadHumanModel(name);
    model.predict(random(model.inputs[0].shape.map(Math.abs)));
  }
}

void main(...process.argv.slice(2));
