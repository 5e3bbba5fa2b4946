// The paths of PyTorch's modules, such as `model.layers.0.mlp`.

/** From the outermost to the module itself. */
export const enclosing = (module: string | null): string[] =>
  module?.split('.').map((_, i, parts) => parts.slice(0, i + 1).join('.')) ?? [];

export const isWithin = (module: string | null, outer: string): boolean => `${module ?? ''}.`.startsWith(`${outer}.`);

/** The innermost module that holds them all. */
export const commonModule = (modules: readonly (string | null)[]): string | null =>
  enclosing(modules[0] ?? null).findLast((outer) => modules.every((module) => isWithin(module, outer))) ?? null;

/** The numbered layer that a module is part of, such as `model.layers.0`, or else the module itself. */
export const layerOf = (module: string): string =>
  enclosing(module).find((outer) => /(^|\.)\d+$/.test(outer)) ?? module;
