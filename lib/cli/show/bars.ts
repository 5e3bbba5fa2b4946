import type { Histogram } from '../../analyze/histogram.js';
import { formatCount, formatNumber } from '../../format.js';
import type { Stats } from '../../tensor/stats.js';
import type { Colors, Paint } from '../output.js';
import { type Cell, type Column, table } from '../table.js';

const BAR_CELLS = 40;
const EIGHTHS = ['', '▏', '▎', '▍', '▌', '▋', '▊', '▉'];
const RIGHT: Column = { title: '', align: 'right' };

/** A row for each bin, between rows for the values that are not finite. */
export function histogramLines({ edges, counts, whole }: Histogram, stats: Stats, colors: Colors): Iterable<string> {
  const most = Math.max(...counts, stats.nan, stats.posInf, stats.negInf);
  const row = (label: string, count: number, paint: Paint): Cell[] => {
    // A single outlier among millions must still show.
    const eighths = Math.ceil((8 * BAR_CELLS * count) / most);
    return [label, [formatCount(count), colors.dim], ['█'.repeat(eighths >> 3) + EIGHTHS[eighths & 7], paint]];
  };
  const special = (label: string, count: number, paint: Paint) => (count > 0 ? [row(label, count, paint)] : []);
  const bins = binLabels(edges, whole).map((label, bin) => row(label, counts[bin], colors.cyan));
  const rows = [
    ...special('-Inf', stats.negInf, colors.yellow),
    ...bins,
    ...special('Inf', stats.posInf, colors.yellow),
    ...special('NaN', stats.nan, colors.red),
  ];
  return table([RIGHT, RIGHT, { title: '' }], rows, colors);
}

function binLabels(edges: readonly number[], whole: boolean): string[] {
  let digits = 3;
  const spell = (edge: number) => (whole ? String(edge) : formatNumber(edge, digits));
  while (digits < 17 && new Set(edges.map(spell)).size < new Set(edges).size) digits++;
  const uppers = edges.slice(1).map((edge) => spell(whole ? edge - 1 : edge));
  const width = Math.max(...uppers.map((upper) => upper.length));
  return uppers.map((upper, bin) =>
    upper === spell(edges[bin]) ? upper : `${spell(edges[bin])} to ${upper.padStart(width)}`,
  );
}
