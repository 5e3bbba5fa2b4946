import { useState } from 'preact/hooks';
import { printable } from '../../text.js';
import type { Statement } from '../protocol.js';
import { Chip, type PanelProps } from './parts.js';

/** The answer, then the lesser findings, each with the tensors that it is about. */
export function Verdict({ overview, select }: Pick<PanelProps, 'overview' | 'select'>) {
  const [isOpen, setOpen] = useState(false);
  const [first, ...rest] = overview.statements;
  const details = ({ refs, caveats = [] }: Statement) => [
    refs.map((ref) => <Chip key={ref.at} text={ref.name} onClick={() => select(ref)} />),
    caveats.map((caveat) => (
      <p key={caveat} class="caveat muted">
        {printable(caveat)}
      </p>
    )),
  ];
  return (
    <section class={`card verdict ${first.severity}`} aria-label="Findings">
      <div class="headline">
        <div class="statement row wrap">
          <h1 aria-live="polite">{printable(first.text)}</h1>
          {details(first)}
        </div>
        <button type="button" aria-expanded={isOpen} onClick={() => setOpen(!isOpen)}>
          Full report
        </button>
      </div>
      {rest.map((statement) => (
        <div key={statement.text} class={`statement row wrap lesser ${statement.severity}`}>
          <p>{printable(statement.text)}</p>
          {details(statement)}
        </div>
      ))}
      {isOpen && <pre class="card">{overview.transcript}</pre>}
    </section>
  );
}
