// Where a difference, or a NaN on both sides, comes from.
import { plural } from '../../../format.js';
import { processOf } from '../../describe.js';
import { disagreementSentence } from '../../disagreement.js';
import { type Maybe, taskLabel, whereabouts } from '../../finding.js';
import { describePair } from '../compare/pair.js';
import type { Suspicion } from '../explain/blame.js';
import { isWithin } from '../modules.js';
import { isCopy } from '../ops.js';
import type { Disagreed } from '../pair/catalog.js';
import type { DiffFinding } from '../report.js';
import { SIDES } from '../sides.js';
import { nodeLabel, pairLabel, placeOf } from '../wording.js';
import { optimizerCommand } from './commands.js';
import { type DiffFacts, finding, listed, processOfPair } from './facts.js';

const QUANTIZED = ['int8', 'uint8', 'int4', 'uint4'] as const;

const SHOWN_NODES = 12;

function jumpSentence({ task, op, module, nodes, isOfOneNode }: Suspicion, place: string): string {
  const operation = nodeLabel({ task, op, module }) + place;
  if (isOfOneNode) return `The error jumps in ${operation}, although its inputs agree`;
  if (nodes.length === 1) return `The error shows first in ${operation}`;
  if (module !== null) return `The error begins in the module ${module}${place}`;
  const earlier =
    nodes.length === 2
      ? 'the operation before it, whose output was'
      : `one of the ${nodes.length - 1} operations before it, whose outputs were`;
  return `The error begins in ${operation} or in ${earlier} not compared`;
}

/** Lists the nodes that could be at fault, with those that compute before those that only move values. */
function nodeSentences({ module, nodes }: Suspicion): Maybe<string>[] {
  const inside = nodes.filter((node) => module === null || isWithin(node.module, module));
  const labels = inside
    .toSorted((x, y) => Number(isCopy(x.op)) - Number(isCopy(y.op)))
    .map(({ task, op }) => taskLabel({ name: task, op }));
  const outside = nodes.length - inside.length;
  return [
    nodes.length > 1 && `${plural(inside.length, 'node')} could be at fault: ${listed(labels, SHOWN_NODES)}.`,
    outside > 0 && `So could ${plural(outside, 'node')} outside the module, on which these depend. --json lists all.`,
  ];
}

export function jumpFinding(facts: DiffFacts): Maybe<DiffFinding> {
  const { report, suspicion } = facts;
  if (!suspicion || !report.firstDivergence) return null;
  const { task, output, byStatistics, uncomparedInputs } = suspicion;
  return finding('jump', 'warning', jumpSentence(suspicion, placeOf(output, report)), {
    process: processOfPair(output),
    caveats: [
      ...nodeSentences(suspicion),
      uncomparedInputs.length > 0 &&
        `It may also come from an input that was not compared: ${listed(uncomparedInputs)}.`,
      output.b.task &&
        output.a.task === task &&
        output.b.task !== task &&
        `In ${facts.labels.b} that output is from ${output.b.task}.`,
      output.order > report.firstDivergence.order && 'It does not explain the first divergence, which is earlier.',
      output.equal && 'It is within the tolerance there, and passes it later.',
      byStatistics && 'Its inputs were compared by statistics only, which can miss an earlier fault.',
    ],
  });
}

export function disagreementFindings(facts: DiffFacts): Maybe<DiffFinding>[] {
  const { report, catalogs, isBesideReplay } = facts;
  // Then the pairs that agree are of a replay which is known not to be what the program did.
  const isUnchecked = !facts.isSnapshot && report.replayed > 0 && facts.tally.ownOutputs === 0;
  // The finding on random numbers says more.
  const isNews = ({ cause }: Disagreed) => cause !== 'random' || !report.random;
  const found = SIDES.flatMap((side) =>
    catalogs[side].disagreements.filter(isNews).map((event) => {
      const { stream, step, rank } = event;
      const where = `${whereabouts({ step, rank, process: stream }, report[side].processes)}, in ${facts.labels[side]}`;
      return finding('disagreement', isUnchecked ? 'error' : 'warning', disagreementSentence(event, where), {
        process: processOf(stream),
        side,
        command: optimizerCommand(event, catalogs[side], facts),
        caveats: [isUnchecked && "What the program got was not compared, and the inner values are the replay's."],
      });
    }),
  );
  const first = report.firstDivergence;
  const text = `No node is blamed for ${first?.name}: the difference may lie between a program and its replay, by optimization or rounding`;
  const isUnexplained = first && isBesideReplay && found.length === 0 && !facts.suspicion;
  const isQuantized = SIDES.some((side) => QUANTIZED.some((dtype) => catalogs[side].replayedDtypes.has(dtype)));
  const caveats = [isQuantized && 'The model is quantized, so one rounding can become a whole step of quantization.'];
  return [
    ...found,
    isUnexplained && finding('disagreement', 'warning', text, { process: processOfPair(first), caveats }),
  ];
}

export function nanFinding({ report, tally }: DiffFacts): Maybe<DiffFinding> {
  if (!tally.firstAllNaN) return null;
  const first = describePair(tally.firstAllNaN);
  const text = `${plural(report.nanPairs, 'pair is', 'pairs are')} all NaN on both sides, first ${pairLabel(first, report)}`;
  return finding('nan', 'warning', text, {
    process: processOfPair(first),
    caveats: ['"tensordump check" says where the NaN comes from.'],
  });
}
