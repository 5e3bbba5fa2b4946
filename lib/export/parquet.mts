import { createHash } from 'node:crypto';
import { join } from 'node:path';
import { fileWriter, ParquetWriter, type SchemaElement } from 'hyparquet-writer';
import type { DumpTensor, StreamInfo } from '../read/dump.js';
import { streamPasses } from '../read/filter.js';
import { COLUMNS, type ColumnType, type ColumnValue, rowMaker, runOf } from './columns.js';
import type { Job, Work } from './job.js';
import { escaped, shortened } from './keys.js';
import { folderExists } from './output.js';

/** Rows held in memory, over all streams together. */
const BUFFERED_ROWS = 16_384;
/** With more ranks at once, each would get so few of those rows that its row groups were tiny. */
const RANKS_A_PASS = 16;
/** Engines skip row groups by these columns' ranges. */
const FILTERED_ON = new Set(['rank', 'step', 'nan', 'posInf', 'negInf', 'min', 'max']);
const NAME_BYTES = 160;

type UnnamedElement = Omit<SchemaElement, 'name'>;

const TYPES: Record<
  ColumnType,
  { element: UnnamedElement; children?: SchemaElement[]; convert?(cell: never): unknown }
> = {
  text: { element: { type: 'BYTE_ARRAY', converted_type: 'UTF8' } },
  int: { element: { type: 'INT32' } },
  long: { element: { type: 'INT64' }, convert: BigInt },
  double: { element: { type: 'DOUBLE' } },
  boolean: { element: { type: 'BOOLEAN' } },
  longs: {
    element: { converted_type: 'LIST', num_children: 1 },
    children: [
      { name: 'list', repetition_type: 'REPEATED', num_children: 1 },
      { name: 'element', repetition_type: 'REQUIRED', type: 'INT64' },
    ],
    convert: (cell: number[]) => cell.map(BigInt),
  },
};

/** The first column, `run`, is the folder's name. Arrow refuses a table whose files hold a partition's column too. */
const STORED = COLUMNS.slice(1);

const SCHEMA: SchemaElement[] = [
  { name: 'tensor', num_children: STORED.length },
  ...STORED.flatMap(([name, type]): SchemaElement[] => [
    { name, repetition_type: 'OPTIONAL', ...TYPES[type].element },
    ...(TYPES[type].children ?? []),
  ]),
];

/** The file of one stream. It holds no descriptor between row groups, so a run may have any number of streams. */
class StreamFile {
  rows: ColumnValue[][] = [];
  readonly #parquet: ParquetWriter;

  constructor(path: string) {
    this.#parquet = new ParquetWriter({ writer: fileWriter(path), schema: SCHEMA });
  }

  flush(): void {
    const columnData = STORED.map(([name, type], i) => {
      const { convert } = TYPES[type];
      const data = this.rows.map((row) => (convert && row[i + 1] !== null ? convert(row[i + 1] as never) : row[i + 1]));
      return { name, data, offsetIndex: false, statistics: FILTERED_ON.has(name) };
    });
    this.rows = [];
    void this.#parquet.write({ columnData, rowGroupSize: BUFFERED_ROWS });
    // Despite its name, this only empties the file writer's buffer.
    void this.#parquet.writer.finish();
  }

  finish(): void {
    this.flush();
    void this.#parquet.finish();
  }
}

/** Text as a part of a path, escaped as Hive-style readers expect. */
function segment(text: string): string {
  const whole = escaped(text, /[^\w.-]/gu);
  if (whole.length <= NAME_BYTES) return whole;
  const start = shortened(text.replace(/[^\w.-]/g, '_'), NAME_BYTES);
  return `${start}-${createHash('sha256').update(text).digest('hex').slice(0, 16)}`;
}

/**
 * A folder for each run, and in it a file for each stream. A file's name depends on nothing but its stream, so exports
 * need no lock, and one that is repeated, in whole or in part, lands on the same files.
 */
export function* write({ dump, tensors, filter, out, output }: Job): Work {
  folderExists(out);
  const pathOf = (stream: StreamInfo | null) => {
    const name = stream ? `rank-${stream.rank}-${segment(stream.id)}` : 'tensors';
    return join(out, `run=${segment(runOf(dump))}`, `${name}.parquet`);
  };
  for (const stream of dump.streams) if (streamPasses(stream, filter)) output.supersede(pathOf(stream));

  const ranks = [...new Set(dump.streams.map(({ rank }) => rank))];
  const rowOf = rowMaker(dump);
  do {
    const some = ranks.splice(0, RANKS_A_PASS);
    const open = (stream: StreamInfo | null) => new StreamFile(output.stage(pathOf(stream)));
    yield* writeParts(tensors(some.length > 0 ? new Set(some) : undefined), rowOf, open);
  } while (ranks.length > 0);
}

function* writeParts(
  tensors: Iterable<DumpTensor>,
  rowOf: (tensor: DumpTensor) => ColumnValue[],
  open: (stream: StreamInfo | null) => StreamFile,
): Work {
  const parts = new Map<StreamInfo | null, StreamFile>();
  let buffered = 0;
  for (const tensor of tensors) {
    const part = parts.get(tensor.stream) ?? open(tensor.stream);
    parts.set(tensor.stream, part);
    part.rows.push(rowOf(tensor));
    if (++buffered === BUFFERED_ROWS) {
      const fullest = [...parts.values()].reduce((a, b) => (b.rows.length > a.rows.length ? b : a));
      buffered -= fullest.rows.length;
      fullest.flush();
    }
    yield tensor.byteLength;
  }
  for (const part of parts.values()) part.finish();
}
