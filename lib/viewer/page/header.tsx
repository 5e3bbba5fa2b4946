import { useEffect, useRef } from 'preact/hooks';
import { plural } from '../../format.js';
import type { Overview, Side } from '../protocol.js';
import { SHORTCUTS, useKeys } from './keys.js';
import { IconButton, listOf, Name } from './parts.js';
import { saved } from './saved.js';

function Dump({ side: { title, kind, status }, letter }: { side: Side; letter?: string }) {
  return (
    <span class="dump row">
      {letter && <b class="letter">{letter}</b>}
      <Name text={title} />
      {kind === 'run' && <span class={`status ${status}`}>{status}</span>}
    </span>
  );
}

function factsOf({ tensors, steps, ranks }: Overview): string {
  const span = steps && (steps.first === steps.last ? `step ${steps.first}` : `steps ${steps.first} to ${steps.last}`);
  return listOf(plural(tensors, 'tensor'), span, ranks > 1 && plural(ranks, 'rank'), saved && 'saved report');
}

export function Header({ overview, switchTheme }: { overview: Overview; switchTheme(): void }) {
  const help = useRef<HTMLDialogElement>(null);
  const toggleHelp = () => (help.current?.open ? help.current.close() : help.current?.showModal());
  useKeys({ t: switchTheme, '?': toggleHelp });
  useEffect(() => {
    document.title = `${overview.a.title} · tensordump`;
  }, [overview.a.title]);
  return (
    <header class="row">
      <span class="brand row">
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <path fill="var(--accent)" d="M0 0h7v7H0zM9 0h7v7H9zM0 9h7v7H0z" />
          <path fill="var(--nan)" d="M9 9h7v7H9z" />
        </svg>
        tensordump
      </span>
      <span class="dumps row wrap">
        <Dump side={overview.a} letter={overview.b ? 'A' : undefined} />
        {overview.b && <Dump side={overview.b} letter="B" />}
        <span class="muted">{factsOf(overview)}</span>
      </span>
      <IconButton label="Light or dark" title="Light or dark (t)" onClick={switchTheme}>
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
          <path fill="currentColor" d="M8 1.5a6.5 6.5 0 0 1 0 13z" />
        </svg>
      </IconButton>
      <IconButton label="Keyboard shortcuts" title="Keyboard shortcuts (?)" onClick={toggleHelp}>
        ?
      </IconButton>
      <dialog ref={help} class="card" aria-label="Keyboard shortcuts">
        <h2>Keyboard</h2>
        <dl>
          {SHORTCUTS.map(([keys, meaning]) => (
            <div key={keys}>
              <dt>
                {keys.split('  ').map((key) => (
                  <kbd key={key}>{key}</kbd>
                ))}
              </dt>
              <dd>{meaning}</dd>
            </div>
          ))}
        </dl>
        <button type="button" onClick={toggleHelp}>
          Close
        </button>
      </dialog>
    </header>
  );
}
