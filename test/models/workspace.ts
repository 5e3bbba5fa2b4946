// A variant's scratch copy, and the program that runs it.
import { execFile } from 'node:child_process';
import { constants, cpSync, existsSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { deserialize } from 'node:v8';
import { PYTHON, PYTHON_ENV } from '../../scripts/models/build.js';
import type { Call } from './onnx/graph.js';
import type { Values } from './onnx/numbers.js';
import type { Variant } from './variants.js';

export const fixture = (name: string): string => join(__dirname, 'fixtures', name);
export const pythonScript = (name: string): string => join(__dirname, '..', '..', 'scripts', 'models', name);

export interface Ending {
  /** The exit status, or the signal. */
  status: number | string;
  stdout: string;
  stderr: string;
}

export function execute(command: string, args: string[], env = process.env, cwd?: string): Promise<Ending> {
  return new Promise((resolve) => {
    execFile(command, args, { env, cwd, maxBuffer: 2 ** 28, timeout: 600_000 }, (error, stdout, stderr) =>
      resolve({ status: error ? (error.signal ?? error.code ?? 1) : 0, stdout, stderr }),
    );
  });
}

/** The output of a command that has no reason to fail. */
export async function outputOf(...[command, args, ...rest]: Parameters<typeof execute>): Promise<string> {
  const { status, stdout, stderr } = await execute(command, args, ...rest);
  if (status !== 0) throw new Error(`${command} ${args.join(' ')} ended with ${status}:\n${stderr}`);
  return stdout;
}

/** Runs one of the files of scripts/models. */
export const python = (script: string, args: string[], cwd?: string): Promise<string> =>
  outputOf(PYTHON, [pythonScript(script), ...args], PYTHON_ENV, cwd);

/** What a run of fixtures/program.mjs may vary. */
export interface Settings {
  padded: boolean;
  session?: { intraOpNumThreads?: number; graphOptimizationLevel?: 'disabled' | 'basic' };
  /** A mistake in what it feeds. */
  misuse?: 'inverted-mask' | 'empty-batch' | 'pixels-to-255';
  /** Where it saves its results, for `readResults`. */
  resultsFile?: string;
}

/** A run of the program with no recorder. */
export interface PlainRun {
  hash: string;
  results: Values[];
  calls: Call[];
  callsFile: string;
}

export const readResults = (file: string): Values[] => deserialize(readFileSync(file));

const SUFFIXES = { fp32: '', fp16: '_fp16', q8: '_quantized', q4: '_q4' };

export class Workspace {
  private paths = 0;
  /** The copy of the model, in which faults are planted. */
  readonly copy: string;

  constructor(
    private readonly root: string,
    readonly variant: Variant,
    /** The folder of the healthy model, which is never written to. */
    readonly healthy: string,
    readonly seed: number,
  ) {
    this.copy = join(root, 'model');
    const own = new RegExp(`(model|merged)${SUFFIXES[variant.dtype]}\\.onnx(_data)?$`);
    const filter = (path: string) => !/\.onnx(_data)?$/.test(path) || own.test(path);
    cpSync(healthy, this.copy, { recursive: true, filter, mode: constants.COPYFILE_FICLONE });
  }

  /** Gives the copy the weights of a file of another precision, and returns their folder. */
  copyWeights(file: string): string {
    const [from, to] = [this.healthy, this.copy].map((folder) => join(folder, 'onnx', `${file}_data`));
    if (existsSync(from)) cpSync(from, to, { mode: constants.COPYFILE_FICLONE });
    return join(this.copy, 'onnx');
  }

  /** The healthy model's graph, for a model that has only one. */
  get graphFile(): string {
    return join(this.healthy, 'onnx', `model${SUFFIXES[this.variant.dtype]}.onnx`);
  }

  newPath(name: string): string {
    return join(this.root, `${this.paths++}-${name}`);
  }

  /** Node's arguments for the program. Two workspaces run at once, so each takes one thread unless told otherwise. */
  program(folder: string, { session, ...rest }: Settings): string[] {
    const settings = { seed: this.seed, ...rest, session: { intraOpNumThreads: 1, ...session } };
    return [fixture('program.mjs'), this.variant.model.task, folder, this.variant.dtype, JSON.stringify(settings)];
  }

  async runPlain(settings: Settings): Promise<PlainRun> {
    const [callsFile, resultsFile] = [this.newPath('calls.json'), this.newPath('results')];
    const args = ['--import', fixture('spy.mjs'), ...this.program(this.healthy, { ...settings, resultsFile })];
    const hash = await outputOf(process.execPath, args, { ...process.env, CALLS_FILE: callsFile });
    const calls = JSON.parse(readFileSync(callsFile, 'utf8'));
    return { hash, results: readResults(resultsFile), calls, callsFile };
  }

  remove(path = this.root): void {
    rmSync(path, { recursive: true, force: true });
  }
}
