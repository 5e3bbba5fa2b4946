/** Where a runtime computed, as the adapter records it and the reader gives it back. */
export interface BackendInfo {
  readonly runtime: string;
  /** The runtime's own word, such as `cpu`, `wasm`, `webgl` or `webgpu`. */
  readonly name: string;
  /** The GPU, where the runtime tells. */
  readonly adapter: string | null;
  /** Present if it keeps float32 tensors in half precision, as WebGL does on many phones. */
  readonly half?: true;
}

/** Such as "jax-js on webgpu (SwiftShader driver 5.0.0)". */
export const describeBackend = ({ runtime, name, adapter, half }: BackendInfo): string =>
  `${runtime} on ${name}${half ? ' with float16 textures' : ''}${adapter ? ` (${adapter})` : ''}`;

const MOST_BACKENDS = 32;

/** Adds a back end to a list of different ones. False if it was not added. */
export function addBackend(list: BackendInfo[], { runtime, name, adapter, half }: BackendInfo): boolean {
  const isKnown = list.some(
    (it) => it.name === name && it.runtime === runtime && it.adapter === adapter && it.half === half,
  );
  return !isKnown && list.length < MOST_BACKENDS && list.push({ runtime, name, adapter, ...(half && { half }) }) > 0;
}
