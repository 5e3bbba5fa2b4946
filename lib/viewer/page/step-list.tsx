import { formatCount, plural } from '../../format.js';
import { printable } from '../../text.js';
import { FaultCounts, listOf, Name, type OutlineProps } from './parts.js';

/** A click lists a step's tensors, and selects the one to look at. */
export function StepList({ outline: { steps, stepCount }, overview, url, select }: OutlineProps) {
  const isJob = overview.ranks.length > 1;
  const hasModels = steps.some(({ model }) => model !== steps[0].model);
  return (
    <>
      {overview.isWatched && <h3>The steps that watch kept</h3>}
      <ul aria-label="Steps">
        {steps.map((node, i) => {
          const { step, label, count, differing, pick } = node;
          const filter = {
            inStep: step,
            rank: isJob ? node.rank : undefined,
            model: hasModels ? (node.model ?? '') : undefined,
          };
          const isChosen =
            url.inStep === step && url.rank === filter.rank && (!hasModels || url.model === filter.model);
          return (
            <li key={i}>
              <button
                type="button"
                class="entry"
                aria-pressed={isChosen}
                onClick={() => select(pick, undefined, { ...filter, module: undefined })}
              >
                <span class="what">
                  <span>
                    Step {step} {label !== null && <Name text={label} />}
                  </span>
                  <span class="muted footnote">
                    {listOf(
                      isJob && `rank ${node.rank}`,
                      hasModels && node.model && printable(node.model),
                      plural(count, 'tensor'),
                      differing > 0 && plural(differing, 'differs', 'differ'),
                    )}
                  </span>
                </span>
                <FaultCounts {...node} />
              </button>
            </li>
          );
        })}
      </ul>
      {stepCount > steps.length && (
        <p class="muted footnote">
          {formatCount(steps.length)} of {formatCount(stepCount)} steps, those with a fault before any other.
        </p>
      )}
    </>
  );
}
