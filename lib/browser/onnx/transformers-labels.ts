// transformers.js starts each run from a queue of its own, where the stack no longer leads to a label. So the label is taken
// when the model is called, and goes with the tensors that it is given.
import { currentLabel, withLabel } from '../../record/label.js';
import { type Method, wrapMethod } from '../../runtimes/intercept.js';

/** By ONNX Runtime's tensor, until it is fed. */
const labels = new WeakMap<object, string>();

export function carryLabels(model: object, session: { run: Method }): void {
  for (const method of ['_call', 'forward', 'generate']) {
    wrapMethod(model, method, (call, self, args) => {
      const label = currentLabel();
      for (const input of Object.values(Object(args[0]))) {
        const tensor = Object(input).ort_tensor;
        if (tensor) labels.set(tensor, label);
      }
      return Reflect.apply(call, self, args);
    });
  }
  // Around the adapter's own wrapper, which begins the step.
  session.run = new Proxy(session.run, {
    apply(run, self, args) {
      const feeds = Object.values<object>(Object(args[0]));
      const [label, ...others] = new Set(feeds.flatMap((feed) => labels.get(feed) ?? []));
      for (const feed of feeds) labels.delete(feed);
      const start = () => Reflect.apply(run, self, args);
      return label && others.length === 0 ? withLabel(label, start) : start();
    },
  });
}
