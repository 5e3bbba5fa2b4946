import { readSync, statSync, writeFileSync } from 'node:fs';
import { TensorDumpError } from '../errors.js';
import { replaceFile } from '../export/output.js';
import { withFile } from '../read/descriptors.js';
import { byteLengthOf, sizeOf } from '../tensor/dtypes.js';
import { buildDocument, jsonInPage, REPORT_START } from './document.js';
import type { Overview, Row, Saved } from './protocol.js';
import type { Snapshot } from './snapshot.js';

const MOST_ROWS = 2000;
/** Of JSON, for the rows and for the tensors that are shown in full. */
const ROW_BYTES = 1.5e6;
const DETAIL_BYTES = 5e6;
/** These two bound the time, as a histogram takes a pass over a tensor's values. */
const MOST_DETAILS = 400;
const MOST_VALUE_BYTES_READ = 2 ** 30;
const PLANE_SIDE = 64;

const bytesInPage = (data: unknown): number => Buffer.byteLength(jsonInPage(data));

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
export async function writeReport(snapshot: Snapshot, path: string): Promise<Saved> {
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

/** Indexes, nearest first. */
function* outwardFrom(center: number, { tensors }: Overview): Generator<number> {
  for (let distance = 0; distance < MOST_ROWS; distance++) {
    yield* [center - distance, center + distance + 1].filter((at) => at >= 0 && at < tensors);
  }
}

async function gather(snapshot: Snapshot): Promise<Saved> {
  const { overview } = snapshot;
  const named = overview.statements.flatMap(({ refs }) => refs.map(({ at }) => at));
  const linked = named.slice(0, 1).flatMap((at) => {
    const { inputs, outputs, consumers } = snapshot.tensor({ at });
    return [...inputs, ...outputs, ...consumers].flatMap(({ row, source }) => [row?.at ?? [], source?.at ?? []].flat());
  });
  const indexes = [...new Set([...named, ...linked, ...outwardFrom(named[0] ?? 0, overview)])].slice(0, MOST_ROWS);
  let rowBytes = 0;
  const rows = snapshot.rowsAt(indexes).filter((row) => {
    rowBytes += bytesInPage(row);
    return rowBytes <= ROW_BYTES;
  });

  const tensors: Saved['tensors'] = {};
  let [bytes, valueBytesRead] = [0, 0];
  for (const row of rows.slice(0, MOST_DETAILS)) {
    const answers = await answersAbout(row, snapshot, valueBytesRead < MOST_VALUE_BYTES_READ);
    bytes += bytesInPage(answers);
    if (bytes > DETAIL_BYTES) break;
    tensors[row.at] = answers;
    valueBytesRead += byteLengthOf(row.dtype, row.shape);
  }
  return { overview, rows: rows.sort((a, b) => a.at - b.at), tensors };
}

async function answersAbout(row: Row, snapshot: Snapshot, withValues: boolean): Promise<Saved['tensors'][number]> {
  const answers: Saved['tensors'][number] = {};
  try {
    answers.tensor = snapshot.tensor(row);
    answers.history = snapshot.history(row);
    if (withValues && row.stored && sizeOf(row.shape) > 0) {
      answers.plane = snapshot.plane({ ...row, side: PLANE_SIDE });
      answers.histogram = await snapshot.histogram(row);
    }
  } catch (error) {
    // Values that are damaged, or that a running dump has let go, do not spoil the rest of the report.
    if (!(error instanceof TensorDumpError)) throw error;
  }
  return answers;
}
