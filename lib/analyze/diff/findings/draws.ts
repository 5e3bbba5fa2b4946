// What random numbers keep a comparison from telling.
import { plural } from '../../../format.js';
import { printable } from '../../../text.js';
import type { Maybe } from '../../finding.js';
import type { DiffFinding, PairReport } from '../report.js';
import { nameOf, nodeLabel, pairLabel, placeOf } from '../wording.js';
import { type DiffFacts, finding, processOfPair } from './facts.js';

const ADVICE =
  'To compare the rest, take the chance out of both runs: set the noise to 0, turn dropout off, or feed the same numbers as an input.';

/** Whether a fault could hide behind them. If no output was compared, nothing shows that it does not. */
export const mayHideFault = ({ report: { random }, tally }: DiffFacts): boolean =>
  random !== null && (random.reaches !== null || tally.ownOutputs === 0);

/** It is the answer if the random numbers may hide a fault and no other pair differs. `limit` is then given. */
export function drawsFinding(facts: DiffFacts, limit = ''): Maybe<DiffFinding> {
  const { report, tally } = facts;
  if (!report.random) return null;
  const { node, first, reaches, nan } = report.random;
  const source = printable(node ? nodeLabel(node) : 'the model');
  const process = processOfPair(first);
  const ofNaN =
    nan && `Only one side has a NaN in ${pairLabel(nan, report)}. "tensordump check" says where it comes from.`;
  if (!mayHideFault(facts)) {
    const text = `Random numbers, first drawn in ${source}, make no output differ`;
    return finding('random', 'fine', text, { process, caveats: [ofNaN] });
  }
  const subject = node ? `past ${source}` : `whether ${nameOf(first)} is right`;
  const effect = !reaches
    ? ', which may reach the outputs'
    : reaches.task === node?.task
      ? ''
      : `, which reach ${nameOf(reaches)}`;
  const reason = `${node ? 'it' : source} draws random numbers${effect}`;
  const isAllElseEqual = report.different === 0 && report.compared > 0;
  return finding('random', 'error', `Cannot tell ${subject}${placeOf(first, report)}: ${reason}${limit}`, {
    process,
    caveats: [
      isAllElseEqual && `${plural(report.compared, 'other pair agrees', 'other pairs agree')}.`,
      ofNaN,
      ADVICE,
      tally.replayed > 0 &&
        "A replay draws numbers of its own, so the inner values past that point are not the program's.",
    ],
  });
}

/** TensorFlow.js draws most of its random numbers in JavaScript, so no recorded operation shows them. */
export function unseenDrawsCaveat(first: PairReport, { report }: DiffFacts): Maybe<string> {
  const isOfTfjs = [...report.a.backends, ...report.b.backends].some(({ runtime }) => runtime === 'TensorFlow.js');
  return (
    isOfTfjs &&
    first.role === 'input' &&
    'If this input is random, as from tf.randomNormal, dropout or an initializer, give that a seed in both runs.'
  );
}
