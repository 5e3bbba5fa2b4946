import { extname } from 'node:path';
import { setImmediate } from 'node:timers/promises';
import { TensorDumpError, unexpected } from '../errors.js';
import type { Dump, DumpTensor, OpenOptions, TensorFilter } from '../read/dump.js';
import { withEvidenceApart } from '../read/evidence.js';
import { type DumpSource, dumpOf } from '../read/open.js';
import * as csv from './csv.js';
import type { Work } from './job.js';
import * as npy from './npy.js';
import * as npz from './npz.js';
import { Output } from './output.js';
import * as safetensors from './safetensors.js';

const FORMATS = {
  npy: { holds: 'values', load: () => npy },
  npz: { holds: 'values', load: () => npz },
  safetensors: { holds: 'values', load: () => safetensors },
  csv: { holds: 'statistics', load: () => csv },
  // Its library is an ES module.
  parquet: { holds: 'statistics', load: () => import('./parquet.mjs') },
} as const;

export type ExportFormat = keyof typeof FORMATS;
export const EXPORT_FORMATS = Object.keys(FORMATS) as ExportFormat[];

export interface ExportOptions extends TensorFilter, Pick<OpenOptions, 'dtype'> {
  /** A file, or for `npy` and `parquet` a folder. */
  out: string;
  /** By default, what the extension of `out` says. */
  format?: ExportFormat;
  /** Replace the files of an earlier export. */
  force?: boolean;
  /** Stops the export and removes what it has written. */
  signal?: AbortSignal;
  /** Called now and then during a long export, with the bytes of the tensors done and of all. */
  onProgress?(done: number, total: number): void;
}

export interface ExportResult {
  out: string;
  format: ExportFormat;
  exported: number;
  /** Tensors that were left out because the dump has their statistics but not their values. */
  notStored: number;
  /** The first few of their names. */
  notStoredNames: string[];
}

const NAMES_SHOWN = 5;
/** How long the work may keep the event loop from running. */
const TURN_MS = 50;

function formatOf({ format, out }: ExportOptions): ExportFormat {
  if (typeof out !== 'string' || out === '') throw unexpected('OPTION', 'out', 'a path', out);
  const implied = EXPORT_FORMATS.find((name) => `.${name}` === extname(out).toLowerCase());
  const chosen = format ?? implied;
  if (!chosen || !EXPORT_FORMATS.includes(chosen))
    throw unexpected('OPTION', 'format', `one of ${EXPORT_FORMATS.join(', ')}`, format);
  if (implied && implied !== chosen)
    throw new TensorDumpError('OPTION', `the format is ${chosen}, but ${out} is named as ${implied}. Change one.`);
  return chosen;
}

const isExported = (tensor: DumpTensor, format: ExportFormat): boolean =>
  tensor.stored || FORMATS[format].holds === 'statistics';

/** Counts the tensor in the result, and tells whether it is exported. */
function count(tensor: DumpTensor, result: ExportResult): boolean {
  const exported = isExported(tensor, result.format);
  const names = result.notStoredNames;
  result[exported ? 'exported' : 'notStored']++;
  if (!exported && names.length < NAMES_SHOWN && !names.includes(tensor.name)) names.push(tensor.name);
  return exported;
}

function nothingToExport(dump: Dump, { notStored }: ExportResult): TensorDumpError {
  if (notStored === 0)
    return new TensorDumpError('NOT_FOUND', `${dump.path} has no such tensors to export. "tensordump ls" lists them.`);
  const advice = 'Export their statistics as csv, or record them at level full or with --mark.';
  return new TensorDumpError('NOT_STORED', `${dump.path} has the values of none of these tensors. ${advice}`);
}

async function drive(work: Work, { signal, onProgress }: ExportOptions, total: () => number): Promise<void> {
  let done = 0;
  let due = Date.now() + TURN_MS;
  for (const bytes of work) {
    done += bytes;
    if (Date.now() < due) continue;
    onProgress?.(done, total());
    await setImmediate();
    signal?.throwIfAborted();
    due = Date.now() + TURN_MS;
  }
}

/**
 * Writes a dump's tensors, or their statistics, in another format. If that fails, nothing is left or replaced. A dump
 * that is given open is left open.
 */
export async function exportDump(source: DumpSource, options: ExportOptions): Promise<ExportResult> {
  const format = formatOf(Object(options));
  const dump = dumpOf(source, 'exportDump', options);
  try {
    return await exportAs(format, withEvidenceApart(dump), options);
  } finally {
    if (dump !== source) dump.close();
  }
}

async function exportAs(format: ExportFormat, dump: Dump, options: ExportOptions): Promise<ExportResult> {
  const { out, force = false, signal } = options;
  const result: ExportResult = { out, format, exported: 0, notStored: 0, notStoredNames: [] };
  function* tensors(ranks?: ReadonlySet<number>): Generator<DumpTensor> {
    for (const tensor of dump.tensors(options))
      if ((!ranks || ranks.has(tensor.rank)) && count(tensor, result)) yield tensor;
  }
  let total: number | undefined;
  const totalBytes = () => {
    if (total !== undefined) return total;
    total = 0;
    for (const tensor of dump.tensors(options)) if (isExported(tensor, format)) total += tensor.byteLength;
    return total;
  };

  const { write } = await FORMATS[format].load();
  signal?.throwIfAborted();
  const output = new Output(force);
  try {
    await drive(write({ dump, filter: options, tensors, out, output }), options, totalBytes);
    if (result.exported === 0) throw nothingToExport(dump, result);
    output.commit();
    return result;
  } catch (error) {
    output.discard();
    throw error;
  }
}
