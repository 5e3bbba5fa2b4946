// Runs cuts in a child process, from a temporary folder.
import { execFile } from 'node:child_process';
import { appendFileSync, mkdirSync } from 'node:fs';
import { delimiter, dirname, join } from 'node:path';
import { TensorDumpError } from '../../errors.js';
import { declaration, identityModel, unaryNode } from '../../onnx/build.js';
import { toValue } from '../../onnx/elements.js';
import { GRAPH, MODEL, messageField } from '../../onnx/wire.js';
import { manifestAbove } from '../../runtimes/package-entry.js';
import { Child, type Outcome } from '../child.js';
import type { SourceModel } from '../model-file.js';
import { storedValue } from '../recorded-step.js';
import type { Cut } from './cut.js';
import { writeCase } from './folder.js';
import { SCRIPT_FILE, SHOWS } from './script.js';
import { type Case, caseOf, NotShown, type Outputs, type Setup, type Symptom } from './symptom.js';
import { type Declared, writeModel } from './write-model.js';

/** For the script to start and to load its model, beside the time of its runs. */
const STARTING_MS = 120_000;
const PROBE = new Map([['x', toValue('float32', [1], Float32Array.of(0))]]);

export class Trials {
  readonly #child = new Child();

  constructor(
    private readonly source: SourceModel,
    private readonly scratch: string,
    private readonly timeoutMs: number,
    private readonly onTrial: () => void,
  ) {}

  /** Throws unless the runtime can run anything at all with these options. */
  async checkProvider(setup: Setup): Promise<void> {
    const job = { ...setup, model: identityModel('float32'), feeds: PROBE };
    const outcome = await this.#child.run('runModel', job, { timeoutMs: STARTING_MS });
    if (outcome.kind === 'done') return;
    const { name, version } = setup.runtime;
    const why = outcome.kind === 'error' ? outcome.message : `a model of one Identity gives a ${outcome.kind}`;
    throw new TensorDumpError('ARGUMENT', `--against: ${name} ${version} cannot use this provider here: ${why}`);
  }

  /** Gives a function that runs the cut, until the next call. */
  prepare(cut: Cut): (setup: Setup) => Promise<Outcome<Outputs>> {
    this.onTrial();
    const model = writeModel(this.scratch, cut, this.source);
    const feeds = new Map([...cut.inputs].map(([name, tensor]) => [name, storedValue(tensor)]));
    return (setup) => this.#child.run('runModel', { ...setup, model, feeds }, { timeoutMs: this.timeoutMs });
  }

  test(cut: Cut, symptom: Symptom): Promise<Case | undefined> {
    return caseOf(cut, symptom, this.prepare(cut));
  }

  /** Writes the whole folder, and runs its script as a user would. Gives what that printed, if it shows the finding. */
  async confirm(found: Case, folder: string): Promise<string> {
    const { cut, symptom } = found;
    mkdirSync(folder);
    writeModel(folder, cut, this.source, await this.#declarations(found));
    writeCase(folder, found);
    // The script looks for a runtime from its working folder, and must find the very one that was used here.
    const setups = [symptom.setup, ...(symptom.kind === 'difference' ? [symptom.reference] : [])];
    const packages = setups.map(({ runtime }) => manifestAbove(runtime.file)?.folder ?? dirname(runtime.file));
    const env = {
      ...process.env,
      TENSORDUMP_LEVEL: 'off',
      NODE_PATH: packages.map((each) => dirname(each)).join(delimiter),
    };
    const options = { cwd: packages[0], env, timeout: STARTING_MS + 2 * this.timeoutMs };
    return new Promise((resolve, reject) => {
      execFile(process.execPath, [join(folder, SCRIPT_FILE)], options, (error, stdout, stderr) => {
        const said = stdout.trim() || stderr.trim() || `it ended with ${error?.signal ?? error?.code}`;
        if (error?.code === SHOWS && stdout !== '') resolve(said);
        else reject(new NotShown(`the script for the cut-down model did not show the finding: ${said}`));
      });
    });
  }

  [Symbol.dispose](): void {
    this.#child.close();
  }

  /** `onnx.checker` wants a type and a shape for each output, and holds them against those that it infers. */
  async #declarations({ cut, symptom, expected }: Case): Promise<Map<string, Declared>> {
    if (expected) {
      const isFixed = cut.shapes === 'fixed';
      return new Map(
        [...expected].map(([name, { type, dims }]) => [name, { type, dims: isFixed ? dims : dims.length }]),
      );
    }
    const model = writeModel(this.scratch, cut, this.source);
    // The runtime lists no axes both for a scalar and where it does not know them. The length of a Shape tells.
    const shapeOf = (name: string) => `tensordump.shape.${name}`;
    const shapes = cut.outputs.map((name) => [
      ...unaryNode('Shape', name, shapeOf(name)),
      ...declaration(GRAPH.outputs, shapeOf(name)),
    ]);
    appendFileSync(model, Buffer.concat(messageField(MODEL.graph, ...shapes)));
    const job = { runtime: symptom.setup.runtime, model, options: { graphOptimizationLevel: 'disabled' } };
    const outcome = await this.#child.run('outputTypes', job, { timeoutMs: this.timeoutMs });
    const inferred = new Map((outcome.kind === 'done' ? outcome.result : []).map((each) => [each.name, each]));
    const [input] = cut.inputs.values();
    const declare = (name: string): Declared => {
      const like = cut.run.tensor(name) ?? input;
      const type = inferred.get(name)?.type ?? cut.run.graph.type(name).element ?? like?.dtype ?? 'float32';
      const ndim = inferred.get(shapeOf(name))?.shape?.[0];
      return { type, dims: typeof ndim === 'number' ? ndim : (like?.shape.length ?? 0) };
    };
    return new Map(cut.outputs.map((name) => [name, declare(name)]));
  }
}
