import { existsSync } from 'node:fs';
import { type Command, InvalidArgumentError } from 'commander';
import { describeTensor } from '../analyze/describe.js';
import { memberName } from '../analyze/finding.js';
import { histogram } from '../analyze/histogram.js';
import { parseSlice, readSlice, shapeOfSlice } from '../analyze/slice.js';
import { elementsOf, jsonElement, readElements } from '../analyze/values.js';
import { hasKind, messageOf, TensorDumpError } from '../errors.js';
import { formatBytes, formatCount, formatNumber, formatShape, positionOf } from '../format.js';
import { toJson } from '../json.js';
import type { Dump, DumpTensor, OpenOptions, TensorFilter } from '../read/dump.js';
import { withEvidenceApart } from '../read/evidence.js';
import { DTYPES } from '../tensor/dtypes.js';
import { printable } from '../text.js';
import { OPTIONAL_PATH_HELP, openPath } from './open.js';
import { addFilterOptions, dtypeOption } from './options.js';
import { type Colors, colorsFor, isTerminal, printLines, tell } from './output.js';
import { withProgress } from './progress.js';
import { formatArray, LINE_WIDTH } from './show/array.js';
import { histogramLines } from './show/bars.js';
import { findTensor, holdersOf } from './show/find.js';
import { faultsCell, tensorRemarks } from './tensor-cells.js';

interface Options extends TensorFilter, OpenOptions {
  occurrence?: number;
  slice?: string;
  all?: boolean;
  histogram: boolean;
  json?: boolean;
}

const HEAD_ELEMENTS = 8;
const NOT_STORED = 'Only its statistics were kept. To keep its values, record at level full, or mark it with --mark.';

export function define(command: Command): void {
  command
    .usage('[options] [path] <name>')
    .argument('[path]', OPTIONAL_PATH_HELP)
    .argument('[name]', 'the name of a tensor, as "tensordump ls" prints it')
    .option('--slice <indexes>', "a part of it, in NumPy's notation: 0,:,2:5 or ...,-1 or ::2")
    .option('--all', 'print every value, and not only the edges of a large array')
    .option('--no-histogram', 'leave out the histogram, which reads all of the values');
  addFilterOptions(command, ['name'])
    .option('--occurrence <n>', 'which of several with the name: 0 is the first, -1 the last', integer)
    .addOption(dtypeOption())
    .option('--json', 'print JSON')
    .action((first: string | undefined, second: string | undefined, options: Options) => {
      const [path, name] = second === undefined ? [undefined, first] : [first, second];
      if (name === undefined) return command.error("error: missing required argument 'name'");
      try {
        show(path, name, options);
      } catch (error) {
        // One argument is a name, whatever files there are. Only if no tensor has it may it have been meant as a path.
        if (path !== undefined || !hasKind(error, 'NOT_FOUND') || !existsSync(name)) throw error;
        const advice = `if ${printable(name)} is the dump, give a tensor's name after it. Taken as a name`;
        throw new TensorDumpError('ARGUMENT', `missing required argument 'name': ${advice}, ${messageOf(error)}`);
      }
    });
}

function show(path: string | undefined, name: string, options: Options): void {
  using dump = withEvidenceApart(openPath(path, options));
  const { tensor, count, others } = findTensor(dump, name, options, options.occurrence ?? 0);
  if (others.length > 0) {
    const differs = (key: 'rank' | 'pid' | 'thread') => others.some((other) => other[key] !== tensor.stream?.[key]);
    const flags = (['rank', 'pid', 'thread'] as const).filter(differs).map((key) => `--${key}`);
    tell(printable(`${name} is also${holdersOf(others, dump)}; ${flags.join(' or ')} picks another`));
  }
  if (count > 1 + others.length && options.occurrence === undefined) {
    const advice = '--step, --task, --role or --occurrence picks another';
    tell(`showing the first of ${formatCount(count)} with this name; ${advice}`);
  }
  printLines(options.json ? [toJson(asJson(tensor, count, options))] : asText(tensor, dump, options));
}

function integer(text: string): number {
  if (!/^-?\d{1,15}$/.test(text)) throw new InvalidArgumentError('Expected an integer.');
  return Number(text);
}

function asJson(tensor: DumpTensor, occurrences: number, options: Options): object {
  const slice = options.slice === undefined && !options.all ? undefined : parseSlice(options.slice ?? '', tensor.shape);
  const { stored, strides } = tensor;
  return {
    ...describeTensor(tensor),
    strides,
    occurrences,
    head: stored ? readElements(tensor, 0, HEAD_ELEMENTS).map(jsonElement) : null,
    slice: slice && {
      shape: shapeOfSlice(slice),
      values: stored ? elementsOf(DTYPES[tensor.dtype], readSlice(tensor, slice)).map(jsonElement) : null,
    },
  };
}

function asText(tensor: DumpTensor, dump: Dump, options: Options): string[] {
  const colors = colorsFor('stdout');
  const slice = parseSlice(options.slice ?? '', tensor.shape);
  const lines = [...heading(tensor, dump, colors), ''];
  if (!tensor.stored) return [...lines, NOT_STORED];
  if (options.slice !== undefined) {
    const indexes = printable(options.slice.trim().replace(/^\[|\]$/g, ''));
    lines.push(colors.dim(`[${indexes}] has shape ${formatShape(shapeOfSlice(slice))}`));
  }
  const width = (isTerminal('stdout') && process.stdout.columns) || LINE_WIDTH;
  const values = formatArray(tensor, slice, { all: options.all ?? false, width });
  lines.push(values.replace(/nan|-?inf/g, (word) => (word === 'nan' ? colors.red(word) : colors.yellow(word))));
  if (options.histogram && tensor.size > 1) {
    const bins = Math.min(16, 2 * Math.ceil(Math.sqrt(tensor.size)));
    const counted = withProgress('Reading', (onProgress) => histogram(tensor, { bins, onProgress }));
    const measure = DTYPES[tensor.dtype].kind === 'complex' ? 'magnitudes' : 'values';
    const title = colors.dim(`histogram of all ${formatCount(tensor.size)} ${measure}`);
    lines.push('', title, ...histogramLines(counted, tensor.stats, colors));
  }
  return lines;
}

function heading(tensor: DumpTensor, { streams }: Dump, colors: Colors): string[] {
  const { name, dtype, shape, strides, step, task, role, model, label, rank, stats } = tensor;
  const context = [
    step !== null && `step ${step}`,
    task !== null && `${role} of ${task}`,
    model !== null && `model ${model}`,
    label !== null && `label ${label}`,
    memberName({ rank, process: tensor.stream }, streams),
    tensor.replayed && 'from a replay',
    strides && `strides ${formatShape(strides)}`,
    ...tensorRemarks(tensor),
  ].filter(Boolean);
  const figures = (['min', 'max', 'mean', 'std'] as const).map(
    (key) => `${colors.dim(key)} ${formatNumber(stats[key], 6)}`,
  );
  const [faults, paint] = faultsCell(stats, colors);
  const firsts = Object.entries({ NaN: stats.firstNaN, Inf: stats.firstInf }).flatMap(([fault, index]) =>
    index === null || shape.length === 0 ? [] : `first ${fault} at ${formatShape(positionOf(index, shape))}`,
  );
  return [
    `${colors.bold(printable(name))}  ${dtype} ${formatShape(shape)}  ${colors.dim(formatBytes(tensor.byteLength))}`,
    printable(context.join(', ')),
    [...figures, `${colors.dim('zeros')} ${formatCount(stats.zeros)}`].join('  '),
    faults && paint([faults, ...firsts].join('; ')),
  ].filter(Boolean);
}
