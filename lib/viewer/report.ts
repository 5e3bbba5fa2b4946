import { readSync, statSync, writeFileSync } from 'node:fs';
import { TensorDumpError } from '../errors.js';
import { replaceFile } from '../export/output.js';
import { withFile } from '../read/descriptors.js';
import { buildDocument, REPORT_START } from './document.js';
import type { Saved } from './protocol.js';
import { gather } from './saved-answers.js';
import type { DumpSnapshot } from './snapshot.js';

/** Throws if something is there that is not an earlier report. */
export function ensureReplaceable(path: string): void {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats) return;
  const start = Buffer.alloc(REPORT_START.length);
  if (stats.isFile()) withFile(path, (fd) => readSync(fd, start));
  if (start.toString() !== REPORT_START)
    throw new TensorDumpError('EXISTS', `${path} exists and is not a tensordump report. Give --html another path.`);
}

/** Writes the page with its answers inside: all of a small dump, and of a large one what lies around the findings. */
export async function writeReport(snapshot: DumpSnapshot, path: string): Promise<Saved> {
  const saved = await gather(snapshot);
  const { html } = buildDocument({ saved });
  ensureReplaceable(path);
  try {
    // It holds users' values, as the dump does.
    replaceFile(path, (temporary) => writeFileSync(temporary, html, { mode: 0o600, flag: 'wx' }));
  } catch (cause) {
    const { code } = cause as NodeJS.ErrnoException;
    throw new TensorDumpError('OPTION', `${path} cannot be written (${code}). Give --html another path.`, { cause });
  }
  return saved;
}
