import type { Command } from 'commander';
import { describeTensor, storedBytes, type TensorRow } from '../analyze/describe.js';
import { formatBytes, formatNumber, formatShape, plural } from '../format.js';
import { toJson } from '../json.js';
import type { Dump, DumpTensor, OpenOptions, TensorFilter } from '../read/dump.js';
import { withEvidenceApart } from '../read/evidence.js';
import { printable } from '../text.js';
import { OPTIONAL_PATH_HELP, openPath } from './open.js';
import { addFilterOptions, describeFilter, dtypeOption } from './options.js';
import { type Colors, colorsFor, isTerminal, printLines, tell } from './output.js';
import { type Cell, type Column, table } from './table.js';
import { faultsCell, tensorRemarks } from './tensor-cells.js';

interface Options extends TensorFilter, OpenOptions {
  json?: boolean;
}

interface TensorColumn extends Column {
  cell(tensor: TensorRow, colors: Colors): Cell;
  /** Left out for a dump in which it would say nothing. `first` are the first tensors to be listed. */
  shown?(dump: Dump, first: readonly DumpTensor[]): boolean;
}

/** A file's list of tensors is in memory, so a look through it costs no reading. */
function someInFile(dump: Dump, test: (tensor: DumpTensor) => boolean): boolean {
  if (dump.kind === 'run') return false;
  for (const tensor of dump.tensors()) if (test(tensor)) return true;
  return false;
}

/** A file has steps, tasks and roles only if `export` made it from a run. */
const isFromRun = (dump: Dump): boolean => dump.kind === 'run' || someInFile(dump, ({ step }) => step !== null);
const hasRanks = (dump: Dump): boolean =>
  dump.streams.some(({ rank }) => rank !== dump.streams[0].rank) || someInFile(dump, ({ rank }) => rank > 0);

const hasProcesses = ({ streams }: Dump): boolean =>
  streams.some(
    ({ rank, pid, thread }, i) =>
      streams[i - 1]?.rank === rank && (streams[i - 1].pid !== pid || streams[i - 1].thread !== thread),
  );
const hasThreads = (dump: Dump): boolean => hasProcesses(dump) && dump.streams.some(({ thread }) => thread > 0);

/** The columns are chosen by so many tensors, as a look through all would delay the table. */
const LOOKED_AHEAD = 20_000;

const COLUMNS: readonly TensorColumn[] = [
  { title: 'rank', align: 'right', shown: hasRanks, cell: ({ rank }) => `${rank}` },
  { title: 'pid', align: 'right', shown: hasProcesses, cell: ({ process }) => `${process?.pid}` },
  { title: 'thread', align: 'right', shown: hasThreads, cell: ({ process }) => `${process?.thread}` },
  { title: 'step', align: 'right', shown: isFromRun, cell: ({ step }) => `${step ?? '-'}` },
  {
    title: 'label',
    shown: (_, first) => first.some(({ label }) => label !== null),
    cell: ({ label }) => printable(label ?? '-'),
  },
  { title: 'task', shown: isFromRun, cell: ({ task }) => printable(task ?? '-') },
  { title: 'role', shown: isFromRun, cell: ({ role }, colors) => [role, colors.dim] },
  { title: 'name', cell: ({ name }, colors) => [printable(name), colors.bold] },
  { title: 'dtype', cell: ({ dtype }) => dtype },
  { title: 'shape', cell: ({ shape }) => formatShape(shape) },
  ...(['min', 'max', 'mean', 'std'] as const).map(
    (title): TensorColumn => ({ title, align: 'right', cell: ({ stats }) => formatNumber(stats[title]) }),
  ),
  {
    title: '',
    cell(tensor, colors) {
      const [faults, paint] = faultsCell(tensor.stats, colors);
      return faults
        ? [[faults, ...tensorRemarks(tensor)].join(', '), paint]
        : [tensorRemarks(tensor).join(', '), colors.dim];
    },
  },
];

export function define(command: Command): void {
  addFilterOptions(command.argument('[path]', OPTIONAL_PATH_HELP))
    .addOption(dtypeOption())
    .option('--json', 'print a line of JSON for each tensor')
    .action(list);
}

function list(path: string | undefined, options: Options): void {
  using dump = withEvidenceApart(openPath(path, options));
  const colors = colorsFor('stdout');
  const rest = dump.tensors(options);
  const first: DumpTensor[] = [];
  for (let next = rest.next(); !next.done; next = rest.next()) if (first.push(next.value) === LOOKED_AHEAD) break;
  const columns = COLUMNS.filter((column) => column.shown?.(dump, first) ?? true);
  const listed = { count: 0, bytes: 0 };
  function* each<Row>(row: (tensor: TensorRow) => Row): Generator<Row> {
    for (const tensors of [first, rest]) {
      for (const tensor of tensors) {
        listed.count++;
        listed.bytes += storedBytes(tensor);
        yield row(describeTensor(tensor));
      }
    }
  }
  const cells = (tensor: TensorRow): Cell[] => columns.map((column) => column.cell(tensor, colors));
  printLines(options.json ? each(toJson) : table(columns, each(cells), colors));

  if (listed.count === 0) {
    const filter = describeFilter(options);
    tell(filter ? `no tensor matches ${printable(filter)}` : 'there are no tensors; "tensordump check" may tell why');
  } else if (!options.json && isTerminal('stdout')) {
    printLines([colors.dim(`${plural(listed.count, 'tensor')}, ${formatBytes(listed.bytes)} of values`)]);
  }
}
