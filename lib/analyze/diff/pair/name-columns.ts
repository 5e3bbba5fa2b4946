// Finds the pairs in a table of names, by the names that the two dumps have.
import { distance } from 'fastest-levenshtein';
import { TensorDumpError } from '../../../errors.js';
import { plural } from '../../../format.js';
import type { Dump } from '../../../read/dump.js';
import type { Sides } from '../sides.js';
import { distinctPairs, type NamePair, type NameRow, type NameTable } from './names.js';

export interface NamePairs {
  readonly pairs: readonly NamePair[];
  /** The pairs that name a tensor which is not there. A slip in one would hide that tensor from the comparison. */
  readonly unmatched: readonly NamePair[];
  /** Says so, if there are any. */
  readonly note?: string;
}

export const NO_NAMES: NamePairs = { pairs: [], unmatched: [] };

type Present = Sides<ReadonlySet<string>>;

const SHOWN = 3;
const MOST_COLUMNS = 32;

const wordsOf = (text: string): string[] => text.split(/\s+/);

function namesAmong(dump: Dump, wanted: ReadonlySet<string>): Set<string> {
  const found = new Set<string>();
  for (const { name } of dump.tensors()) if (wanted.has(name)) found.add(name);
  return found;
}

/** Whether a tensor's name is this one but for a slip: one character in five, and at most two. */
function hasNearly(dump: Dump, cell: string): boolean {
  const most = Math.min(2, Math.floor(cell.length / 5));
  for (const { name } of dump.tensors())
    if (Math.abs(name.length - cell.length) <= most && distance(name, cell) <= most) return true;
  return false;
}

/** The columns of A's names and of B's: those with most whole pairs, then with most names, then the leftmost. */
function columnsOf(rows: readonly NameRow[], { a, b }: Present): [number, number] {
  const scores = new Float64Array(MOST_COLUMNS ** 2);
  const width = Math.min(
    MOST_COLUMNS,
    rows.reduce((most, { cells }) => Math.max(most, cells.length), 2),
  );
  for (const { cells } of rows) {
    for (let i = 0; i < Math.min(width, cells.length); i++) {
      for (let j = 0; cells[i] && j < width; j++) {
        if (i === j || !cells[j]) continue;
        const found = Number(a.has(cells[i])) + Number(b.has(cells[j]));
        // Two columns that both repeat the names of tensors which pair anyway say nothing.
        scores[i * MOST_COLUMNS + j] +=
          found === 2 && cells[i] !== cells[j] ? 2 * rows.length : found + 1 / rows.length / 2;
      }
    }
  }
  const best = scores.indexOf(Math.max(...scores));
  return best === 0 ? [0, 1] : [Math.floor(best / MOST_COLUMNS), best % MOST_COLUMNS];
}

/** The rows of a text, cut down to two cells, less its titles, its heading and its remarks. */
function pairsInText(given: readonly NameRow[], present: Present, dumps: Sides<Dump>): NameRow[] {
  const isName = (cell: string) => present.a.has(cell) || present.b.has(cell);
  const isSpaced = given.every(({ cells }) => cells.length === 1);
  let rows = given.map(({ where, cells }) => {
    const words = cells.length === 1 && !isName(cells[0]) ? wordsOf(cells[0]) : [];
    return { where, cells: words.some(isName) || (isSpaced && words.length === 2) ? words : cells };
  });
  // Tabs that line the columns up leave another number of empty cells in each row.
  const filled = rows.map(({ where, cells }) => ({ where, cells: cells.filter(Boolean) }));
  if (filled.every(({ cells }) => cells.length <= 2)) rows = filled;

  const [inA, inB] = columnsOf(rows, present);
  const pairs = rows
    .map(({ where, cells }) => ({ where, cells: [cells[inA] ?? '', cells[inB] ?? ''] }))
    .filter(({ cells }) => cells.some(isName) || cells.every((cell) => /[\p{L}\p{N}]/u.test(cell)));
  // One row above the first known name is the heading, unless it is a mistyped pair. Any other is a title only if it
  // has words, and else a slip.
  const first = pairs.findIndex(({ cells }) => cells.some(isName));
  const above = pairs.slice(0, Math.max(first, 0));
  const last = above.at(-1)?.cells;
  const heading = last && hasNearly(dumps.a, last[0]) && hasNearly(dumps.b, last[1]) ? undefined : last;
  const slips = above.filter(({ cells }) => cells !== heading && !cells.some((cell) => /\s|:$/.test(cell)));
  const below = pairs.slice(above.length).filter(({ cells }) => String(cells) !== String(heading));
  return [...slips, ...below].filter(({ cells }) => cells.every(Boolean));
}

function noteOn(unmatched: readonly NamePair[], { a, b }: Present): string | undefined {
  if (unmatched.length === 0) return undefined;
  if (unmatched.some(([x, y]) => a.has(y) && b.has(x))) {
    return "Some pairs of names seem to be the wrong way round: give A's name first, and then B's.";
  }
  const missing = unmatched.slice(0, SHOWN).map(([x, y]) => (a.has(x) ? `B has no "${y}"` : `A has no "${x}"`));
  const more = unmatched.length > SHOWN ? ', and so on' : '';
  return `${plural(unmatched.length, 'pair')} of names matched nothing: ${missing.join(', ')}${more}.`;
}

/** An accent may be part of its letter or follow it, as in file names from macOS. */
const spellingsOf = (text: string): string[] => [text, text.trim().normalize('NFC'), text.trim().normalize('NFD')];

/** The cell, or else each of its words, as the dumps spell it. */
function respelled(cell: string, { a, b }: Present): string {
  const known = (text: string) => spellingsOf(text).find((name) => a.has(name) || b.has(name));
  return known(cell) ?? cell.replace(/\S+/g, (word) => known(word) ?? word);
}

export function resolveNames({ path, isText, rows: given }: NameTable, dumps: Sides<Dump>): NamePairs {
  const wanted = new Set(
    given.flatMap(({ cells }) => cells.flatMap((cell) => [cell, ...wordsOf(cell)]).flatMap(spellingsOf)),
  );
  const present = { a: namesAmong(dumps.a, wanted), b: namesAmong(dumps.b, wanted) };
  const rows = given.map(({ where, cells }) => ({ where, cells: cells.map((cell) => respelled(cell, present)) }));
  const isTurned = !isText && path !== null && columnsOf(rows, present)[0] === 1;
  const turned = rows.map(({ where, cells }) => ({ where, cells: isTurned ? cells.toReversed() : cells }));
  const pairs = distinctPairs(isText ? pairsInText(rows, present, dumps) : turned);
  if (isText && pairs.length === 0) {
    throw new TensorDumpError('FORMAT', `${path}: it has no pair of names. Put A's name and B's in two columns.`);
  }
  const unmatched = pairs.filter(([a, b]) => !(present.a.has(a) && present.b.has(b)));
  return { pairs, unmatched, note: noteOn(unmatched, present) };
}
