import { useEffect, useState } from 'preact/hooks';
import { plural } from '../../format.js';
import type { DumpHeader, Overview } from '../protocol.js';
import { Dialog } from './dialog.js';
import { SHORTCUTS, useKeys } from './keys.js';
import { IconButton, listOf, Name } from './parts.js';
import { saved } from './saved.js';

function factsOf({ tensors, steps, ranks }: Overview): string {
  const span = steps && (steps.first === steps.last ? `step ${steps.first}` : `steps ${steps.first} to ${steps.last}`);
  const time = saved && `saved ${new Date(saved.time).toISOString().slice(0, 19).replace('T', ' ')} UTC`;
  return listOf(plural(tensors, 'tensor'), span, ranks.length > 1 && plural(ranks.length, 'rank'), time);
}

export function Header({ overview, switchTheme }: { overview: Overview; switchTheme(): void }) {
  const [hasHelp, setHelp] = useState(false);
  const isLost = !!overview.lost;
  useKeys({ t: switchTheme, '?': () => setHelp(true) });
  useEffect(() => {
    document.title = `${overview.a.title} · tensordump`;
  }, [overview.a.title]);
  const dumpTitle = ({ title, kind, status }: DumpHeader, letter: string) => (
    <span class="dump row">
      {overview.b && <b class="letter">{letter}</b>}
      <Name text={title} />
      {kind === 'run' && !isLost && <span class={`status ${status}`}>{status}</span>}
    </span>
  );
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
        {dumpTitle(overview.a, 'A')}
        {overview.b && dumpTitle(overview.b, 'B')}
        {!isLost && <span class="muted">{factsOf(overview)}</span>}
      </span>
      <IconButton label="Light or dark" title="Light or dark (t)" onClick={switchTheme}>
        <svg viewBox="0 0 16 16" aria-hidden="true">
          <circle cx="8" cy="8" r="6.5" fill="none" stroke="currentColor" stroke-width="1.5" />
          <path fill="currentColor" d="M8 1.5a6.5 6.5 0 0 1 0 13z" />
        </svg>
      </IconButton>
      <IconButton label="Keyboard shortcuts" title="Keyboard shortcuts (?)" onClick={() => setHelp(true)}>
        ?
      </IconButton>
      {hasHelp && (
        <Dialog title="Keyboard" onClose={() => setHelp(false)}>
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
        </Dialog>
      )}
    </header>
  );
}
