// Copies tensors out of GPU memory, by running them through a model that returns its input. A tensor's own `getData`
// would move the program's tensor to the CPU, and under onnxruntime-node it aborts the process.

import { identityModel } from '../../onnx/build.js';
import type { Value } from '../../onnx/elements.js';
import type { Handler } from './backend.js';
import { type Engine, runAtOnce } from './engine.js';

export class Downloader {
  /** By element type. */
  readonly #sessions = new Map<string, Handler>();

  constructor(private readonly engine: Engine) {}

  async copyOf(tensor: Value): Promise<Value> {
    const session = this.#sessions.get(tensor.type) ?? (await this.engine.open(identityModel(tensor.type)));
    this.#sessions.set(tensor.type, session);
    return (await runAtOnce(session, { x: tensor }, { y: null })).y;
  }

  close(): Promise<void> {
    return this.engine.close();
  }
}
