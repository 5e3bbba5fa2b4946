import { readFileSync, statSync } from 'node:fs';
import { messageOf, TensorDumpError, unexpected } from '../../errors.js';

/** A name in A, and B's name for it. */
export type NamePair = readonly [a: string, b: string];

interface Entry {
  readonly where: string;
  readonly fields: unknown;
}

const MOST_BYTES = 64 * 2 ** 20;

/** The pairs of the `names` option. Each name has one partner at most. */
export function namePairs(names: string | Readonly<Record<string, string>>): NamePair[] {
  const entries = typeof names === 'string' ? entriesInFile(names) : entriesOf(names, 'names');
  const forward = new Map<string, string>();
  const backward = new Map<string, string>();
  for (const { where, fields } of entries) {
    if (!(Array.isArray(fields) && fields.length === 2 && fields.every((name) => name && typeof name === 'string'))) {
      throw unexpected('OPTION', where, 'two names, the one in A and then the one in B', fields);
    }
    const [a, b]: string[] = fields;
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

function entriesOf(value: unknown, where: string): Entry[] {
  if (typeof value !== 'object' || value === null) throw unexpected('OPTION', where, 'pairs of names', value);
  const all: unknown[] = Symbol.iterator in value ? [...(value as Iterable<unknown>)] : Object.entries(value);
  return all.map((fields, i) => ({ where: `${where}, entry ${i + 1}`, fields }));
}

function entriesInFile(path: string): Entry[] {
  const stats = statSync(path, { throwIfNoEntry: false });
  if (!stats || stats.isDirectory()) throw new TensorDumpError('NOT_FOUND', `${path}: there is no such file of names.`);
  if (stats.size > MOST_BYTES) throw new TensorDumpError('LIMIT', `${path}: a file of names may have 64 MiB at most.`);
  const bytes = readFileSync(path);
  const text = new TextDecoder().decode(bytes);
  const isJson = /\.json$/i.test(path) || /^\s*[[{]/.test(text);
  if (text.includes('\0') || text.includes('\ufffd')) {
    throw new TensorDumpError('FORMAT', `${path}: it is not UTF-8 text. Save it as UTF-8.`);
  }
  let entries: Entry[];
  try {
    entries = isJson ? entriesOf(JSON.parse(text), path) : rowsOf(text, path);
  } catch (cause) {
    throw new TensorDumpError('FORMAT', `${path} is not valid ${isJson ? 'JSON' : 'CSV'}: ${messageOf(cause)}`, {
      cause,
    });
  }
  if (entries.length === 0) throw new TensorDumpError('FORMAT', `${path}: it has no pair of names.`);
  return entries;
}

function rowsOf(text: string, path: string): Entry[] {
  const { parse }: typeof import('csv-parse/sync') = require('csv-parse/sync');
  const entries: Entry[] = [];
  parse(text, {
    delimiter: [',', ';', '\t', '|'],
    record_delimiter: ['\r\n', '\n', '\r'],
    comment: '#',
    comment_no_infix: true,
    trim: true,
    relax_column_count: true,
    skip_records_with_empty_values: true,
    on_record: (cells: string[], { lines }) => {
      const filled = cells.map((cell) => cell.trim()).filter(Boolean);
      entries.push({ where: `${path}, line ${lines}`, fields: cells.length === 1 ? filled[0].split(/\s+/) : filled });
      return null;
    },
  });
  return entries;
}
