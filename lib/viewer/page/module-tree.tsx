import { useEffect, useRef, useState } from 'preact/hooks';
import { isWithin } from '../../analyze/diff/modules.js';
import { plural } from '../../format.js';
import type { ModuleNode, Row } from '../protocol.js';
import { ShareBar } from './error-sources.js';
import { FaultCounts, figure, listOf, Name, type OutlineProps, rangeOf } from './parts.js';
import { revealCurrent } from './scrolling.js';

/** So many are open from the start. */
const FEW_ROOTS = 3;

const keyOf = ({ model, module }: ModuleNode): string => JSON.stringify([model, module]);

const factsOf = (node: ModuleNode): string =>
  listOf(
    plural(node.count, 'tensor'),
    rangeOf(node),
    node.differing > 0 && plural(node.differing, 'differs', 'differ'),
    node.error !== null && `largest error ${figure(node.error, 3)}`,
  );

/** The one figure that there is room for. */
function Figure({ node: { share, differing, nan, inf, max } }: { node: ModuleNode }) {
  if (share > 0) return <ShareBar share={share} />;
  if (differing === 0 && (nan + inf > 0 || max === null)) return null;
  return (
    <span class="muted footnote">
      {differing > 0 ? plural(differing, 'differs', 'differ') : `max ${figure(max, 3)}`}
    </span>
  );
}

/** It is open along the way to the selected tensor, `row`. A click lists a module's tensors, and selects the one to look at. */
export function ModuleTree({ outline, url, navigate, select, row }: OutlineProps & { row?: Row }) {
  const [toggled, setToggled] = useState<Readonly<Record<string, boolean>>>({});
  const tree = useRef<HTMLUListElement>(null);
  useEffect(() => revealCurrent(tree.current?.parentElement), [row?.module]);
  const hasModels = outline.modules.some(({ module }) => module === undefined);
  const holdsRow = ({ model, module }: ModuleNode) =>
    !!row && !row.side && (row.model ?? '') === model && (module === undefined || isWithin(row.module, module));

  const branch = (node: ModuleNode, startsOpen = false) => {
    const { label, module, findings, children, pick } = node;
    const model = hasModels ? node.model : undefined;
    const isOpen = children.length > 0 && (toggled[keyOf(node)] ?? (holdsRow(node) || startsOpen));
    const isChosen = url.module === module && url.model === model;
    const choose = () => {
      setToggled({ ...toggled, [keyOf(node)]: true });
      if (isChosen) navigate({ model: undefined, module: undefined, page: undefined });
      else select(pick, undefined, { model, module });
    };
    return (
      <li key={keyOf(node)}>
        <div class="branch row" aria-current={holdsRow(node) && !(isOpen && children.some(holdsRow))}>
          <button
            type="button"
            class="twisty"
            aria-label={`Open ${label}`}
            aria-expanded={isOpen}
            disabled={children.length === 0}
            onClick={() => setToggled({ ...toggled, [keyOf(node)]: !isOpen })}
          />
          <button type="button" class="entry" aria-pressed={isChosen} title={factsOf(node)} onClick={choose}>
            <span class="what">
              <Name text={label} title={`${module ?? label} · ${factsOf(node)}`} />
            </span>
            {findings > 0 && (
              <span class="findings" title={plural(findings, 'finding')}>
                {findings}
              </span>
            )}
            <FaultCounts {...node} />
            <Figure node={node} />
          </button>
        </div>
        {isOpen && <ul>{children.map((child) => branch(child))}</ul>}
      </li>
    );
  };
  return (
    <ul ref={tree} class="tree" aria-label="Modules">
      {outline.modules.map((node, _, { length }) => branch(node, length <= FEW_ROOTS))}
    </ul>
  );
}
