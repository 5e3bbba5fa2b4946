import { type EdgeLabel, Graph, type GraphLabel, layout, type NodeLabel, type Point } from '@dagrejs/dagre';
import { useLayoutEffect, useMemo, useRef } from 'preact/hooks';
import { printable } from '../../text.js';
import type { Flow, FlowNode } from '../protocol.js';
import { Caption, figure, Legend } from './parts.js';
import type { Select } from './selection.js';

const NODE_HEIGHT = 38;
const NODE_WIDTH = { least: 56, most: 170, padding: 16 };
const MARKS = { nan: 'NaN', inf: 'Inf', differs: 'differs' };

function textsOf({ title, tensor, more }: FlowNode): [title: string, facts: string] {
  const error = Number(tensor?.error) > 0 ? `error ${figure(tensor?.error, 2)}` : '';
  const shape = tensor && (tensor.shape.join('×') || 'scalar');
  return [printable(title) + (more > 0 ? ` +${more}` : ''), error || shape || ''];
}

const ruler = new OffscreenCanvas(1, 1).getContext('2d') as OffscreenCanvasRenderingContext2D;

function widthOf(node: FlowNode): number {
  const { least, most, padding } = NODE_WIDTH;
  const widths = textsOf(node).map((text, line) => {
    ruler.font = `${line === 0 ? '600 12px' : '11px'} system-ui, sans-serif`;
    return Math.ceil(ruler.measureText(text).width) + padding;
  });
  return Math.min(most, Math.max(least, ...widths));
}

function laidOut({ nodes, edges }: Flow) {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>();
  graph.setGraph({ rankdir: 'LR', ranksep: 22, nodesep: 8, edgesep: 8, marginx: 4, marginy: 6 });
  for (const [i, node] of nodes.entries()) graph.setNode(`${i}`, { width: widthOf(node), height: NODE_HEIGHT });
  for (const { from, to, mark } of edges) graph.setEdge(`${from}`, `${to}`, { weight: mark ? 4 : 1 });
  layout(graph);
  const boxes = nodes.map((_, i) => graph.node(`${i}`) as Required<NodeLabel>);
  const routes = edges.map(({ from, to }) => {
    const start = { x: boxes[from].x + boxes[from].width / 2, y: boxes[from].y };
    const end = { x: boxes[to].x - boxes[to].width / 2, y: boxes[to].y };
    // Of an edge that skips operations, the points between keep it clear of them.
    const between = (graph.edge(`${from}`, `${to}`).points ?? []).slice(1, -1);
    return between.length > 1 ? [start, between[0], between[between.length - 1], end] : [start, end];
  });
  const { width = 0, height = 0 } = graph.graph();
  return { width, height: Math.max(height, ...routes.flat().map(({ y }) => y + 4)), boxes, routes };
}

/** Level at each point, with an arrowhead. */
function pathOf([first, ...rest]: Point[]): string {
  const curves = rest.map(({ x, y }, i) => {
    const from = rest[i - 1] ?? first;
    return `C${(from.x + x) / 2} ${from.y} ${(from.x + x) / 2} ${y} ${x - 1} ${y}`;
  });
  return `M${first.x} ${first.y}${curves.join('')}m-4 -3l4 3l-4 3`;
}

/** The operations around the selected one, from left to right. A NaN, an Inf or a difference colours its path. */
export function FlowGraph({ flow, select }: { flow: Flow; select: Select }) {
  const { nodes, edges } = flow;
  const { width, height, boxes, routes } = useMemo(() => laidOut(flow), [JSON.stringify(flow)]);
  const frame = useRef<HTMLDivElement>(null);
  useLayoutEffect(() => {
    const { clientWidth = 0, clientHeight = 0 } = frame.current ?? {};
    frame.current?.scrollTo(boxes[0].x - clientWidth * 0.6, boxes[0].y - clientHeight / 2);
  }, [boxes]);
  const used = Object.entries(MARKS).filter(([tone]) => nodes.some(({ mark }) => mark === tone));
  const size = { width: `${width}px`, height: `${height}px` };
  return (
    <>
      <Caption title="Dataflow">
        {edges.some(({ inferred }) => inferred) && (
          <span class="muted footnote">A dashed edge is a guess from statistics.</span>
        )}
        <Legend tones={Object.fromEntries(used)} />
      </Caption>
      <div ref={frame} class="flow">
        <div style={size}>
          <svg style={size} aria-hidden="true">
            {edges.map(({ mark, inferred }, i) => (
              <path
                key={i}
                d={pathOf(routes[i])}
                class={mark ?? undefined}
                stroke-dasharray={inferred ? '4 3' : undefined}
              />
            ))}
          </svg>
          {nodes.map((node, i) => {
            const [title, facts] = textsOf(node);
            const { tensor, mark, more } = node;
            const { x, y, width: own } = boxes[i];
            return (
              <button
                key={i}
                type="button"
                class={mark ?? undefined}
                style={{
                  left: `${x - own / 2}px`,
                  top: `${y - NODE_HEIGHT / 2}px`,
                  width: `${own}px`,
                  height: `${NODE_HEIGHT}px`,
                }}
                title={printable(tensor?.ref.name ?? node.title) + (more > 0 ? `, with ${more} more neighbours` : '')}
                aria-current={i === 0}
                disabled={!tensor}
                onClick={() => tensor && select(tensor.ref)}
              >
                <b class="clipped">{title}</b>
                <span class="clipped muted footnote">{facts}</span>
              </button>
            );
          })}
        </div>
      </div>
    </>
  );
}
