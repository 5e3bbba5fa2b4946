// Hands an operation to the recorder or the watcher once its values have come back from a GPU.
import { CallSite } from '../../record/call-site.js';
import type { Step } from '../../record/recorder.js';
import type { After } from '../intercept.js';
import { type OperationCall, outputName, outputsOf } from './operation.js';
import type { TensorReader } from './reader.js';

/** The program may reuse an array that it gave as an attribute, such as a shape. */
function settled(scalars: OperationCall['options']['scalars']): typeof scalars {
  const copyOf = (value: unknown): unknown => (Array.isArray(value) ? value.map(copyOf) : value);
  return scalars && Object.fromEntries(Object.entries(scalars).map(([key, value]) => [key, copyOf(value)]));
}

/** Each read-back is queued at once, for the inputs before the operation, as the runtime may then reuse their buffers. */
export function beginLater(
  reader: TensorReader,
  step: Step,
  call: OperationCall,
  begin: (describe: () => OperationCall) => After,
): After {
  const wants = (name: string) => step.watch !== undefined || step.wants(name);
  // Whether the line is needed shows only when the stack is gone.
  const site = call.site ?? new CallSite();
  const options = { ...call.options, scalars: settled(call.options.scalars) };
  const names = call.inputs.map(([name]) => name);
  let after: After | undefined;
  reader.whenRead(
    step,
    call.inputs.map(([, tensor]) => tensor),
    (snapshots) => {
      after = begin(() => ({ ...call, site, options, inputs: snapshots.map((it, i) => [names[i], it]) }));
    },
    (_, i) => wants(names[i]),
    call.name,
  );
  return (outcome, threw) => {
    const outputs = outputsOf(outcome, threw);
    reader.whenRead(
      step,
      outputs,
      (snapshots) => after?.(threw ? outcome : snapshots, threw),
      (_, i) => wants(outputName(call.name, i, outputs.length)),
    );
  };
}
