// Where a difference, or a NaN on both sides, comes from.
import { plural } from '../../../format.js';
import { processOf } from '../../describe.js';
import { disagreementSentence } from '../../disagreement.js';
import { taskLabel, whereabouts } from '../../finding.js';
import { describePair } from '../compare/pair.js';
import type { DiffFinding } from '../report.js';
import { SIDES } from '../sides.js';
import { pairLabel, placeOf } from '../wording.js';
import { optimizerCommand } from './commands.js';
import { type DiffFacts, finding, labelOf, type Maybe, processOfPair } from './facts.js';

const QUANTIZED = ['int8', 'uint8', 'int4', 'uint4'] as const;

export function jumpFinding(facts: DiffFacts): Maybe<DiffFinding> {
  const { report, suspicion } = facts;
  if (!suspicion || !report.firstDivergence) return null;
  const { task, op, output, between, byStatistics } = suspicion;
  const operation = taskLabel({ name: task, op }) + placeOf(output, report);
  const earlier =
    between === 1
      ? 'the operation before it, whose output was'
      : `one of the ${between} operations before it, whose outputs were`;
  const text =
    between === 0
      ? `The error jumps in ${operation}, although its inputs agree`
      : `The error begins in ${operation} or in ${earlier} not compared`;
  return finding('jump', 'warning', text, {
    process: processOfPair(output),
    caveats: [
      output.b.task &&
        output.a.task === task &&
        output.b.task !== task &&
        `In ${labelOf(facts, 'b')} that output is from ${output.b.task}.`,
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
  const found = SIDES.flatMap((side) => {
    return catalogs[side].disagreements.map((event) => {
      const { stream, step, rank } = event;
      const where = `${whereabouts({ step, rank, process: stream }, report[side].processes)}, in ${labelOf(facts, side)}`;
      return finding('disagreement', isUnchecked ? 'error' : 'warning', disagreementSentence(event, where), {
        process: processOf(stream),
        side,
        command: optimizerCommand(event, catalogs[side], facts),
        caveats: [isUnchecked && "What the program got was not compared, and the inner values are the replay's."],
      });
    });
  });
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
