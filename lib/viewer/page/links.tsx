import { formatShape } from '../../format.js';
import { printable } from '../../text.js';
import type { Detail, Link, Row } from '../protocol.js';
import { useKeys } from './keys.js';
import { Chip, Faults, Name, rangeOf } from './parts.js';
import type { Select } from './url-state.js';

/** The task that the tensor belongs to, and the ways upstream and downstream from it. */
export function Links({ detail, select }: { detail: Detail; select: Select }) {
  const { row: own, task, inputs, outputs, consumers } = detail;
  const follow = (row: Row | null | undefined) => row && select(row);
  const isInput = own.role === 'input';
  const upstream = isInput ? inputs.find(({ row }) => row?.at === own.at) : inputs.find(({ row }) => row);
  useKeys({
    i: () => follow(upstream?.source ?? upstream?.row),
    o: () => follow((isInput ? outputs : consumers)[0]?.row),
  });

  const chip = (text: string, row: Row) => (
    <Chip text={text} aria-current={row.at === own.at} onClick={() => select(row)} />
  );
  const group = (title: string, links: readonly Link[]) =>
    links.length > 0 && (
      <div class="group">
        <h4 class="muted">{title}</h4>
        <ul class="clipped" aria-label={title}>
          {links.map(({ label, row, source, inferred }, i) => (
            <li key={i} class="row wrap">
              {row ? chip(label, row) : <Name text={label} />}
              {source && <span class="muted">{inferred ? 'probably from' : 'from'}</span>}
              {source && chip(source.name, source)}
              <span class="muted">{row ? `${formatShape(row.shape)}  ${rangeOf(row.stats)}` : 'not recorded'}</span>
              {row && <Faults stats={row.stats} />}
            </li>
          ))}
        </ul>
      </div>
    );

  if (!task && consumers.length === 0) return null;
  return (
    <div class="links small">
      {task && (
        <div class="group">
          <h4 class="muted">Task</h4>
          <div class="clipped">
            <Name text={task.label} />
            {task.scalars && <p class="muted scalars">{printable(task.scalars)}</p>}
            {task.ending && <p class="failure">{printable(task.ending.split('\n')[0])}</p>}
          </div>
        </div>
      )}
      {group('Inputs', inputs)}
      {group('Outputs', outputs.length === 1 && outputs[0].row?.at === own.at ? [] : outputs)}
      {group('Consumers', consumers)}
    </div>
  );
}
