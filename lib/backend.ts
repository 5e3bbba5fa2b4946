/** Where a runtime computed, as the adapter records it and the reader gives it back. */
export interface BackendInfo {
  readonly runtime: string;
  /** The runtime's own word, such as `cpu`, `wasm`, `webgl` or `webgpu`. */
  readonly name: string;
  /** The GPU, where the runtime tells. */
  readonly adapter: string | null;
}

/** Such as "jax-js on webgpu (SwiftShader driver 5.0.0)". */
export const describeBackend = ({ runtime, name, adapter }: BackendInfo): string =>
  `${runtime} on ${name}${adapter ? ` (${adapter})` : ''}`;

const MOST_BACKENDS = 32;

/** Adds a back end to a list of different ones. False if it was not added. */
export function addBackend(list: BackendInfo[], { runtime, name, adapter }: BackendInfo): boolean {
  const isKnown = list.some((it) => it.name === name && it.runtime === runtime && it.adapter === adapter);
  return !isKnown && list.length < MOST_BACKENDS && list.push({ runtime, name, adapter }) > 0;
}
