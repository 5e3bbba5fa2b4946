// The healthy model on one input: what it computes, and its dump. Each is made once, when a case first needs it.
import { join } from 'node:path';
import { type EvaluationOptions, evaluate } from './onnx/evaluate.js';
import { readModel } from './onnx/graph.js';
import { relativeError, summarize, type Values } from './onnx/numbers.js';
import { leastError } from './symptoms.js';
import { record, recordWhole } from './tensordump.js';
import type { Workspace } from './workspace.js';

type Outputs = (options: EvaluationOptions) => Promise<Values[]>;

export function once<Result>(make: () => Result): () => Result {
  let made: [Result] | undefined;
  return () => {
    made ??= [make()];
    return made[0];
  };
}

export class Baseline {
  constructor(
    readonly workspace: Workspace,
    readonly padded: boolean,
  ) {}

  readonly plain = once(() => this.workspace.runPlain({ padded: this.padded }));

  readonly recorded = once(async () => {
    const { workspace, padded } = this;
    const dump = workspace.newPath('healthy');
    return { dump, ...(await record(dump, workspace.program(workspace.healthy, { padded }), '--exit-on-nan')) };
  });

  /** A whole dump to compare with, even if `--exit-on-nan` wrongly cut the first one short. */
  readonly reference = once(async () => {
    const { workspace, padded } = this;
    const { dump, status } = await this.recorded();
    if (status === 0) return dump;
    const whole = workspace.newPath('healthy');
    await recordWhole(whole, workspace.program(workspace.healthy, { padded }));
    return whole;
  });

  /** Whether the model gives NaN when it really computes in float16. Then it is not healthy. */
  readonly failsInFloat16 = once(() => this.inFloat16((rounded) => rounded.some((values) => summarize(values).nan)));

  /** Whether it then gives other results than on the CPU, as when a square overflows in a norm. */
  changesInFloat16(): Promise<boolean> {
    return this.inFloat16(async (rounded, outputs) => {
      const real = await outputs({ optimize: true });
      return rounded.some((values, i) => relativeError(values, real[i]) >= leastError(true));
    });
  }

  /** Whether `test` holds for the outputs of some call, with every node rounded. */
  private async inFloat16(test: (rounded: Values[], outputs: Outputs) => boolean | Promise<boolean>): Promise<boolean> {
    const { variant, healthy, copy } = this.workspace;
    if (variant.dtype !== 'fp16') return false;
    for (const call of (await this.plain()).calls) {
      const model = readModel(join(healthy, 'onnx', call.file));
      const outputs: Outputs = async (options) => [
        ...(await evaluate(model, join(copy, 'onnx'), call, { expose: [], ...options })).values(),
      ];
      if (await test(await outputs({ roundEach: true }), outputs)) return true;
    }
    return false;
  }
}
