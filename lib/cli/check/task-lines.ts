import type { Origin, Suspect, TaskInput, TaskReport } from '../../analyze/check/report.js';
import type { TensorRow } from '../../analyze/describe.js';
import { formatNumber, formatShape, plural } from '../../format.js';
import { toJson } from '../../json.js';
import { printable } from '../../text.js';
import type { Colors } from '../output.js';
import { type Cell, table } from '../table.js';
import { faultsCell } from '../tensor-cells.js';

const LISTED_TENSORS = 12;
const SCALAR_CHARACTERS = 200;
const COLUMNS = Array.from({ length: 5 }, () => ({ title: '' }));

export const indented = (lines: Iterable<string>): string[] => Array.from(lines, (line) => line && `  ${line}`);

function tensorCells(
  label: string,
  tensor: TensorRow,
  colors: Colors,
  { value = null, values }: Partial<TaskInput> = {},
): Cell[] {
  const { min, max } = tensor.stats;
  const range = min === null ? '' : min === max ? formatNumber(min) : `${formatNumber(min)} to ${formatNumber(max)}`;
  const [faults, paint] = faultsCell(tensor.stats, colors);
  const remarks = [
    faults && paint(faults),
    value !== null && `${colors.bold(formatNumber(Number(value)))} at that place`,
  ];
  return [
    [label, colors.dim],
    printable(tensor.name),
    `${tensor.dtype} ${formatShape(tensor.shape)}`,
    values ? `[${values.join(', ')}]` : range,
    // The last cell needs no padding, so its colours can be inside it.
    remarks.filter(Boolean).join('; '),
  ];
}

function unrecordedCells({ value, constant }: TaskInput, colors: Colors): Cell[] {
  if (value !== null) return ['constant', [formatNumber(Number(value)), colors.bold]];
  if (!constant) return [['not recorded', colors.dim]];
  return [printable(`${constant.dtype} ${formatShape(constant.shape)}`), ['constant', colors.dim]];
}

function capped(rows: Cell[][], noun: string, colors: Colors): Cell[][] {
  if (rows.length <= LISTED_TENSORS) return rows;
  return [
    ...rows.slice(0, LISTED_TENSORS),
    ['', [`and ${plural(rows.length - LISTED_TENSORS, `more ${noun}`)}`, colors.dim]],
  ];
}

/** A task's inputs and outputs with their ranges, and its other arguments. */
export function taskLines({ inputs = [], outputs = [], scalars = {} }: Partial<TaskReport>, colors: Colors): string[] {
  const inputRows = inputs.map((input): Cell[] => {
    if (input.tensor) return tensorCells('input', input.tensor, colors, input);
    return [['input', colors.dim], printable(input.name), ...unrecordedCells(input, colors)];
  });
  const outputRows = outputs.map((tensor) => tensorCells(tensor.partial ? 'partial' : 'output', tensor, colors));
  const rows = [...capped(inputRows, 'input', colors), ...capped(outputRows, 'output', colors)];
  const rest = Object.entries(scalars)
    .filter(([key]) => !inputs.some(({ name, tensor, value }) => name === key && !tensor && value !== null))
    .map(([key, value]) => `${key}=${toJson(value)}`)
    .join(' ');
  const shown = rest.length > SCALAR_CHARACTERS ? `${rest.slice(0, SCALAR_CHARACTERS)}…` : rest;
  return [...table(COLUMNS, rows, colors), ...(shown ? [colors.dim(`with ${printable(shown)}`)] : [])];
}

export function originLines({ kind, task, tensor }: Origin, colors: Colors): string[] {
  if (task) return taskLines(kind === 'fed' ? { inputs: task.inputs } : task, colors);
  return [...table(COLUMNS, [tensorCells(tensor.role, tensor, colors)], colors)];
}

export function suspectLines({ tensor, origin }: Suspect, colors: Colors): string[] {
  const begins = !origin || origin.name === tensor.name ? [] : [tensorCells('begins', origin, colors)];
  return [...table(COLUMNS, [tensorCells('shows', tensor, colors), ...begins], colors)];
}
