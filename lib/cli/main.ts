#!/usr/bin/env node
import { Command, CommanderError } from 'commander';
import { messageOf, TensorDumpError } from '../errors.js';
import { printable } from '../text.js';
import { EXIT, tell, write } from './output.js';

/** What a command's file exports. `define` adds its arguments, options and action, which may set `process.exitCode`. */
type Load = () => Promise<{ define(command: Command): void }>;

// Only the chosen command's code is loaded: loading is most of the time that a command takes on a small dump.
const COMMANDS: readonly [name: string, summary: string, load: Load][] = [
  ['run', 'run a command and record its tensors', () => import('./run.js')],
  ['listen', 'record the tensors of pages in a browser', () => import('./listen.js')],
  ['check', 'find where the first NaN was born, and what else went wrong', () => import('./check.js')],
  ['diff', 'find where two runs, or a run and a reference, part', () => import('./diff.js')],
  [
    'replay',
    'run a recorded step again: node by node, on another model, or as in float16',
    () => import('./replay.js'),
  ],
  ['reduce', 'cut an ONNX model down to the few nodes that show a finding', () => import('./reduce.js')],
  ['ls', 'list the tensors, with their statistics', () => import('./ls.js')],
  ['show', "print a tensor's values and their histogram", () => import('./show.js')],
  ['view', 'look at a dump, or at two, in the browser', () => import('./view.js')],
  ['export', 'write tensors as npy, npz or safetensors, or statistics as csv or parquet', () => import('./export.js')],
  ['clean', 'remove old runs', () => import('./clean.js')],
];

const EPILOGUE = `
PATH is a run's folder, a folder of runs (the newest is taken), a .npy, .npz,
.safetensors or ONNX .pb file, or a folder of such files.

Start with:
  tensordump run -- node app.js
  tensordump check`;

async function main(args: readonly string[]): Promise<void> {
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
    .configureHelp({ subcommandTerm: (command) => command.name() })
    .addHelpText('after', EPILOGUE);
  const chosen = args[0] === 'help' ? args[1] : args[0];
  for (const [name, summary, load] of COMMANDS) {
    const command = program.command(name).summary(summary).description(summary);
    command.showHelpAfterError(`Run "tensordump ${name} --help" for its options.`);
    if (name === chosen) (await load()).define(command);
  }
  await program.parseAsync(args, { from: 'user' });
}

/** Only a fault of tensordump's own gets a stack trace. */
function describeFailure(error: unknown): string {
  const isOwnFault = error instanceof Error && !(error instanceof TensorDumpError) && !('syscall' in error);
  return ((isOwnFault && error.stack) || messageOf(error)).split('\n').map(printable).join('\n');
}

main(process.argv.slice(2)).catch((error: unknown) => {
  // commander has printed its own message, and throws after --help and --version too.
  if (!(error instanceof CommanderError)) tell(describeFailure(error));
  process.exitCode = error instanceof CommanderError && error.exitCode === 0 ? EXIT.ok : EXIT.wrong;
});
