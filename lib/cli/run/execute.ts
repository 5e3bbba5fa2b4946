import { SUPERVISOR_VARIABLE } from '../../record/environment.js';
import { STOPS } from '../../record/stop.js';
import type { Ending } from '../../record/stream.js';
import { printable } from '../../text.js';
import { tell } from '../output.js';
import { type Exit, type Launch, Supervised } from './supervise.js';

const TIMED_OUT = 124;

export interface Outcome {
  /** For the dump. */
  readonly ending: Ending;
  /** For the wrapper. */
  readonly exit: Exit;
  readonly neverStarted?: true;
}

function outcomeOf(exit: Exit): Outcome {
  if (exit.signal) return { ending: { status: 'killed', reason: exit.signal }, exit };
  return { ending: exit.code ? { status: 'aborted', reason: `exit code ${exit.code}` } : { status: 'complete' }, exit };
}

/** Runs the command until it ends, times out, or asks to be stopped. */
export async function execute(launch: Launch, timeoutMs: number | undefined): Promise<Outcome> {
  /** Set if the wrapper ends the command. The first cause counts. */
  let override: ((exit: Exit) => Outcome) | undefined;
  const endWith = (outcome: (exit: Exit) => Outcome): void => {
    override ??= outcome;
    command.end();
  };
  for (const { status, reason, code, signal } of Object.values(STOPS)) {
    process.on(signal, () => endWith(() => ({ ending: { status, reason }, exit: { code, signal: null } })));
  }
  const timedOut = ({ signal }: Exit): Outcome => ({
    ending: { status: signal ? 'killed' : 'aborted', reason: `timed out after ${(timeoutMs ?? 0) / 1000} s` },
    exit: { code: TIMED_OUT, signal: null },
  });
  const timer = timeoutMs && setTimeout(endWith, timeoutMs, timedOut);
  const command = new Supervised(launch, `${SUPERVISOR_VARIABLE}=${launch.env[SUPERVISOR_VARIABLE]}`);

  try {
    const exit = await command.exit;
    return (override ?? outcomeOf)(exit);
  } catch (error) {
    const { code } = error as NodeJS.ErrnoException;
    tell(`cannot run ${printable(launch.argv[0])}: ${code === 'ENOENT' ? 'no such command' : code}`);
    return {
      ending: { status: 'aborted', reason: 'the command could not be started' },
      exit: { code: code === 'ENOENT' ? 127 : 126, signal: null },
      neverStarted: true,
    };
  } finally {
    clearTimeout(timer);
  }
}
