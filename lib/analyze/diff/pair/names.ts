// The `names` option as rows of cells. Which of them hold the names is settled once the dumps are open.
import { readFileSync, statSync } from 'node:fs';
import { parse } from 'csv-parse/sync';
import { hasKind, messageOf, TensorDumpError, unexpected } from '../../../errors.js';

/** A name in A, and B's name for it. */
export type NamePair = readonly [a: string, b: string];

export interface NameRow {
  readonly where: string;
  readonly cells: readonly string[];
}

export interface NameTable {
  /** Null if the names were given as an object. */
  readonly path: string | null;
  /** Text may have titles and remarks. In JSON and in an object, every row is a pair. */
  readonly isText: boolean;
  readonly rows: readonly NameRow[];
}

const MOST_BYTES = 64 * 2 ** 20;

export function readNames(names: string | Readonly<Record<string, string>>): NameTable {
  const table =
    typeof names === 'string' ? tableInFile(names) : { path: null, isText: false, rows: rowsOf(names, 'names') };
  // This mistake needs no dump to be seen.
  if (table.rows.every(({ cells }) => cells.length === 2 && cells.every(Boolean))) distinctPairs(table.rows);
  return table;
}

/** The pairs in rows of two cells. Each name has one partner at most. */
export function distinctPairs(rows: readonly NameRow[]): NamePair[] {
  const forward = new Map<string, string>();
  const backward = new Map<string, string>();
  for (const { where, cells } of rows) {
    const [a, b] = cells;
    const [twice, before, now] = forward.has(a) ? [a, forward.get(a), b] : [b, backward.get(b) ?? a, a];
    if (before !== now) {
      throw new TensorDumpError(
        'OPTION',
        `${where}: "${twice}" is paired with both "${before}" and "${now}". Keep one.`,
      );
    }
    forward.set(a, b);
    backward.set(b, a);
  }
  return [...forward];
}

function rowsOf(value: unknown, source: string): NameRow[] {
  if (typeof value !== 'object' || value === null) throw unexpected('OPTION', source, 'pairs of names', value);
  const all: unknown[] = Symbol.iterator in value ? [...(value as Iterable<unknown>)] : Object.entries(value);
  return all.map((cells, i) => {
    const where = `${source}, entry ${i + 1}`;
    if (Array.isArray(cells) && cells.length === 2 && cells.every((name) => name && typeof name === 'string'))
      return { where, cells };
    throw unexpected('OPTION', where, 'two names, the one in A and then the one in B', cells);
  });
}

function tableInFile(path: string): NameTable {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats || stats.isDirectory()) throw new TensorDumpError('NOT_FOUND', `${path}: there is no such file of names.`);
  if (stats.size > MOST_BYTES) throw new TensorDumpError('LIMIT', `${path}: a file of names may have 64 MiB at most.`);
  const text = new TextDecoder().decode(readFileSync(path));
  const isJson = /\.json$/i.test(path) || /^\s*[[{]/.test(text);
  if (text.includes('\0') || text.includes('\ufffd')) {
    throw new TensorDumpError('FORMAT', `${path}: it is not UTF-8 text. Save it as UTF-8.`);
  }
  let rows: NameRow[];
  try {
    rows = isJson ? rowsOf(JSON.parse(text), path) : rowsOfText(text, path);
  } catch (cause) {
    if (hasKind(cause, 'OPTION')) throw cause;
    throw new TensorDumpError('FORMAT', `${path} is not valid ${isJson ? 'JSON' : 'CSV'}: ${messageOf(cause)}`, {
      cause,
    });
  }
  if (rows.length === 0) throw new TensorDumpError('FORMAT', `${path}: it has no pair of names.`);
  return { path, isText: !isJson, rows };
}

function rowsOfText(text: string, path: string): NameRow[] {
  const rows: NameRow[] = [];
  parse(text, {
    delimiter: [',', ';', '\t', '|'],
    record_delimiter: ['\r\n', '\n', '\r'],
    comment: '#',
    comment_no_infix: true,
    trim: true,
    relax_column_count: true,
    relax_quotes: true,
    skip_records_with_empty_values: true,
    on_record: (cells: string[], { lines }) => {
      rows.push({ where: `${path}, line ${lines}`, cells: cells.map((cell) => cell.trim()) });
      return null;
    },
  });
  return rows;
}
