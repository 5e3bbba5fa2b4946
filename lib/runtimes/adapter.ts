import type { StepSource } from '../record/recorder.js';

export interface AdapterContext {
  /** The collector to record into. Ask at each step: every test, and every `withTensorDump`, has its own. */
  collector(): StepSource;
  /** Record the graph that the runtime really executes, not the one that the program gave it. */
  readonly asOptimized: boolean;
  /** Says once what could not be captured, on standard error and in the dump. The program goes on. */
  warn(message: string, cause?: unknown): void;
}

/** Captures the tensors of one runtime. */
export interface RuntimeAdapter {
  readonly name: string;
  /** The packages whose loading attaches the adapter. */
  readonly packages: readonly string[];
  /** Patches a loaded package, given its exports and, if known, its file. It may be called again for the same runtime. */
  attach(runtime: unknown, context: AdapterContext, file?: string): void;
}
