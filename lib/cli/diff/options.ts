// The options that `diff` and `view` share.
import { type Command, InvalidArgumentError, Option } from 'commander';
import { ONE_SIDED } from '../../analyze/diff/options.js';
import { wholeNumber } from '../options.js';

function amount(text: string): number {
  const value = text.trim() === '' ? Number.NaN : Number(text);
  if (!(Number.isFinite(value) && value >= 0)) throw new InvalidArgumentError('Expected 0 or more, such as 1e-4.');
  return value;
}

/** Adds the options that say how tensors are paired and judged. */
export function addComparisonOptions(command: Command): Command {
  return command
    .option('--atol <x>', 'the absolute tolerance', amount)
    .option('--rtol <x>', 'the relative tolerance', amount)
    .option('--precision <dtype>', 'use the default tolerance of a coarser dtype, such as float16')
    .addOption(new Option('--match <by>', 'how to pair tensors (default: name)').choices(['name', 'order']))
    .option('--align', "compare runs of different shapes where the smaller one's inputs lie in the larger's")
    .option('--names <file>', "a CSV or JSON file that pairs A's names with B's");
}

/** Adds the options that select on one side alone. */
export function addSideOptions(command: Command): Command {
  for (const key of ONE_SIDED) {
    for (const side of 'AB')
      command.option(`--${key}-${side.toLowerCase()} <n>`, `only this ${key} of ${side}`, wholeNumber);
  }
  return command;
}
