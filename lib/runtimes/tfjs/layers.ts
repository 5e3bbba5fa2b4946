// The steps and names of tfjs-layers.

import { CallSite } from '../../record/call-site.js';
import { type After, type Exported, wrapMethod } from '../intercept.js';
import type { OperationLog } from '../operations.js';
import { ASYNC_FRAMES, enterPlace } from './forward-sites.js';
import { type LayerVariable, nameVariable } from './variable-names.js';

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
/** The latest call that trains or evaluates it asynchronously. */
const callerOf = new WeakMap<Model, CallSite>();

/** How many models and layers are being applied. The outermost model is left out of its layers' names. */
let depth = 0;

export function watchLayers(tf: LayersPackage, log: OperationLog): void {
  const models = tf.LayersModel.prototype;
  // Each class of layer has a function of its name, but for the case.
  const builtIn = new Set(
    [...Object.keys(tf.layers ?? {}), 'LayersModel', 'Sequential'].map((name) => name.toLowerCase()),
  );
  const deeper = (layer: Layer, leave: After, isFit = false): After => {
    const leaveLayer = enterPlace(
      isFit ? 'fit' : builtIn.has(layer.constructor.name.toLowerCase()) ? 'built-in' : 'user',
    );
    depth++;
    return (outcome, threw) => {
      depth--;
      leaveLayer();
      leave(outcome, threw);
    };
  };
  const enter = (inner: Model, inputs: unknown, activity = '') => {
    const model = sequentialOf.get(inner) ?? inner;
    return deeper(
      inner,
      log.withinModel(
        () => log.nameOf(model, model.name) + activity,
        inputs,
        activity ? callerOf.get(inner) : undefined,
      ),
      activity === '/train',
    );
  };

  log.intercept<Model>(tf.Sequential?.prototype, 'build', (sequential) => () => {
    if (sequential.model) sequentialOf.set(sequential.model, sequential);
  });
  log.intercept(tf.layers?.Layer?.prototype, 'addWeight', () => (weight, threw) => {
    if (!threw) nameVariable(weight as LayerVariable);
  });
  for (const method of ['predictLoop', 'execute'])
    log.intercept<Model>(models, method, (model, [inputs]) => enter(model, inputs));
  log.intercept<Layer>(tf.layers?.Layer?.prototype, 'apply', (layer, [inputs]) => {
    if (log.idle) return undefined;
    return depth === 0 && layer instanceof tf.LayersModel
      ? enter(layer, inputs)
      : deeper(layer, log.withinPart(layer.name));
  });

  for (const method of ['fit', 'fitDataset', 'trainOnBatch', 'evaluateDataset']) {
    log.intercept<Model>(models, method, (model) => void callerOf.set(model, new CallSite(ASYNC_FRAMES)));
  }
  // Each way to train or evaluate calls, for every batch, a function that one of these two methods has made.
  log.intercept<Model>(models, 'makeTestFunction', (model) => () => {
    log.intercept(model, 'testFunction', (_, [batch]) => enter(model, batch, '/evaluate'));
  });
  wrapMethod<Model>(models, 'makeTrainFunction', (make, model, args) => {
    const made = { trainFunction: Reflect.apply(make, model, args) };
    log.intercept(made, 'trainFunction', (_, [batch]) => enter(model, batch, '/train'));
    return made.trainFunction;
  });
}
