// The task of a tensor, that task's tensors, and the tasks that read the tensor.
import { sourceOf, sourceOfTask } from '../analyze/check/source.js';
import type { Operand, Operation } from '../analyze/dataflow.js';
import { nearbyPath, operationLabel } from '../analyze/finding.js';
import { stepCommand } from '../analyze/reduce-command.js';
import { formatShape } from '../format.js';
import { toJson } from '../json.js';
import { ONNX_RUN } from '../native/nan-use.js';
import type { DumpTensor, SourceLine, TaskBegin } from '../read/dump.js';
import type { AllTensors } from './all-tensors.js';
import { type IndexedDump, MOST_LINKS } from './indexed-dump.js';
import type { Link, Links } from './protocol.js';

const SCALAR_CHARACTERS = 2000;

const linesOf = (...lines: (SourceLine | null | undefined)[]): string[] =>
  lines.flatMap((source) => (source ? `${nearbyPath(source.file)}:${source.line}` : []));

function replayCommand({ replayed, details, stream, step, model }: TaskBegin, { dump }: IndexedDump) {
  if ((!replayed && details.op !== ONNX_RUN) || stream.level === 'stats') return undefined;
  const isJob = dump.streams.some(({ rank }) => rank !== stream.rank);
  return stepCommand('replay', dump.path, { step, of: model, rank: isJob && stream.rank });
}

function endingOf({ begin, end }: Operation, { scan }: IndexedDump): string | null {
  if (end) return end.error === null ? null : `failed: ${end.error}`;
  if (!scan.of(begin.stream).open.has(begin.id)) return null;
  return begin.stream.status === 'running' ? 'has not ended' : 'never ended';
}

function constantText({ name, constant }: Operand, scalars: Readonly<Record<string, unknown>>): string | undefined {
  if (Object.hasOwn(scalars, name)) return `constant ${toJson(scalars[name]).replaceAll('"', '')}`;
  return constant ? `weight, ${constant.dtype} ${formatShape(constant.shape)}` : undefined;
}

export class Linker {
  constructor(
    private readonly all: AllTensors,
    private readonly side: IndexedDump,
  ) {}

  ofTensor(tensor: DumpTensor): Links {
    const { side } = this;
    const consumers = side.readersOf(tensor).map((reader) => {
      const { tensor: next, inferred } = side.linkTo(reader, tensor);
      return { ...this.#link(operationLabel(reader), next), inferred };
    });
    const operation = side.graph.operationOf(tensor);
    if (operation) return { ...this.ofTask(operation), consumers };
    return { task: null, lines: linesOf(sourceOf(tensor, side)), inputs: [], outputs: [], consumers };
  }

  ofTask(operation: Operation): Links {
    const { begin, beginsAt, operands, outputs } = operation;
    const { scalars = {}, module = null, python } = begin.details;
    const settings = Object.entries(scalars).filter(([key]) => !operands.some(({ name }) => name === key));
    return {
      task: {
        label: operationLabel(operation),
        scalars: settings
          .map(([key, value]) => `${key}=${toJson(value)}`)
          .join('  ')
          .slice(0, SCALAR_CHARACTERS),
        ending: endingOf(operation, this.side),
        module,
      },
      lines: linesOf(python, sourceOfTask(begin, beginsAt, this.side)),
      command: replayCommand(begin, this.side),
      inputs: operands.slice(0, MOST_LINKS).map((operand) => this.#input(operand, begin)),
      outputs: outputs.slice(0, MOST_LINKS).map((output) => this.#link(output.name, output)),
      consumers: [],
    };
  }

  #input(operand: Operand, { id, details: { op, scalars = {} } }: TaskBegin): Link {
    const { name, tensor } = operand;
    if (!tensor) return { label: name, row: null, constant: constantText(operand, scalars) };
    if (tensor.taskId !== id) return this.#link(name, tensor);
    const source = this.side.graph.sourceOf(tensor);
    // Adapters name an input after its operation, as in `dense/MatMul:a`, and only the end is news here.
    const key = op && name.split(`${op}:`)[1];
    const sourceRow = this.#link(name, source?.tensor).row ?? undefined;
    return { ...this.#link(key || name, tensor), source: sourceRow, inferred: source?.inferred };
  }

  #link(label: string, tensor?: DumpTensor | null): Link {
    const at = tensor ? this.side.tensors.indexOf(tensor) : -1;
    return { label, row: tensor && at >= 0 ? this.all.rowAt(at, tensor) : null };
  }
}
