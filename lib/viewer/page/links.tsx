import type { ComponentChildren } from 'preact';
import { formatShape } from '../../format.js';
import { printable } from '../../text.js';
import type { Link, Links, Row } from '../protocol.js';
import { Copyable } from './copyable.js';
import { useKeys } from './keys.js';
import { Chip, Faults, Name, rangeOf } from './parts.js';
import type { Select } from './selection.js';

function Group({ title, children }: { title: string; children: ComponentChildren }) {
  return (
    <div class="group">
      <h4 class="muted">{title}</h4>
      <ul aria-label={title}>{children}</ul>
    </div>
  );
}

/** A task, and the ways upstream and downstream from it. `own` is the selected tensor. */
export function LinkList({ links, own, select }: { links: Links; own?: Row; select: Select }) {
  const { task, lines, command, inputs, outputs, consumers } = links;
  const follow = (row: Row | null | undefined) => row && select(row);
  const isInput = own?.role === 'input';
  const recorded = inputs.filter(({ row }) => row);
  const upstream = recorded.find(({ row }) => (isInput ? row?.at === own.at : !row?.bookkeeping)) ?? recorded[0];
  const readers = isInput && consumers.length === 0 ? outputs : consumers;
  const downstream = readers.find(({ row }) => row && !row.bookkeeping) ?? readers[0];
  useKeys({ i: () => follow(upstream?.source ?? upstream?.row), o: () => follow(downstream?.row) });

  const chip = (text: string, row: Row) => (
    <Chip text={text} aria-current={row.at === own?.at} onClick={() => select(row)} />
  );
  const group = (title: string, list: readonly Link[]) =>
    list.length > 0 && (
      <Group title={title}>
        {list.map(({ label, row, constant, source, inferred }, i) => (
          <li key={i} class="row wrap">
            {row ? chip(label, row) : <Name text={label} />}
            {(source || inferred) && (
              <span class="muted">{[inferred && 'probably', source && 'from'].filter(Boolean).join(' ')}</span>
            )}
            {source && chip(source.name, source)}
            <span class="muted">
              {row ? `${formatShape(row.shape)}  ${rangeOf(row.stats)}` : printable(constant ?? 'not recorded')}
            </span>
            {row && <Faults stats={row.stats} />}
          </li>
        ))}
      </Group>
    );
  const copyable = (title: string, texts: readonly string[]) =>
    texts.length > 0 && (
      <Group title={title}>
        {texts.map((text) => (
          <li key={text}>
            <Copyable text={text} />
          </li>
        ))}
      </Group>
    );

  return (
    <div class="links small">
      {task && (
        <Group title="Task">
          <li>
            <Name text={task.label} />
            {task.scalars && <p class="muted scalars">{printable(task.scalars)}</p>}
            {task.ending && <p class="failure">{printable(task.ending.split('\n')[0])}</p>}
          </li>
        </Group>
      )}
      {group('Inputs', inputs)}
      {group('Outputs', outputs.length === 1 && outputs[0].row?.at === own?.at ? [] : outputs)}
      {group('Consumers', consumers)}
      {copyable('Source', lines)}
      {copyable('Replay', command ? [command] : [])}
    </div>
  );
}

/** For the title of a task that did not end well, or of one of its tensors. */
export const Ending = ({ links }: { links: Links | null }) =>
  links?.task?.ending ? <span class="badge failed">{links.task.ending.split(':')[0]}</span> : null;
