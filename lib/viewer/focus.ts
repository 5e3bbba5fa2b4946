import { elementBehind } from '../analyze/check/explain.js';
import type { DumpTensor } from '../read/dump.js';
import type { IndexedDump } from './indexed-dump.js';
import type { PairMatch } from './protocol.js';

/** The element that a heatmap opens on, by its flat index. */
export interface Focus {
  readonly index: number;
  readonly reason: string;
}

const at = (index: number | null | undefined, reason: string): Focus | null =>
  typeof index === 'number' ? { index, reason } : null;

/** Where an operation that reads the tensor first gives a NaN or an Inf. */
function beforeFault(tensor: DumpTensor, side: IndexedDump, fault: 'NaN' | 'Inf'): Focus | null {
  if (!tensor.stream || !side.scan.of(tensor.stream).first[fault]) return null;
  const own = side.operationFedBy(tensor);
  for (const output of (own ? [own] : side.readersOf(tensor)).flatMap(({ outputs }) => outputs)) {
    const index = output.stats[`first${fault}`];
    const behind = index === null ? null : elementBehind(tensor, output, index);
    if (behind) return at(behind.index, `where ${output.name} has its first ${fault}`);
  }
  return null;
}

/** `match` is given if the partner is shown beside it. */
export function focusOf(tensor: DumpTensor, side: IndexedDump, match?: PairMatch): Focus | null {
  const worst = at(match?.worst, 'the worst difference');
  return (
    (match?.equal === false ? worst : null) ??
    at(tensor.stats.firstNaN, 'the first NaN') ??
    beforeFault(tensor, side, 'NaN') ??
    at(tensor.stats.firstInf, 'the first Inf') ??
    beforeFault(tensor, side, 'Inf') ??
    worst
  );
}
