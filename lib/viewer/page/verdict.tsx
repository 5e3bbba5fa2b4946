import { useState } from 'preact/hooks';
import type { Overview, Statement } from '../protocol.js';
import { Copyable } from './copyable.js';
import { Dialog } from './dialog.js';
import { breakable, Chip } from './parts.js';
import type { SelectionState } from './selection.js';

/** With more than this many lesser findings, a button gives them all the room that they need. */
const FEW_FINDINGS = 2;

type Props = { overview: Overview } & Pick<SelectionState, 'select' | 'selectTask'>;

/** The answer, then the other findings, each with its caveats and the tensors that it is about. */
export function Verdict({ overview, select, selectTask }: Props) {
  const [hasReport, setReport] = useState(false);
  const [isWhole, setWhole] = useState(false);
  const [first, ...rest] = overview.statements;
  const details = (statement: Statement) => {
    const { refs, task, caveats, command } = statement;
    return (
      <>
        {task?.task && <Chip text={task.task.label} onClick={() => selectTask(statement)} />}
        {refs.map((ref) => (
          <Chip key={ref.at} text={ref.name} onClick={() => select(ref)} />
        ))}
        {caveats?.map((caveat) => (
          <span key={caveat} class="caveat muted">
            {breakable(caveat)}
          </span>
        ))}
        {command && <Copyable text={command} />}
      </>
    );
  };
  return (
    <section class={`card verdict ${first.severity}`} aria-label="Findings">
      <div class="headline">
        <div class="statement row wrap">
          <h1 aria-live="polite">{breakable(first.text)}</h1>
          {details(first)}
        </div>
        <button type="button" onClick={() => setReport(true)}>
          Full report
        </button>
      </div>
      {rest.length > 0 && (
        <div class="others">
          <div class={isWhole ? 'list' : 'list short'}>
            {rest.map((statement, i) => (
              <div key={i} class={`statement row wrap lesser ${statement.severity}`}>
                <p>{breakable(statement.text)}</p>
                {details(statement)}
              </div>
            ))}
          </div>
          {rest.length > FEW_FINDINGS && (
            <button type="button" aria-expanded={isWhole} onClick={() => setWhole(!isWhole)}>
              All {rest.length + 1} findings
            </button>
          )}
        </div>
      )}
      {hasReport && (
        <Dialog title="Full report" onClose={() => setReport(false)}>
          {/* biome-ignore lint/a11y/noNoninteractiveTabindex: it takes the focus, so that the arrow keys scroll it */}
          <pre class="card" tabIndex={0}>
            {overview.transcript}
          </pre>
        </Dialog>
      )}
    </section>
  );
}
