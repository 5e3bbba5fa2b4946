import { type Command, InvalidArgumentError, Option } from 'commander';
import { ROLES } from '../layout.js';
import type { TensorFilter } from '../read/dump.js';
import { FILTER_KEYS } from '../read/filter.js';
import { DTYPES, isDtype } from '../tensor/dtypes.js';

/** An option's parser for 0, 1, 2 and so on. */
export function wholeNumber(text: string): number {
  if (!/^\d{1,15}$/.test(text)) throw new InvalidArgumentError('Expected a whole number, 0 or more.');
  return Number(text);
}

const FILTERS: Record<keyof TensorFilter, () => Option> = {
  name: () => new Option('--name <glob>', 'only tensors with such a name; * matches any characters'),
  step: () => new Option('--step <n>', 'only this step').argParser(wholeNumber),
  task: () => new Option('--task <glob>', 'only tensors of tasks with such a name'),
  role: () => new Option('--role <role>', 'only tensors with this role').choices(ROLES),
  model: () => new Option('--model <name>', 'only this model'),
  label: () => new Option('--label <text>', 'only what was recorded inside withLabel with this text'),
  rank: () => new Option('--rank <n>', 'only this rank of a job').argParser(wholeNumber),
  pid: () => new Option('--pid <n>', 'only this process').argParser(wholeNumber),
  thread: () => new Option('--thread <n>', 'only this worker thread; the main thread is 0').argParser(wholeNumber),
};

export const filterOption = (key: keyof TensorFilter): Option => FILTERS[key]();

/** Adds the filters of `ls`. The parsed options are a `TensorFilter`. */
export function addFilterOptions(command: Command, except: readonly (keyof TensorFilter)[] = []): Command {
  for (const key of FILTER_KEYS) if (!except.includes(key)) command.addOption(FILTERS[key]());
  return command;
}

/** The filters that were given, as they were typed; empty if there are none. */
export function describeFilter(filter: TensorFilter): string {
  return FILTER_KEYS.flatMap((key) => (filter[key] === undefined ? [] : `--${key} ${filter[key]}`)).join(' ');
}

export function dtypeOption(): Option {
  return new Option('--dtype <dtype>', 'the dtype of .npy data that was saved as opaque bytes').argParser((text) => {
    if (!isDtype(text)) throw new InvalidArgumentError(`Expected one of ${Object.keys(DTYPES).join(', ')}.`);
    return text;
  });
}

export function portOption(): Option {
  return new Option('--port <n>', 'listen on this port (default: a free one)').argParser((text) => {
    if (wholeNumber(text) > 65535) throw new InvalidArgumentError('Expected a port from 0 to 65535.');
    return Number(text);
  });
}
