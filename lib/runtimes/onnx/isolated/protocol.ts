// What the program's process asks of the one in which its replays run.
import type { Value } from '../../../onnx/elements.js';
import type { Handler, ValueMap } from '../backend.js';
import type { SessionOptions } from '../source.js';

/** The package that the process loads. */
export interface RuntimeToLoad {
  /** What `require` takes. */
  readonly file: string;
  /** As the program's copy states it. The package on the disk may have been upgraded since. */
  readonly version: string | undefined;
  /** Only for onnxruntime-web: the program's `env.wasm`, as far as it bears on the values. */
  readonly wasm?: object;
}

type NamedValues = readonly (readonly [string, Value])[];

/** Without the runtime's class, whose fields are getters. */
export const toSend = (values: ValueMap, names: readonly string[] = Object.keys(values)): NamedValues =>
  names.map((name) => {
    const { type, dims, data } = values[name];
    return [name, { type, dims, data, location: 'cpu' }];
  });

/** The process's methods. A session is known by the number that the program's side gives it. */
export interface Calls {
  ping(): Promise<void>;
  load(
    id: number,
    model: Uint8Array,
    options: SessionOptions,
    findsNodesOnCpu?: boolean,
  ): Promise<Pick<Handler, 'outputMetadata'>>;
  run(
    id: number,
    feeds: NamedValues,
    fetches: readonly string[],
  ): Promise<{ outputs: NamedValues } & Pick<Handler, 'nodesOnCpu'>>;
  dispose(id: number): Promise<void>;
}

export interface Request {
  readonly name: keyof Calls;
  readonly args: readonly unknown[];
}

export type Reply = { readonly result: unknown } | { readonly error: string };

/** The process's descriptor of the socket. */
export const SOCKET_FD = 3;

/** A process that has no sessions ends after this long without a request. */
export const IDLE_MS = 10_000;
