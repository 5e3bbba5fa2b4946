// What a run with no wrapper says at its end. The run's other processes and threads have recorded into the same folder.
import { existsSync } from 'node:fs';
import { messageOf } from '../errors.js';
import { openDump } from '../read/open.js';
import { announceExit } from '../record/exit.js';
import { say } from '../record/say.js';
import { shellWord } from '../text.js';
import { ADAPTERS } from './adapters.js';

/** Says why a run recorded no tensor, from the reasons in its dump and the adapters that were attached. */
export function nothingCaptured(reasons: readonly string[], attached: readonly string[] = []): string {
  if (reasons.length > 0) return `nothing was captured: ${reasons.join('; ')}`;
  if (attached.length > 0)
    return `nothing was captured: the program loaded ${attached.join(' and ')}, but ran nothing, or only under a collector of its own, which keeps its own dump`;
  const runtimes = ADAPTERS.map((entry) => entry.packages[0]).join(', ');
  return `nothing was captured: the program ran nothing on a supported runtime (${runtimes}). A bundled one needs attach(), a process that is given its own env needs NODE_OPTIONS and TENSORDUMP_* in it, and a collector that the program makes itself keeps its own dump`;
}

/** Why a dump holds no tensor, as far as it tells. Undefined if it holds one, or the count of level `watch`. */
function reasonsForEmpty(runFolder: string): Set<string> | undefined {
  const dump = openDump(runFolder);
  try {
    const reasons = new Set<string>();
    for (const event of dump.events()) {
      if (event.kind === 'tensor') return undefined;
      if (event.kind === 'hole') reasons.add(event.reason);
      if (event.kind === 'note') reasons.add(event.message);
    }
    return dump.summary().watched > 0 ? undefined : reasons;
  } finally {
    dump.close();
  }
}

export function reportRun(runFolder: string, code: number, attached: readonly string[]): void {
  try {
    // The main thread may have no collector of its own to do this for the workers.
    if (existsSync(runFolder)) announceExit(code);
    const reasons = existsSync(runFolder) ? reasonsForEmpty(runFolder) : [];
    if (reasons) say(nothingCaptured([...reasons], attached));
    else say(`the dump is in ${runFolder}. Try: npx tensordump check ${shellWord(runFolder)}`);
  } catch (error) {
    say(`the dump in ${runFolder} cannot be read: ${messageOf(error)}`);
  }
}
