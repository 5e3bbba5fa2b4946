// A replay is a second run of a model, which shows the values inside it. It is only evidence: a name that the program
// knows always stands for what the program got, so the replay's value of an output has a name of its own.

export const replayedName = (name: string): string => `${name} (replayed)`;

/** For a value of the graph that the optimizer made of the model. */
export const optimizedName = (name: string): string => `${name} (optimized)`;

/** Undoes both. */
export const programName = (name: string): string => name.replace(/ \((replayed|optimized)\)$/, '');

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
