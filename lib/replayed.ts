// What a replay of a model reports, as the adapter records it and the reader gives it back.

/** A weight that a task reads. */
export interface Constant {
  readonly dtype: string;
  readonly shape: readonly number[];
  /** Absent if it is finite. */
  readonly finite?: false;
}

/** Where the values of an optimized graph part from those of the graph as it is written, by the written node's name. */
export interface Fusion {
  readonly name: string;
  readonly op: string;
  /** The first value that differs, by its name in the written graph. */
  readonly value: string;
  /** The written nodes that the optimizer made one of, itself among them. */
  readonly replaces: readonly string[];
}

/** How the outputs of a replay differ from the program's by more than rounding. */
export interface Disagreement {
  /** The first few of `count`. */
  readonly outputs: readonly string[];
  readonly count: number;
  readonly cause: 'optimizer' | 'float16' | 'random' | 'feed' | 'unknown';
  readonly fusion?: Fusion;
}

/** Tells whether a file has changed. `checksum` is its CRC-32C. */
export interface Fingerprint {
  readonly bytes: number;
  readonly checksum: number;
}

export interface RuntimeVersion {
  readonly name: 'onnxruntime-node' | 'onnxruntime-web';
  readonly version: string | null;
}

/** What a session of ONNX Runtime was made from. */
export interface SessionIdentity {
  readonly runtime: RuntimeVersion;
  /** Null for a model that came as bytes. */
  readonly path: string | null;
  readonly model: Fingerprint;
  /** Of its files of external data end to end, or null if it has none. */
  readonly weights: Fingerprint | null;
  /** Those of its options that a replay applies. */
  readonly options: Readonly<Record<string, unknown>>;
  /** The names of its other options that may bear on its values. */
  readonly omitted: readonly string[];
}

/** A node at which float16 fails. */
export interface Float16Cause {
  readonly name: string;
  readonly op: string;
  /** `not finite` and `error` come of values that vanish or lose their digits before it. */
  readonly kind: 'overflow' | 'not finite' | 'error';
  /** The magnitude that overflows, or the error as a share of the node's largest value. */
  readonly size: number | null;
}

/** What `replay --precision float16` finds. */
export interface Float16Advice {
  /** The names of the nodes to keep in float32. */
  readonly keep: readonly string[];
  /** How many of those have no name in the model's file. */
  readonly unnamed: number;
  readonly causes: readonly Float16Cause[];
  /** With them kept, the worst error of an output as a share of its largest value. Null if one is no longer finite. */
  readonly error: number | null;
}
