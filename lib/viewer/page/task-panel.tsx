import type { Links } from '../protocol.js';
import { Ending, LinkList } from './links.js';
import { Name } from './parts.js';
import type { Select } from './selection.js';

/** A task that failed or never ended, and left no tensor to show in its place. */
export function TaskPanel({ links, select }: { links: Links; select: Select }) {
  return (
    <section class="card detail" aria-label="The selected task">
      <div class="title row wrap">
        <h2>
          <Name text={links.task?.label ?? ''} />
        </h2>
        <Ending links={links} />
      </div>
      <p class="facts muted small">This task recorded no tensor of its own.</p>
      <LinkList links={links} select={select} />
    </section>
  );
}
