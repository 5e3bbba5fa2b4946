import { join } from 'node:path';
import { taskLabel } from '../../analyze/finding.js';
import { formatBytes, formatCount, formatShape, plural } from '../../format.js';
import type { Graph } from '../../onnx/graph.js';
import { graphsIn } from '../../onnx/lineage.js';
import type { Reduction } from '../../replay/reduce/reduce.js';
import { SCRIPT_FILE } from '../../replay/reduce/script.js';
import { isNonFinite, NON_FINITE, providerOf, type Symptom } from '../../replay/reduce/symptom.js';
import { printable, shellWord } from '../../text.js';
import type { Colors } from '../output.js';

const LISTED = 12;

const nodesIn = (graphs: Iterable<Graph>): number =>
  [...graphs].flatMap(graphsIn).reduce((total, { nodes }) => total + nodes.length, 0);

function findingOf(symptom: Symptom): string {
  if (symptom.kind !== 'difference')
    return `the ${isNonFinite(symptom.kind) ? NON_FINITE[symptom.kind].word : symptom.kind} on ${providerOf(symptom.setup)}`;
  const [own, other] = [symptom.setup, symptom.reference].map(providerOf);
  return own === other ? 'that the optimizer changes the result' : `that ${own} disagrees with ${other}`;
}

function listed(lines: readonly string[]): string[] {
  const more = lines.length > LISTED ? [`and ${formatCount(lines.length - LISTED)} more`] : [];
  return [...lines.slice(0, LISTED), ...more].map((line) => `  ${printable(line)}`);
}

export function resultLines({ least, source, said, bytes }: Reduction, out: string, colors: Colors): string[] {
  const { cut, symptom } = least;
  const { nodes, inputs } = cut;
  const count = nodes.length + nodesIn(nodes.flatMap(({ subgraphs }) => [...subgraphs.values()]));
  const { name, version } = symptom.setup.runtime;
  const headline = `${formatCount(count)} of ${plural(nodesIn([source.graph]), 'node')} ${count === 1 ? 'shows' : 'show'} ${findingOf(symptom)}`;
  const script = join(out, SCRIPT_FILE).replace(/^-/, './-');
  return [
    colors.bold(printable(headline)),
    ...listed(
      nodes.map(
        ({ name, op, subgraphs }) => taskLabel({ name, op }) + (subgraphs.size > 0 ? ', with its subgraphs' : ''),
      ),
    ),
    ...listed(
      [...inputs].map(
        ([name, { dtype, shape, stats }]) =>
          `input ${name}: ${dtype} ${formatShape(shape)}${stats.firstInf === null ? '' : ', which holds an Inf'}`,
      ),
    ),
    '',
    printable(`Confirmed on ${name} ${version} by "node ${shellWord(script)}":`),
    `  ${printable(said)}`,
    '',
    colors.yellow(
      printable(`${out} (${formatBytes(bytes)}) holds real inputs and weights. Look at it before you share it.`),
    ),
  ];
}
