import { existsSync } from 'node:fs';
import type { Command } from 'commander';
import { checkDump } from '../analyze/check.js';
import { onInterrupt } from '../interrupts.js';
import { listen } from '../listen/server.js';
import { DEFAULTS } from '../record/defaults.js';
import type { RunOptions } from '../record/options.js';
import { newRunId, place, runFolderOf } from '../record/placement.js';
import type { Ending } from '../record/sink.js';
import { STOPS } from '../record/stop.js';
import { Stream } from '../record/stream.js';
import { printable } from '../text.js';
import { portOption } from './options.js';
import { EXIT, printLines, tell } from './output.js';
import { closingLines } from './run/closing.js';
import { addFlags } from './run/flags.js';

const EPILOGUE = `
It prints the address of a module, and records until Ctrl-C. In the page:
  import { attach } from 'THE ADDRESS';
  attach('onnx', ort);

The options are those of "run". Those that would end the program end the listener.`;

export function define(command: Command): void {
  const flags = addFlags(command);
  command
    .addOption(portOption())
    .addHelpText('after', EPILOGUE)
    .action(({ port = 0 }: { port?: number }) => record(flags().options, port));
}

async function record({ asOptimized = false, timeoutMs, ...given }: RunOptions, port: number): Promise<void> {
  const { dir = DEFAULTS.dir, runId = newRunId(), ...options } = given;
  const folder = runFolderOf(dir, runId);
  let pages = 0;
  let end: (code: number, ending?: Ending) => void = () => {};
  const ended = new Promise<Ending | undefined>((resolve) => {
    end = (code, ending) => {
      process.exitCode ??= code;
      resolve(ending);
    };
  });

  const { url, close } = await listen(
    {
      hello: {
        op: 'hello',
        options,
        asOptimized,
        stallTimeoutMs: options.stallTimeoutMs ?? DEFAULTS.stallTimeoutMs,
        folder,
      },
      newStream() {
        const placement = place({ ...options, dir, runId }, {});
        // A page stands in the dump as a thread of this process.
        return new Stream(options, { ...placement, identity: { ...placement.identity, thread: ++pages } });
      },
      tell: (message) => tell(printable(message)),
      stop: (kind) => end(STOPS[kind].code, STOPS[kind]),
    },
    port,
  );
  onInterrupt(() => end(0));
  if (timeoutMs) setTimeout(end, timeoutMs, EXIT.timedOut, { status: 'killed', reason: 'timed out' }).unref();
  printLines([url]);
  tell('import this address in a page. Ctrl-C ends the recording');

  await close(await ended);
  for (const line of existsSync(folder) ? closingLines(checkDump(folder)) : ['no page recorded anything']) tell(line);
}
