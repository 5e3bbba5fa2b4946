// What a report holds: all of a small dump, and of a large one what the page leads to first.
import { basename, isAbsolute } from 'node:path';
import { nearbyPath } from '../analyze/finding.js';
import { TensorDumpError } from '../errors.js';
import { byteLengthOf, sizeOf } from '../tensor/dtypes.js';
import { jsonInPage } from './document.js';
import { FILTERS, orderOf } from './order.js';
import type { ModuleNode, Only, Outline, Row, Saved } from './protocol.js';
import type { DumpSnapshot } from './snapshot.js';

const MOST_ROWS = 2000;
/** Of JSON: for the outline, for the rows, and for the tensors that are shown in full. */
const OUTLINE_BYTES = 1.5e6;
const ROW_BYTES = 1.5e6;
const DETAIL_BYTES = 5.5e6;
/** Past this, a tensor still gets its links and its graph, which take far less room than its values. */
const BYTES_WITH_VALUES = 4e6;
/** These two bound the time, as a histogram takes a pass over a tensor's values. */
const MOST_DETAILS = 400;
const MOST_VALUE_BYTES_READ = 2 ** 30;
const PLANE_SIDE = 64;

const bytesInPage = (data: unknown): number => Buffer.byteLength(jsonInPage(data));

const cutAt = (nodes: ModuleNode[], depth: number): ModuleNode[] =>
  depth === 0 ? [] : nodes.map((node) => ({ ...node, children: cutAt(node.children, depth - 1) }));

/** It loses the innermost modules until it fits. */
function boundedOutline(whole: Outline): Outline {
  let outline = whole;
  for (let depth = 6; depth >= 0 && bytesInPage(outline) > OUTLINE_BYTES; depth--)
    outline = { ...whole, modules: cutAt(whole.modules, depth), steps: depth > 0 ? whole.steps : [] };
  return outline;
}

/** The outermost first. */
const picksOf = (nodes: readonly ModuleNode[]): number[] =>
  nodes.length === 0 ? [] : [...nodes.map(({ pick }) => pick.at), ...picksOf(nodes.flatMap((node) => node.children))];

/** The first of each list, then the second of each, and so on. */
const inTurns = (lists: readonly ArrayLike<number>[]): number[] =>
  Array.from({ length: MOST_ROWS }, (_, i) => lists.flatMap((list) => list[i] ?? [])).flat();

/** The indexes of the tensors, the most wanted first. */
function wantedOf(snapshot: DumpSnapshot, outline: Outline, filtered: readonly Uint32Array[]): number[] {
  const { overview, all } = snapshot;
  const statements = [...overview.statements, ...outline.suspects];
  const named = statements.flatMap(({ refs }) => refs.map(({ at }) => at));
  const mains = [...new Set(overview.statements.flatMap(({ refs }) => refs[0]?.at ?? []))];
  const linked = mains.flatMap((at) => {
    const { links, flow } = snapshot.tensor({ at });
    const rows = (links?.inputs ?? []).flatMap(({ row, source }) => [row?.at ?? [], source?.at ?? []].flat());
    return [...rows, ...(flow?.nodes ?? []).flatMap(({ tensor }) => tensor?.ref.at ?? [])];
  });
  const ofTasks = statements.flatMap(({ task }) => task?.inputs.flatMap(({ row }) => row?.at ?? []) ?? []);
  const sources = outline.sources.flatMap(({ ref }) => ref?.at ?? []);
  const around = (mains.length > 0 ? mains : [0]).map((center) =>
    Array.from({ length: 2 * MOST_ROWS }, (_, i) => center + (i % 2 ? (i + 1) / 2 : -i / 2)).filter(
      (at) => at >= 0 && at < overview.tensors,
    ),
  );
  const picks = [picksOf(outline.modules), outline.steps.map(({ pick }) => pick.at)];
  const rest = inTurns([...around, ...filtered, ...picks]);
  const [bookkeeping, others] = [true, false].map((is) => rest.filter((at) => all.isBookkeeping(at) === is));
  return [...new Set([...named, ...ofTasks, ...sources, ...linked, ...others, ...bookkeeping])].slice(0, MOST_ROWS);
}

async function answersAbout(row: Row, snapshot: DumpSnapshot, withValues: boolean): Promise<Saved['tensors'][number]> {
  const answers: Saved['tensors'][number] = {};
  try {
    answers.tensor = snapshot.tensor(row);
    answers.history = snapshot.history(row);
    if (withValues && row.stored && sizeOf(row.shape) > 0) {
      answers.plane = snapshot.plane({ ...row, cellsASide: PLANE_SIDE });
      answers.histogram = await snapshot.histogram(row);
      answers.channels = snapshot.channels(row);
    }
  } catch (error) {
    // Values that are damaged, or that a running dump has let go, do not spoil the rest of the report.
    if (!(error instanceof TensorDumpError)) throw error;
  }
  return answers;
}

async function detailsOf(rows: readonly Row[], snapshot: DumpSnapshot): Promise<Saved['tensors']> {
  const tensors: Saved['tensors'] = {};
  let [bytes, valueBytesRead] = [0, 0];
  for (const row of rows.slice(0, MOST_DETAILS)) {
    const withValues = bytes < BYTES_WITH_VALUES && valueBytesRead < MOST_VALUE_BYTES_READ;
    const answers = await answersAbout(row, snapshot, withValues);
    // A partner of another shape has a heatmap of its own.
    const [partner] = answers.plane && !answers.plane.b ? snapshot.rowsAt([row.match?.partner ?? -1]) : [];
    const added = { ...(partner && { [partner.at]: await answersAbout(partner, snapshot, true) }), [row.at]: answers };
    bytes += bytesInPage(added);
    if (bytes > DETAIL_BYTES) break;
    Object.assign(tensors, added);
    valueBytesRead += byteLengthOf(row.dtype, row.shape);
  }
  return tensors;
}

/** A report is passed on, so its commands name a dump and not where that lies. */
function withoutFolders(saved: Saved, { all }: DumpSnapshot): Saved {
  const paths = [all.a, all.compared?.b].flatMap((side) => (side ? nearbyPath(side.dump.path) : [])).filter(isAbsolute);
  const shorten = (text: string) => paths.reduce((rest, path) => rest.replaceAll(path, () => basename(path)), text);
  return JSON.parse(jsonInPage(saved), (key, value) =>
    key === 'command' || key === 'transcript' ? shorten(value) : value,
  );
}

export async function gather(snapshot: DumpSnapshot): Promise<Saved> {
  const outline = boundedOutline(snapshot.outline());
  const listed = (only?: Only) => orderOf(snapshot.all, { only, shapes: true }).indexes;
  const filtered = new Map((Object.keys(FILTERS) as Only[]).map((only) => [only, listed(only)]));
  const counts = [...filtered, ['all', listed()] as const].map(([only, { length }]) => [only, length]);
  let rowBytes = 0;
  const rows = snapshot.rowsAt(wantedOf(snapshot, outline, [...filtered.values()])).filter((row) => {
    rowBytes += bytesInPage(row);
    return rowBytes <= ROW_BYTES;
  });
  const saved = {
    time: Date.now(),
    overview: snapshot.overview,
    outline,
    tensors: await detailsOf(rows, snapshot),
    rows: rows.sort((a, b) => a.at - b.at),
    totals: Object.fromEntries(counts),
  };
  return withoutFolders(saved, snapshot);
}
