// What the two runs were given: where one's inputs lie in the other's, and where they part.

import { formatNumber, formatShape, plural } from '../../../format.js';
import type { Maybe } from '../../finding.js';
import type { AlignmentCause, AlignmentReport, DiffFinding } from '../report.js';
import { otherSide } from '../sides.js';
import { nameOf, placeOf } from '../wording.js';
import { type DiffFacts, finding, listed, processOfPair } from './facts.js';

const SHOWN_STEPS = 3;

export function partingFinding(facts: DiffFacts): Maybe<DiffFinding> {
  const { parting, firstDivergence } = facts.report;
  if (!parting) return null;
  const { input, leftOut } = parting;
  const [a, b] = input.sameShape
    ? [input.worst?.a, input.worst?.b]
    : [input.a, input.b].map((it) => formatShape(it.shape));
  const both = `${a} in ${facts.labels.a}, ${b} in ${facts.labels.b}`;
  const how = a === undefined ? 'differs' : `has ${input.sameShape ? '' : 'the shape '}${both}`;
  return finding('parting', 'warning', `The inputs part${placeOf(input, facts.report)}: ${nameOf(input)} ${how}`, {
    process: processOfPair(input),
    caveats: [
      `Nothing after that is blamed: ${plural(leftOut, 'pair follows', 'pairs follow')} from other inputs, and ${leftOut === 1 ? 'was' : 'were'} left out.`,
      input.order === firstDivergence?.order &&
        input.sameShape &&
        'All before it agrees, so look at how the program chose this input.',
    ],
  });
}

function causeSentence({ kind, name, a, b }: AlignmentCause, facts: DiffFacts): string {
  const { firstDivergence: first, alignment } = facts.report;
  const node = first?.task ?? name;
  const larger = facts.labels[otherSide(alignment?.smaller ?? 'a')];
  const spell = (values: number[]) => values.map((value) => formatNumber(value)).join(', ');
  const values = `${spell(a)} in ${facts.labels.a} and ${spell(b)} in ${facts.labels.b}`;
  return {
    position: `The same tokens have other positions: ${name} ${a.length > 1 ? 'begins' : 'is'} ${values}`,
    scale: `The scale of ${node} depends on the batch, as dynamic quantization takes it from all rows and tokens: it is ${values}`,
    shape: `${node} depends on the shape of the inputs: it reads ${name}, which ${a.length > 1 ? 'begins' : 'is'} ${values}`,
    cache: `${node} reads the input ${name}, which has no part in ${larger} and may be what is wrong`,
    padding: `The cause cannot be told: ${name} shows that ${facts.labels[alignment?.smaller ?? 'a']} is padded too, and values at the padding may differ harmlessly. Record it with no padding`,
    mask: `${node} gives weight to tokens that only ${larger} has. If they are padding, the attention mask does not hide them`,
    rows: `${node} depends on the batch: it reduces over the rows, and ${larger} has more of them`,
    tokens: `${node} reduces over an axis on which ${larger} has more, such as padding`,
  }[kind];
}

/** `input_ids at step 1 is [2, 7:12] of B's [3, 12] at step 0` */
function placeSentence({ step, within }: AlignmentReport['steps'][number], larger: string): string {
  if (!within) return '';
  const indexes = within.ranges.map(([from, to], axis) =>
    to - from === within.shape[axis] ? ':' : to - from === 1 ? from : `${from}:${to}`,
  );
  const at = (number: number | null) => (number === null ? '' : ` at step ${number}`);
  const there = within.step === step ? '' : at(within.step);
  return `${within.input}${at(step)} is [${indexes.join(', ')}] of ${larger}'s ${formatShape(within.shape)}${there}`;
}

export function alignmentFindings(facts: DiffFacts): Maybe<DiffFinding>[] {
  const { alignment: report } = facts.report;
  if (!report) {
    const text = "One run's inputs lie within the other's. --align compares the part of each value that they share";
    return [facts.wouldAlign && finding('alignment', 'warning', text)];
  }
  const { smaller, steps, found, notFound, ofShapes, cause } = report;
  const [own, larger] = [facts.labels[smaller], facts.labels[otherSide(smaller)]];
  const places = steps.map((step) => placeSentence(step, larger)).filter(Boolean);
  const lost = steps.filter(({ within }) => !within).map(({ step }) => String(step ?? 0));
  const outputs = [...(facts.alignment?.untoldOutputs ?? [])];
  return [
    cause && finding('alignment', 'warning', causeSentence(cause, facts)),
    found > 0 &&
      finding('alignment', 'fine', `${own} was aligned with ${larger}: ${places[0]}`, {
        caveats: [
          ...places.slice(1, SHOWN_STEPS).map((place) => `${place}.`),
          found > SHOWN_STEPS && `${plural(found - SHOWN_STEPS, 'more step was', 'more steps were')} aligned.`,
          ofShapes > 0 &&
            `${plural(ofShapes, 'value follows', 'values follow')} from the shapes alone, and may differ as they do.`,
        ],
      }),
    notFound > 0 &&
      finding(
        'alignment',
        'error',
        `The inputs of ${own} at ${notFound === 1 ? 'step' : 'steps'} ${listed(lost)} have no one place in those of ${larger}`,
        { side: smaller, caveats: ['They are not there, are there several times, or were recorded without values.'] },
      ),
    outputs.length > 0 &&
      finding('alignment', 'error', `No part of ${larger} could be matched with ${listed(outputs)}`, { side: smaller }),
  ];
}

/** For the list of what was not looked at. */
export function inputLimits(facts: DiffFacts): Maybe<string>[] {
  const { alignment, parting } = facts.report;
  const { leftOut = 0, notFound = 0, otherSteps = 0, smaller = 'a' } = alignment ?? {};
  return [
    leftOut > 0 && `${plural(leftOut, 'value')} could not be aligned`,
    notFound > 0 && `${plural(notFound, 'step')} could not be aligned`,
    otherSteps > 0 && `${facts.labels[otherSide(smaller)]} has ${plural(otherSteps, 'other step')}`,
    parting && `the inputs part${placeOf(parting.input, facts.report)}`,
  ];
}
