import { formatCount } from '../format.js';
import { isTerminal, tell, write } from './output.js';

/** Work calls this as it goes. Without a total, `done` is shown as a count. */
export type Progress = (done: number, total?: number) => void;

const QUIET_MS = 400;
const REDRAW_MS = 100;
const BAR_CELLS = 24;
const ERASE_LINE = '\r\u001b[K';

/**
 * Runs work with a progress bar on standard error, if that is a terminal and the work proves long. The bar is drawn
 * from the work's own calls, since synchronous work lets no timer fire, and is erased when the work ends.
 * With no terminal, the work gets no function to call, so it can skip counting its total. `say` makes a remark
 * that stays.
 */
export function withProgress<Result>(
  label: string,
  work: (progress: Progress | undefined, say: typeof tell) => Result,
): Result {
  if (!isTerminal('stderr')) return work(undefined, tell);
  let due = Date.now() + QUIET_MS;
  let drawn = false;
  const erase = () => drawn && write('stderr', ERASE_LINE);
  const progress: Progress = (done, total) => {
    if (Date.now() < due) return;
    due = Date.now() + REDRAW_MS;
    drawn = true;
    write('stderr', `${ERASE_LINE}${label} ${total ? bar(Math.min(1, done / total)) : formatCount(done)}`);
  };
  let result: Result | undefined;
  try {
    result = work(progress, (message) => {
      erase();
      tell(message);
    });
    return (result instanceof Promise ? result.finally(erase) : result) as Result;
  } finally {
    if (!(result instanceof Promise)) erase();
  }
}

function bar(fraction: number): string {
  return `${'█'.repeat(Math.round(fraction * BAR_CELLS)).padEnd(BAR_CELLS, '░')} ${Math.floor(100 * fraction)}%`;
}
