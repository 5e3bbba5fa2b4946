import { render } from 'preact';
import { useEffect, useState } from 'preact/hooks';
import type { Overview, Ref } from '../protocol.js';
import { useAnswer } from './ask.js';
import { TensorPanel } from './detail.js';
import { Header } from './header.js';
import { useKeys } from './keys.js';
import { RunCharts } from './run-charts.js';
import { firstOverview, saved } from './saved.js';
import { TensorTable } from './table.js';
import { useTheme } from './theme.js';
import { type Select, useUrlState } from './url-state.js';
import { Verdict } from './verdict.js';

const POLL_MS = 750;

function App() {
  const switchTheme = useTheme();
  const [polls, setPolls] = useState(0);
  const { answer: overview = firstOverview, error } = useAnswer('overview', polls > 0 ? {} : null, polls);
  const isGrowing = !saved && (overview.a.status === 'running' || overview.b?.status === 'running');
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
      <Run overview={overview} />
    </div>
  );
}

function Run({ overview }: { overview: Overview }) {
  const [url, navigate] = useUrlState();
  const answer: Ref = overview.statements.find(({ refs }) => refs.length > 0)?.refs[0] ?? { at: 0 };
  const isChosen = url.at !== undefined || url.name !== undefined;
  const wanted = isChosen ? { at: url.at ?? 0, name: url.name, step: url.step } : answer;
  const detail = useAnswer('tensor', overview.tensors > 0 ? wanted : null, overview.version);
  const selected = detail.waiting ? wanted.at : (detail.answer?.row.at ?? wanted.at);
  const select: Select = ({ at, name, step }, history = 'push') =>
    navigate({ name, step, at, slice: undefined }, history);
  const found = detail.waiting || detail.error ? undefined : detail.answer?.row;
  // The URL keeps the name and the latest index, by which the tensor is found again if a running dump moves it.
  useEffect(() => {
    if (!isChosen || !found) return;
    const { name, step, at } = found;
    if (at !== url.at || name !== url.name || step !== (url.step ?? null)) navigate({ name, step, at });
  }, [found]);
  useKeys({ a: () => select(answer) });
  const shared = { overview, url, navigate, select, selected };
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

render(<App />, document.body.appendChild(document.createElement('div')));
