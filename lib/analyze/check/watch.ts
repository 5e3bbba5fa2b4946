// What `check` says of a run at level `watch`.
import { formatCount, plural } from '../../format.js';
import { finding } from '../finding.js';
import type { CheckFacts, CheckFinding } from './report.js';

/** The headline, if no step went wrong. It says what was looked at, since a graph can swallow a NaN. */
export const cleanWatchSentence = ({ watched }: CheckFacts): string =>
  `No NaN or new Inf in the results of ${plural(watched, 'watched step')}. ` +
  'The values inside an ONNX graph, a compiled function or a fused kernel were not looked at';

/** For the headline's list of what was not looked at. */
export const onlyCounted = ({ wentWrong, keptSteps }: CheckFacts): string[] =>
  wentWrong > keptSteps
    ? [`${plural(wentWrong - keptSteps, 'step that went wrong was', 'steps that went wrong were')} only counted`]
    : [];

export function watchFinding({ watched, wentWrong, keptSteps }: CheckFacts): CheckFinding | null {
  if (wentWrong === 0) return null;
  const all = keptSteps === 1 ? 'it' : 'them all';
  const kept = keptSteps === wentWrong ? all : `${formatCount(keptSteps)}, the first few of each origin`;
  const text = `${formatCount(wentWrong)} of ${plural(Math.max(watched, wentWrong), 'watched step')} went wrong. The dump has ${kept}`;
  return finding('watch', 'warning', text);
}
