import type { FunctionComponent } from 'preact';
import { useState } from 'preact/hooks';
import { printable } from '../../text.js';
import type { OutlinePart, Row } from '../protocol.js';
import { type Asked, useAnswer } from './ask.js';
import { Layers, Sources } from './error-sources.js';
import { ModuleTree } from './module-tree.js';
import { Chip, type OutlineProps, type PanelProps } from './parts.js';
import { StepList } from './step-list.js';

function Suspects({ outline: { suspects }, select }: OutlineProps) {
  return (
    <ul aria-label="Suspects">
      {suspects.map(({ text, refs }, i) => (
        <li key={i} class="suspect wrap">
          <p>{printable(text)}</p>
          {refs.map((ref) => (
            <Chip key={ref.at} text={ref.name} onClick={() => select(ref)} />
          ))}
        </li>
      ))}
    </ul>
  );
}

const TABS: Record<OutlinePart, { title: string; List: FunctionComponent<OutlineProps & { row?: Row }> }> = {
  sources: { title: 'Sources', List: Sources },
  layers: { title: 'Layers', List: Layers },
  modules: { title: 'Modules', List: ModuleTree },
  suspects: { title: 'Suspects', List: Suspects },
  steps: { title: 'Steps', List: StepList },
};

/** The ways into a dump beside its table. */
export function OutlinePanel({ detail, ...panel }: PanelProps & { detail: Asked<'tensor'> }) {
  const { parts, version, isWatched } = panel.overview;
  // It takes a pass over all tensors, which must not hold up the first one.
  const { answer: outline, error, waiting } = useAnswer('outline', {}, version, detail.waiting && !detail.answer);
  const [chosen, choose] = useState<OutlinePart>(isWatched ? 'steps' : parts[0]);
  const part = parts.includes(chosen) ? chosen : parts[0];
  const { List } = TABS[part];
  return (
    <section class="card outlines" aria-label="Outline" aria-busy={waiting}>
      <div class="tabs row" role="tablist">
        {parts.map((own) => (
          <button key={own} type="button" role="tab" aria-selected={own === part} onClick={() => choose(own)}>
            {TABS[own].title}
          </button>
        ))}
      </div>
      <div class="scroller small" role="tabpanel">
        {error && <p class="notice">{error}</p>}
        {outline && <List {...panel} outline={outline} row={detail.answer?.row} />}
      </div>
    </section>
  );
}
