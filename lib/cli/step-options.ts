// What `replay` and `reduce` share: the options that choose a recorded step, and what they say of it.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { browserProvider } from '../onnx/session-options.js';
import type { Dump } from '../read/dump.js';
import { openProgramRun } from '../read/open.js';
import { OPTIONS } from '../record/options.js';
import type { FoundModel } from '../replay/model-file.js';
import type { RecordedStep } from '../replay/recorded-step.js';
import type { InstalledRuntime } from '../replay/runtime.js';
import { defaultDir, openPath, tellWhichRun } from './open.js';
import { wholeNumber } from './options.js';

export interface StepOptions {
  step?: number;
  label?: string;
  of?: string;
  rank?: number;
  model?: string;
}

export function addStepOptions(command: Command): Command {
  return command
    .argument('[path]', 'a run, or a folder of runs (default: tensor-dumps, or $TENSORDUMP_DIR)')
    .option('--step <n>', "this step (default: that of the dump's main finding, or else the first)", wholeNumber)
    .option('--label <text>', 'a step that was begun inside withLabel with this text')
    .option('--of <name>', 'a step of the model with this name in the dump')
    .option('--rank <n>', 'a step of this rank of a job', wholeNumber)
    .option('--model <file>', 'run this .onnx file (default: the recorded one)');
}

/** Each replay leaves a run beside the program's. The next command must not inherit its model, provider or single step. */
export function openRecorded(path: string | undefined): Dump {
  const folder = path ?? defaultDir();
  const dump = openProgramRun(folder);
  if (dump) tellWhichRun(folder, dump, 'the newest run of a program');
  return dump ?? openPath(path);
}

/** It is given in seconds, and parsed into milliseconds. */
export function timeoutOption(description: string): Option {
  return new Option('--timeout <seconds>', description).argParser((text) => {
    const { type } = OPTIONS.timeoutMs;
    const milliseconds = type.parse(text);
    if (!type.accepts(milliseconds)) throw new InvalidArgumentError('Expected seconds above 0, such as 30 or 0.5.');
    return milliseconds as number;
  });
}

/** How this run of a step differs from what was recorded. */
export function differences(
  { session }: RecordedStep,
  model: FoundModel,
  runtime: InstalledRuntime,
  provider?: string,
): string[] {
  const [now, then] = [runtime, session?.runtime].map((each) => `${each?.name} ${each?.version}`);
  const omitted = Array.isArray(session?.omitted) ? session.omitted : [];
  const inPage = provider === undefined && browserProvider(runtime.name, session?.options);
  return [
    model.match === 'other' && `the model is ${model.path}, which is not the recorded one`,
    model.match === 'unknown' && `the model is ${model.path}. The dump cannot tell whether it is the recorded one`,
    session?.runtime?.version && now !== then && `it ran on ${now}, and the step was recorded on ${then}`,
    provider && `it ran on the provider ${provider}`,
    inPage && `it ran on wasm, as onnxruntime-web has the recorded provider ${inPage} only in a browser`,
    omitted.length > 0 && `these options of the recorded session were not applied: ${omitted.join(', ')}`,
  ].filter((text) => typeof text === 'string');
}
