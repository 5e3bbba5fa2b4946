import { useEffect, useState } from 'preact/hooks';
import type { Overview, Ref } from '../protocol.js';
import { useAnswer } from './ask.js';
import { TensorPanel } from './detail.js';
import { Header } from './header.js';
import { useKeys } from './keys.js';
import { type Select, usePlace } from './place.js';
import { RunCharts } from './run-charts.js';
import { firstOverview, saved } from './saved.js';
import { TensorTable } from './table.js';
import { useTheme } from './theme.js';
import { Verdict } from './verdict.js';

const POLL_MS = 750;

export function App() {
  const switchTheme = useTheme();
  const [polls, setPolls] = useState(0);
  const { answer: overview = firstOverview, error } = useAnswer(
    'overview',
    polls > 0 || !firstOverview ? {} : null,
    polls,
  );
  const isGrowing = !saved && (overview?.a.status === 'running' || overview?.b?.status === 'running');
  useEffect(() => {
    if (!isGrowing) return;
    const timer = setInterval(() => setPolls((count) => count + 1), POLL_MS);
    return () => clearInterval(timer);
  }, [isGrowing]);
  return (
    <div class="app">
      <Header overview={overview} switchTheme={switchTheme} />
      {error && (
        <p class="card verdict error" role="alert">
          {error}
        </p>
      )}
      {overview && <Run overview={overview} />}
    </div>
  );
}

function Run({ overview }: { overview: Overview }) {
  const [place, go] = usePlace();
  const answer: Ref = overview.statements.find(({ refs }) => refs.length > 0)?.refs[0] ?? { at: 0 };
  const isChosen = place.at !== undefined || place.name !== undefined;
  const wanted = isChosen ? { at: place.at ?? 0, name: place.name, step: place.step } : answer;
  const detail = useAnswer('tensor', overview.tensors > 0 ? wanted : null, overview.version);
  const selected = detail.waiting ? wanted.at : (detail.answer?.row.at ?? wanted.at);
  const select: Select = ({ at, name, step }, history = 'push') => go({ name, step, at, slice: undefined }, history);
  const found = detail.waiting || detail.error ? undefined : detail.answer?.row;
  // The URL keeps the name and the latest place, by which the tensor is found again if a running dump moves it.
  useEffect(() => {
    if (
      isChosen &&
      found &&
      (found.at !== place.at || found.name !== place.name || found.step !== (place.step ?? null))
    )
      go({ name: found.name, step: found.step, at: found.at });
  }, [found]);
  useKeys({ a: () => select(answer) });
  const shared = { overview, place, go, select, selected };
  return (
    <>
      <Verdict overview={overview} select={select} />
      {overview.tensors > 0 && (
        <>
          <RunCharts {...shared} />
          <main>
            <TensorTable {...shared} />
            <TensorPanel {...shared} detail={detail} />
          </main>
        </>
      )}
    </>
  );
}
