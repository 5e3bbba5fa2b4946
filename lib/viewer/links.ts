import type { Dataflow, Operand } from '../analyze/dataflow.js';
import { operationLabel } from '../analyze/finding.js';
import { toJson } from '../json.js';
import type { DumpTensor } from '../read/dump.js';
import type { Detail, Link, Row } from './protocol.js';

const MOST_LINKS = 64;
const SCALAR_CHARACTERS = 2000;

type Links = Pick<Detail, 'task' | 'inputs' | 'outputs' | 'consumers'>;

/** The task of a tensor, that task's tensors, and the tasks that read the tensor. */
export function linksOf(tensor: DumpTensor, graph: Dataflow, rowOf: (tensor: DumpTensor) => Row | null): Links {
  const link = (label: string, found?: DumpTensor | null): Link => ({ label, row: found ? rowOf(found) : null });
  const consumers: Link[] = [];
  for (const reader of graph.readersOf(tensor)) {
    const input = reader.operands.find((operand) => operand.tensor?.taskId === reader.begin.id);
    if (consumers.push(link(operationLabel(reader), reader.outputs[0] ?? input?.tensor)) === MOST_LINKS) break;
  }
  const operation = graph.operationOf(tensor);
  if (!operation) return { task: null, inputs: [], outputs: [], consumers };

  const { begin, end, operands, outputs } = operation;
  const { op, scalars = {} } = begin.details;
  const inputLink = ({ name, tensor: given }: Operand): Link => {
    if (given?.taskId !== begin.id) return link(name, given);
    const source = graph.sourceOf(given);
    // Adapters name an input after its operation, as in `dense/MatMul:a`, and only the end is news here.
    const key = op && name.split(`${op}:`)[1];
    return {
      ...link(key || name, given),
      source: (source && rowOf(source.tensor)) ?? undefined,
      inferred: source?.inferred,
    };
  };
  const settings = Object.entries(scalars).map(([key, value]) => `${key}=${toJson(value)}`);
  return {
    task: {
      label: operationLabel(operation),
      scalars: settings.join('  ').slice(0, SCALAR_CHARACTERS),
      ending: end && end.error !== null ? `failed: ${end.error}` : null,
    },
    inputs: operands.slice(0, MOST_LINKS).map(inputLink),
    outputs: outputs.slice(0, MOST_LINKS).map((output) => link(output.name, output)),
    consumers,
  };
}
