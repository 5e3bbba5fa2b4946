// The operations that add error, and what that does to the logits.

import { formatCount, formatNumber, formatPercent, plural } from '../../../format.js';
import type { Maybe } from '../../finding.js';
import type { Channels, DiffFinding, Quantizer } from '../report.js';
import { figure, nodeLabel } from '../wording.js';
import { type DiffFacts, finding, listed } from './facts.js';

const SHOWN_MODULES = 5;
const LEAST_SHOWN = 0.001;
/** Estimates are too rough to tell the first from the second unless it adds this many times as much. */
const LEAST_LEAD = 1.25;

function channelsSentence({ axis, count, worst }: Channels): string {
  const share = formatPercent(worst.reduce((sum, channel) => sum + channel.share, 0));
  const indexes = worst.map(({ index }) => index).join(', ');
  const subject = worst.length === 1 ? `Channel ${indexes} holds` : `Channels ${indexes} hold`;
  return `${subject} ${share} of its output's error, of ${formatCount(count)} channels on axis ${axis}.`;
}

function quantizerSentence({ input, range, scale, values, clipped, erased }: Quantizer): string {
  const grid = `from ${formatNumber(range[0], 3)} to ${formatNumber(range[1], 3)} in steps of ${formatNumber(scale, 3)}`;
  const losses = `clips ${formatCount(clipped)} of its ${plural(values, 'value')}, and rounds ${formatCount(erased)} to zero`;
  return `${input} is quantized ${grid}, which ${losses}.`;
}

/** The answer where error is everywhere. `limit` says what was not looked at. */
export function sourcesFinding({ ranking }: DiffFacts, limit: string): DiffFinding {
  const [worst, next] = ranking.sources;
  const { share, certain, inputError, outputError, alternatives, channels, quantizer } = worst;
  const isClose = next !== undefined && share < LEAST_LEAD ** 2 * next.share;
  const surest = ranking.sources.find((source) => source.certain);
  const [operation, part] = [
    `${nodeLabel(worst)} at step ${worst.step}`,
    `${formatPercent(share)} of all that is added`,
  ];
  const text =
    certain && !isClose
      ? `Most error is added by ${operation}: ${part}`
      : `Cannot tell which operation adds the most error. The highest estimate is for ${operation}: ${part}`;
  return finding('sources', 'error', text + limit, {
    caveats: [
      alternatives.length > 0 &&
        `It may also be from a layer before it whose output has no partner: ${listed(alternatives)}.`,
      `The relative error is ${figure(inputError)} before it and ${figure(outputError)} after it${certain ? '' : ', so it may only pass that on'}.`,
      isClose && `${nodeLabel(next)} adds about as much.`,
      !certain && surest && `Of those that surely add error of their own, the worst is ${nodeLabel(surest)}.`,
      channels && channelsSentence(channels),
      quantizer && quantizerSentence(quantizer),
    ],
  });
}

export function modulesFinding({ ranking: { modules, sources } }: DiffFacts): Maybe<DiffFinding> {
  const shown = modules
    .filter(({ share }) => share >= LEAST_SHOWN)
    .slice(0, SHOWN_MODULES)
    .map(({ module, share }) => `${module} ${formatPercent(share)}`);
  const caveats = [
    !sources[0].certain && 'These are estimates. A later layer may be charged with error that it passes on.',
  ];
  return modules.length > 1 && finding('modules', 'warning', `Added error by module: ${shown.join(', ')}`, { caveats });
}

export function logitsFinding({ logits }: DiffFacts): Maybe<DiffFinding> {
  if (!logits) return null;
  const { name, rows, topAgrees, kl } = logits;
  const choice = `the top choice is the same in ${formatCount(topAgrees)} of ${plural(rows, 'row')}`;
  return finding('logits', 'warning', `In ${name}, ${choice}, and the mean KL divergence is ${figure(kl)}`);
}
