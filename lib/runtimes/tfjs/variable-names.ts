// The names of layers' weights. TensorFlow.js makes them unique across the process, so that the second model with a layer
// `head` has a `head/kernel_1`. In a dump they are `head/kernel`, whatever was built before.

export interface LayerVariable {
  readonly originalName: string;
  read(): object;
}

const names = new WeakMap<object, string>();

export function nameVariable(weight: LayerVariable): void {
  names.set(weight.read(), weight.originalName);
}

/** Undefined for a variable that belongs to no layer. */
export const variableName = (variable: object | undefined): string | undefined => variable && names.get(variable);
