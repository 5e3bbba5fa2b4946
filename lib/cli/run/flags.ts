import { type Command, Option } from 'commander';
import { unexpected } from '../../errors.js';
import { variableText } from '../../record/environment.js';
import { globs } from '../../record/option-types.js';
import {
  flagOf,
  OPTION_ROWS,
  OPTIONS,
  type OptionName,
  parseOptions,
  type RunOptions,
  variableOf,
} from '../../record/options.js';

export interface Flags {
  readonly options: RunOptions;
  /** The same, as the variables that the command's processes read. */
  readonly variables: Record<string, string>;
}

/** The level is optional, so without `--` the command's name is taken for one. */
function level(text: string): string {
  const { type } = OPTIONS.level;
  if (type.accepts(text)) return text;
  throw unexpected('OPTION', flagOf('level'), `${type.expected}, or "--" before the command`, text);
}

/** Adds a flag for each option that has one. Returns the way to read them once they are parsed. */
export function addFlags(command: Command): () => Flags {
  const attributes = new Map<OptionName, string>();
  for (const [name, { flag, help, type }] of OPTION_ROWS) {
    if (!flag) continue;
    const option = new Option(flag, help);
    if (name === 'level') option.preset('full').argParser(level);
    if (type === globs) option.argParser((text: string, earlier?: string) => (earlier ? `${earlier},${text}` : text));
    command.addOption(option);
    attributes.set(name, option.attributeName());
  }

  return () => {
    const typed = new Map<OptionName, string>();
    for (const [name, attribute] of attributes) {
      const value = command.getOptionValue(attribute);
      if (value !== undefined) typed.set(name, String(value));
    }
    const spell = (name: OptionName): string => (typed.has(name) ? flagOf(name) : variableOf(name));
    return {
      options: parseOptions((name) => typed.get(name) ?? variableText(name), spell),
      variables: Object.fromEntries(Array.from(typed, ([name, text]) => [variableOf(name), text])),
    };
  };
}
