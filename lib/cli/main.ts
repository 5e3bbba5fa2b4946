#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { EXIT, reportFailure } from './exit.js';
import { write } from './output.js';

/** What a command's file exports. `define` adds its arguments, options and action, which may set `process.exitCode`. */
interface CommandModule {
  define(command: Command): void;
}

// Only the chosen command's code is loaded: loading is most of the time that a command takes on a small dump.
const COMMANDS: readonly (readonly [name: string, summary: string, load: () => CommandModule])[] = [
  ['run', 'run a command and record its tensors', () => require('./run.js')],
  ['check', 'find where the first NaN was born, and what else went wrong', () => require('./check.js')],
  ['diff', 'find where two runs, or a run and a reference, part', () => require('./diff.js')],
  ['ls', 'list the tensors, with their statistics', () => require('./ls.js')],
  ['show', "print a tensor's values and their histogram", () => require('./show.js')],
  ['view', 'look at a dump, or at two, in the browser', () => require('./view.js')],
  ['export', 'write tensors as npy, npz or safetensors, or statistics as csv or parquet', () => require('./export.js')],
  ['clean', 'remove old runs', () => require('./clean.js')],
];

const EPILOGUE = `
PATH is a run's folder, a folder of runs (the newest is taken), a .npy, .npz,
.safetensors or ONNX .pb file, or a folder of such files.

Start with:
  tensordump run -- node app.js
  tensordump check`;

function buildProgram(args: readonly string[]): Command {
  const program = new Command('tensordump')
    .description('Records the tensors of a Node.js program, and names the operation that went wrong.')
    .version(require('../../package.json').version)
    .enablePositionalOptions()
    .exitOverride()
    .configureOutput({
      writeOut: (text) => write('stdout', text),
      writeErr: (text) => write('stderr', text),
      outputError: (text, writeErr) => writeErr(text.replace(/^error:/, 'tensordump:')),
    })
    .showHelpAfterError('Run "tensordump --help" for the commands.')
    .addHelpText('after', EPILOGUE);
  const chosen = args[0] === 'help' ? args[1] : args[0];
  const rows = COMMANDS.filter(([name]) => name === chosen);
  for (const [name, summary, load] of rows.length > 0 ? rows : COMMANDS) {
    const command = program.command(name).summary(summary).description(summary);
    command.showHelpAfterError(`Run "tensordump ${name} --help" for its options.`);
    if (name === chosen) load().define(command);
  }
  return program.configureHelp({ subcommandTerm: (command) => command.name() });
}

async function main(args: readonly string[]): Promise<void> {
  await buildProgram(args).parseAsync(args, { from: 'user' });
}

main(process.argv.slice(2)).catch((error: unknown) => {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.ok : EXIT.wrong;
  else reportFailure(error);
});
