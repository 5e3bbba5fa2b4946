// A replay needs the very bytes that a session was made from. So the adapter fetches what the program gives by address,
// and hands the runtime the bytes: there is still one request for each file.
import type { SessionOptions } from '../../runtimes/onnx/source.js';

const isRemote = (data: unknown): data is string | Blob => typeof data === 'string' || data instanceof Blob;

async function fetchBytes(data: unknown): Promise<unknown> {
  if (!isRemote(data)) return data;
  const body = typeof data === 'string' ? await fetch(data) : data;
  if ('ok' in body && !body.ok) throw new Error(`${data} could not be fetched (${body.status})`);
  return new Uint8Array(await body.arrayBuffer());
}

/** The arguments of `InferenceSession.create` with bytes for each address and Blob. Undefined if they have none. */
export function withBytes(args: readonly unknown[]): Promise<unknown[]> | undefined {
  const at = args.findIndex((each, index) => index > 0 && typeof each === 'object');
  const options = args[at] as SessionOptions | undefined;
  const given = Array.isArray(options?.externalData) ? options.externalData : [];
  const files = given.map((each) => (typeof each === 'string' ? { path: each, data: each } : each));
  if (typeof args[0] !== 'string' && !files.some((file) => isRemote(file?.data))) return undefined;
  const model = typeof args[0] === 'string' ? fetchBytes(args[0]) : args[0];
  const weights = files.map(async ({ path, data }) => ({ path, data: await fetchBytes(data) }));
  return Promise.all([model, ...weights]).then(([bytes, ...externalData]) => {
    const loaded = args.with(0, bytes);
    return files.length > 0 ? loaded.with(at, { ...options, externalData }) : loaded;
  });
}

/** The name of the file at a model's address, less its extension. */
export function labelOf(model: unknown): string | undefined {
  if (typeof model !== 'string' || /^(blob|data):/.test(model)) return undefined;
  return /([^/]+?)(\.[^./]*)?$/.exec(model.replace(/[?#].*/s, ''))?.[1];
}
