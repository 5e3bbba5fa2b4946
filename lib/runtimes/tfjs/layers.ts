// The steps and names of tfjs-layers.
import { wrapMethod } from '../intercept.js';
import type { Capture, Exported } from './capture.js';

interface Layer {
  readonly name: string;
}

interface Model extends Layer {
  /** The model that does the work of a sequential one. */
  readonly model?: Model;
}

export interface LayersPackage {
  readonly LayersModel: Exported;
  readonly Sequential: Exported;
  readonly layers: { readonly Layer: Exported };
}

const sequentialOf = new WeakMap<Model, Model>();

/** How many models and layers are being applied. The outermost model is left out of its layers' names. */
let depth = 0;

export function watchLayers(tf: LayersPackage, { log, intercept, nameOf }: Capture): void {
  const models = tf.LayersModel.prototype;
  const enter = (inner: Model, activity = '') => {
    const model = sequentialOf.get(inner) ?? inner;
    return deeper(log.withinModel(() => nameOf(model, model.name) + activity));
  };

  intercept<Model>(tf.Sequential?.prototype, 'build', (sequential) => () => {
    if (sequential.model) sequentialOf.set(sequential.model, sequential);
  });
  for (const method of ['predictLoop', 'execute']) intercept<Model>(models, method, (model) => enter(model));
  intercept<Layer>(tf.layers?.Layer?.prototype, 'apply', (layer) => {
    if (log.idle) return undefined;
    return depth === 0 && layer instanceof tf.LayersModel ? enter(layer) : deeper(log.withinPart(layer.name));
  });

  // Each way to train or evaluate calls, for every batch, a function that one of these two methods has made.
  intercept<Model>(models, 'makeTestFunction', (model) => () => {
    intercept(model, 'testFunction', () => enter(model, '/evaluate'));
  });
  wrapMethod<Model>(models, 'makeTrainFunction', (make, model, args) => {
    const made = { trainFunction: Reflect.apply(make, model, args) };
    intercept(made, 'trainFunction', () => enter(model, '/train'));
    return made.trainFunction;
  });
}

function deeper(leave: () => void): () => void {
  depth++;
  return () => {
    depth--;
    leave();
  };
}
