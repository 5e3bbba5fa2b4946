import { render } from 'preact';
import type { Overview } from '../protocol.js';
import type { QueryFields } from '../query.js';
import { TensorPanel } from './detail.js';
import { Header } from './header.js';
import { OutlinePanel } from './outline.js';
import { useOverview } from './overview.js';
import { RunCharts } from './run-charts.js';
import { useSelection } from './selection.js';
import { TensorTable } from './table.js';
import { TaskPanel } from './task-panel.js';
import { useTheme } from './theme.js';
import { type Navigate, useUrlState } from './url-state.js';
import { Verdict } from './verdict.js';

function App() {
  const [url, navigate] = useUrlState();
  const theme = useTheme(url.theme);
  const { overview, error = overview.lost } = useOverview();
  const switchTheme = () => navigate({ theme: theme === 'dark' ? 'light' : 'dark' }, 'amend');
  return (
    <div class="app">
      <Header overview={overview} switchTheme={switchTheme} />
      {error && (
        <p class="card verdict error" role="alert">
          {error}
        </p>
      )}
      {!overview.lost && <Run {...{ overview, url, navigate }} />}
    </div>
  );
}

function Run(props: { overview: Overview; url: QueryFields; navigate: Navigate }) {
  const { overview, url, navigate } = props;
  const { detail, finding, selected, select, selectTask } = useSelection(overview, url, navigate);
  const shared = { ...props, select, selected };
  return (
    <>
      <Verdict {...{ overview, select, selectTask }} />
      <main>
        {finding?.task ? (
          <TaskPanel links={finding.task} select={select} />
        ) : (
          overview.tensors > 0 && <TensorPanel {...shared} detail={detail} />
        )}
        {overview.tensors > 0 && (
          <>
            <RunCharts {...shared} />
            {overview.parts.length > 0 && <OutlinePanel {...shared} detail={detail} />}
            <TensorTable {...shared} />
          </>
        )}
      </main>
    </>
  );
}

render(<App />, document.body.appendChild(document.createElement('div')));
