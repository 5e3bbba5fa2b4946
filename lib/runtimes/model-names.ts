import type { StepSource } from '../record/recorder.js';

interface Names {
  readonly given: WeakMap<object, string>;
  readonly uses: Map<string, number>;
}

const byCollector = new WeakMap<StepSource, Names>();

/** A model's name in a dump. Models that share a name become `name`, `name#2` and so on, in the order they first run. */
export function modelName(collector: StepSource, model: object, name: string): string {
  const names: Names = byCollector.get(collector) ?? { given: new WeakMap(), uses: new Map() };
  const known = names.given.get(model);
  if (known !== undefined) return known;
  const use = (names.uses.get(name) ?? 0) + 1;
  const unique = use === 1 ? name : `${name}#${use}`;
  names.uses.set(name, use);
  names.given.set(model, unique);
  byCollector.set(collector, names);
  return unique;
}
