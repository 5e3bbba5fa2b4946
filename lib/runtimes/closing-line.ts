// What a run with no wrapper says at its end. The run's other processes and threads have recorded into the same folder.
import { existsSync } from 'node:fs';
import { messageOf } from '../errors.js';
import { sayBeforeExit } from '../record/say.js';
import { shellWord } from '../text.js';
import { nothingCaptured } from './nothing-captured.js';

/** Why a dump holds no tensor, as far as it tells. Undefined if it holds one, which is then all that is read. */
function reasonsForEmpty(runFolder: string): Set<string> | undefined {
  const { openDump }: typeof import('../read/open.js') = require('../read/open.js');
  const dump = openDump(runFolder);
  try {
    const reasons = new Set<string>();
    for (const event of dump.events()) {
      if (event.kind === 'tensor') return undefined;
      if (event.kind === 'hole') reasons.add(event.reason);
      if (event.kind === 'note') reasons.add(event.message);
    }
    return reasons;
  } finally {
    dump.close();
  }
}

function closingLine(runFolder: string, attached: readonly string[]): string {
  const reasons = existsSync(runFolder) ? reasonsForEmpty(runFolder) : new Set<string>();
  if (!reasons) return `the dump is in ${runFolder}. Try: npx tensordump check ${shellWord(runFolder)}`;
  return nothingCaptured([...reasons], attached);
}

export function printClosingLine(runFolder: string, attached: readonly string[]): void {
  try {
    sayBeforeExit(closingLine(runFolder, attached));
  } catch (error) {
    sayBeforeExit(`the dump in ${runFolder} cannot be read: ${messageOf(error)}`);
  }
}
