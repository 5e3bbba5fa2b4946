import { useLayoutEffect, useRef, useState } from 'preact/hooks';
import { formatShape } from '../../format.js';
import { sizeOf } from '../../tensor/dtypes.js';
import { printable } from '../../text.js';
import type { Detail, Row } from '../protocol.js';
import { refOf } from '../query.js';
import { type Asked, useAnswer } from './ask.js';
import { BucketPlot } from './bucket-plot.js';
import { ChannelPlot } from './channel-plot.js';
import { Figures, PairFacts } from './figures.js';
import { FlowGraph } from './flow-graph.js';
import { HistogramPlot } from './histogram.js';
import { Ending, LinkList } from './links.js';
import { Caption, Faults, listOf, Name, type PanelProps } from './parts.js';
import { Values } from './values.js';

export function TensorPanel({
  detail: { answer, error, waiting },
  ...panel
}: PanelProps & { detail: Asked<'tensor'> }) {
  return (
    <section class="card detail" aria-label="The selected tensor" aria-busy={waiting}>
      {error ? <p class="notice">{error}</p> : answer && <Tensor {...panel} detail={answer} />}
    </section>
  );
}

function factsOf(
  { name, dtype, shape, step, role, rank, label, module, marked, partial }: Row,
  isJob: boolean,
): string {
  return listOf(
    `${dtype} ${formatShape(shape)}`,
    step !== null && `step ${step}`,
    isJob && `rank ${rank}`,
    label !== null && `label ${printable(label)}`,
    role !== 'value' && role,
    module !== null && !name.includes('/') && `in ${printable(module)}`,
    marked && 'marked',
    partial && 'partial',
  );
}

function Tensor({ detail, ...panel }: PanelProps & { detail: Detail }) {
  const { overview, select } = panel;
  const { row, links, flow } = detail;
  return (
    <>
      <div class="title row wrap">
        {row.side && <b class="letter">B</b>}
        <h2>
          <Name text={row.name} />
        </h2>
        <Faults stats={row.stats} />
        {row.match?.equal === false && <span class="badge differs">differs</span>}
        <Ending links={links} />
      </div>
      <p class="facts muted small">
        {factsOf(row, overview.ranks.length > 1)}
        {row.model !== null && [' · ', <Name key="model" text={row.model} />]}
      </p>
      <Figures detail={detail} />
      {overview.b && <PairFacts detail={detail} />}
      {flow && flow.edges.length > 0 && <FlowGraph flow={flow} select={select} />}
      {links ? (
        <>
          <Panes {...panel} detail={detail} />
          <LinkList links={links} own={row} select={select} />
        </>
      ) : (
        <p class="notice">This report holds only its row. For the rest, open the dump with "tensordump view".</p>
      )}
    </>
  );
}

const hasValues = ({ stored, shape }: Pick<Row, 'stored' | 'shape'>): boolean => stored && sizeOf(shape) > 0;

/** The heatmaps and the small charts. */
function Panes({ detail: { row, partner }, overview, url, navigate, select }: PanelProps & { detail: Detail }) {
  const ref = refOf(row);
  const version = `${overview.opening} ${partner?.id ?? partner?.name}`;
  const plane = useAnswer('plane', hasValues(row) ? { ...ref, slice: url.slice } : null, version);
  const isBeside = !!partner && hasValues(row) && hasValues(partner) && String(partner.shape) === String(row.shape);
  const apart = partner && hasValues(partner) && !isBeside ? refOf(partner) : null;
  const [sliceOfB, setSliceOfB] = useState<string>();
  useLayoutEffect(() => setSliceOfB(undefined), [apart?.at]);
  const planeOfB = useAnswer('plane', apart && { ...apart, slice: sliceOfB }, version);

  // The slower questions wait for this tensor's first slice, and are not asked again for its others.
  const drawn = useRef<number | null>(null);
  if (!plane.waiting) drawn.current = row.at;
  const isHeld = drawn.current !== row.at;
  const histograms = useAnswer('histogram', hasValues(row) ? ref : null, version, isHeld);
  const channels = useAnswer('channels', isBeside ? ref : null, version, isHeld);
  const history = useAnswer('history', ref, overview.version, isHeld);
  const steps = history.error ? undefined : history.answer;
  const setSlice = (slice?: string) => navigate({ ...ref, slice }, 'slice');

  return (
    <div class="panes wrap" aria-busy={history.waiting || channels.waiting}>
      {hasValues(row) ? (
        <Values asked={plane} side={apart ? 'A' : undefined} slice={url.slice} setSlice={setSlice} />
      ) : (
        <p class="notice">
          {row.stored
            ? 'It has no elements.'
            : 'Only its statistics were kept. To see its values, record at level full, or mark it.'}
        </p>
      )}
      {apart && <Values asked={planeOfB} side="B" slice={sliceOfB} setSlice={setSliceOfB} />}
      <div class="asides">
        {channels.answer && !channels.error && (
          <ChannelPlot errors={channels.answer} size={sizeOf(row.shape)} waiting={channels.waiting} />
        )}
        {hasValues(row) && <HistogramPlot histograms={histograms} dtype={row.dtype} />}
        {steps && steps.count > 1 && (
          <div aria-busy={history.waiting}>
            <Caption title="Over the steps" />
            <BucketPlot
              chart={steps}
              label="Over the steps"
              shows="range"
              along="steps"
              height={112}
              current={steps.current}
              select={(pick) => select(pick, undefined, { slice: url.slice })}
            />
          </div>
        )}
      </div>
    </div>
  );
}
