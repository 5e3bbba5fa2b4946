import { useRef } from 'preact/hooks';
import { formatCosine, formatCount, formatShape, plural } from '../../format.js';
import { sizeOf } from '../../tensor/dtypes.js';
import type { Detail, Ref, Row } from '../protocol.js';
import { type Asked, useAnswer } from './ask.js';
import { BucketPlot } from './bucket-plot.js';
import { HistogramPlot } from './histogram.js';
import { useKeys } from './keys.js';
import { Links } from './links.js';
import { Faults, figure, listOf, Name, type PanelProps } from './parts.js';
import { Values } from './values.js';

export function TensorPanel({ detail, ...panel }: PanelProps & { detail: Asked<'tensor'> }) {
  const { answer, error, waiting } = detail;
  return (
    <section class="card detail" aria-label="The selected tensor" aria-busy={waiting}>
      {error ? <p class="notice">{error}</p> : answer && <Tensor {...panel} detail={answer} />}
    </section>
  );
}

function Tensor({ detail, overview, url, navigate, select }: PanelProps & { detail: Detail }) {
  const { row, partner } = detail;
  const ref: Ref = { at: row.at, name: row.name, step: row.step };
  const hasValues = row.stored && sizeOf(row.shape) > 0;
  const plane = useAnswer('plane', hasValues ? { ...ref, slice: url.slice } : null, row.match?.partner);
  // The slower questions wait for this tensor's first slice, and are not asked again for its others.
  const drawn = useRef<number | null>(null);
  if (!plane.waiting) drawn.current = row.at;
  const isDrawn = drawn.current === row.at;
  const histograms = useAnswer('histogram', hasValues && isDrawn ? ref : null, row.match?.partner);
  const history = useAnswer('history', isDrawn ? ref : null, overview.version);
  const steps = history.error ? undefined : history.answer;
  const picks = steps?.buckets.map(({ pick }) => pick) ?? [];
  const stepTo = (at: number | undefined) =>
    at !== undefined && isDrawn && !history.waiting && navigate({ at, name: row.name, step: undefined }, 'replace');
  useKeys({ '[': () => stepTo(steps?.previous), ']': () => stepTo(steps?.next) });
  const distances = picks.map(({ at }) => Math.abs(at - row.at));

  return (
    <>
      <div class="title row">
        <h2>
          <Name text={row.name} />
        </h2>
        <Faults stats={row.stats} />
        {row.match?.equal === false && <span class="badge differs">differs</span>}
      </div>
      <p class="facts muted small clipped">
        {factsOf(row, overview.ranks)}
        {row.model !== null && [' · ', <Name key="model" text={row.model} />]}
      </p>
      <Figures detail={detail} />
      {overview.b && !partner && <p class="muted">It has no partner in B.</p>}
      <div class="panes wrap">
        {hasValues ? (
          <Values asked={plane} slice={url.slice} setSlice={(slice) => navigate({ ...ref, slice })} />
        ) : (
          <p class="notice">
            {row.stored
              ? 'It has no elements.'
              : 'Only its statistics were kept. To see its values, record at level full, or mark it.'}
          </p>
        )}
        <div class="asides">
          {hasValues && <HistogramPlot histograms={histograms} />}
          {steps && steps.count > 1 && (
            <div aria-busy={history.waiting}>
              <div class="caption row wrap">
                <h3>Over the steps</h3>
              </div>
              <BucketPlot
                chart={steps}
                label="Over the steps"
                shows="range"
                along="steps"
                height={112}
                current={distances.indexOf(Math.min(...distances))}
                select={select}
              />
            </div>
          )}
        </div>
      </div>
      <Links detail={detail} select={select} />
    </>
  );
}

function factsOf({ dtype, shape, step, role, rank, marked, partial }: Row, ranks: number): string {
  const origin = [step !== null && `step ${step}`, ranks > 1 && `rank ${rank}`, role !== 'value' && role];
  return listOf(`${dtype} ${formatShape(shape)}`, ...origin, marked && 'marked', partial && 'partial');
}

function Figures({ detail: { row, partner } }: { detail: Detail }) {
  const { match } = row;
  const sides = partner ? [row, partner] : [row];
  const keys = ['min', 'max', 'mean', 'std'] as const;
  return (
    <>
      <table class="figures">
        <thead class="footnote muted">
          <tr>
            {partner && <td />}
            {[...keys, 'zeros', 'NaN', 'Inf'].map((key) => (
              <th key={key}>{key}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {sides.map(({ stats }, side) => (
            <tr key={side}>
              {partner && (
                <th>
                  <b class="letter">{'AB'[side]}</b>
                </th>
              )}
              {keys.map((key) => (
                <td key={key}>{figure(stats[key])}</td>
              ))}
              <td>{formatCount(stats.zeros)}</td>
              <td>{formatCount(stats.nan)}</td>
              <td>{formatCount(stats.posInf + stats.negInf)}</td>
            </tr>
          ))}
        </tbody>
      </table>
      {match && partner && (
        <p class="facts muted small clipped">
          {listOf(
            String(partner.shape) !== String(row.shape) && `B has the shape ${formatShape(partner.shape)}`,
            partner.dtype !== row.dtype && `B is ${partner.dtype}`,
            match.differing !== null && plural(match.differing, 'value differs', 'values differ'),
            match.maxAbs !== null && `largest difference ${figure(match.maxAbs, 3)}`,
            match.cosine !== null && match.maxAbs !== 'Infinity' && `cosine ${formatCosine(match.cosine)}`,
          )}
        </p>
      )}
    </>
  );
}
