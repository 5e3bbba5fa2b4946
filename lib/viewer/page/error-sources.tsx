// Where the error of A against B is added.
import { commonModule, enclosing } from '../../analyze/diff/modules.js';
import { formatPercent, plural } from '../../format.js';
import { printable } from '../../text.js';
import { figure, listOf, Name, type OutlineProps } from './parts.js';

export const ShareBar = ({ share }: { share: number }) => (
  <span
    class="share"
    style={{ backgroundSize: `${100 * share}% 100%` }}
    title="Its part of the error that all operations add"
  >
    {formatPercent(share)}
  </span>
);

/** Makes a function that drops the outer modules which all of these share, but not the name before a number. */
function shortener(modules: readonly string[]): (module: string) => string {
  const outer = enclosing(commonModule(modules)).findLast((it) =>
    modules.every((own) => /^\.\D/.test(own.slice(it.length))),
  );
  return (module) => (outer ? module.slice(outer.length + 1) : module);
}

/** Worst first, each with the relative error before and after it. */
export function Sources({ outline: { sources }, select, selected }: OutlineProps) {
  const shorten = shortener(sources.flatMap(({ module }) => module ?? []));
  const hasSteps = sources.some(({ step }) => step !== sources[0].step);
  return (
    <>
      <h3>Error added, by operation</h3>
      <ol aria-label="Error sources">
        {sources.map(({ task, op, module, step, share, certain, inputError, outputError, ref }, i) => (
          <li key={i}>
            <button
              type="button"
              class="entry"
              aria-current={ref?.at === selected}
              disabled={!ref}
              onClick={() => ref && select(ref)}
            >
              <span class="what">
                <Name text={module ? shorten(module) : task} title={task} />
                <span class="muted footnote" title="The relative error before and after it">
                  {listOf(
                    op && printable(op),
                    hasSteps && `step ${step}`,
                    `${figure(inputError, 2)}\u00a0→\u00a0${figure(outputError, 2)}`,
                    !certain && 'may only pass it on',
                  )}
                </span>
              </span>
              <ShareBar share={share} />
            </button>
          </li>
        ))}
      </ol>
    </>
  );
}

export function Layers({ outline: { layers }, url, navigate }: OutlineProps) {
  const shorten = shortener(layers.map(({ module }) => module));
  const inOrder = layers.toSorted((x, y) => x.module.localeCompare(y.module, 'en', { numeric: true }));
  const toggle = (module: string) =>
    navigate({ module: url.module === module ? undefined : module, model: undefined, page: 0 });
  return (
    <>
      <h3>Error added, by layer</h3>
      <ul aria-label="Error by layer">
        {inOrder.map(({ module, share, operations }) => (
          <li key={module}>
            <button
              type="button"
              class="entry"
              aria-pressed={url.module === module}
              title={`${formatPercent(share)} in ${plural(operations, 'operation')}`}
              onClick={() => toggle(module)}
            >
              <span class="what">
                <Name text={shorten(module)} title={module} />
              </span>
              <ShareBar share={share} />
            </button>
          </li>
        ))}
      </ul>
    </>
  );
}
