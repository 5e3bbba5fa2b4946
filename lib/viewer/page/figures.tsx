import { formatCosine, formatCount, formatShape, plural } from '../../format.js';
import type { Detail } from '../protocol.js';
import { isComplex } from './grids.js';
import { figure, listOf, Name } from './parts.js';

const STATISTICS = ['min', 'max', 'mean', 'std'] as const;

/** The statistics of a tensor and of its partner. */
export function Figures({ detail: { row, partner } }: { detail: Detail }) {
  const titles = [...STATISTICS.map((key) => (isComplex(row) ? `${key} |z|` : key)), 'zeros', 'NaN', 'Inf'];
  return (
    <div class="figures">
      <table>
        <thead class="footnote muted">
          <tr>
            {partner && <td />}
            {titles.map((title) => (
              <th key={title}>{title}</th>
            ))}
          </tr>
        </thead>
        <tbody>
          {(partner ? [row, partner] : [row]).map(({ stats }, side) => (
            <tr key={side}>
              {partner && (
                <th>
                  <b class="letter">{'AB'[side]}</b>
                </th>
              )}
              {STATISTICS.map((key) => (
                <td key={key}>{figure(stats[key])}</td>
              ))}
              <td>{formatCount(stats.zeros)}</td>
              <td>{formatCount(stats.nan)}</td>
              <td>{formatCount(stats.posInf + stats.negInf)}</td>
            </tr>
          ))}
        </tbody>
      </table>
    </div>
  );
}

/** With two dumps: what the tensor was compared with, and how far apart the two are. */
export function PairFacts({ detail: { row, partner } }: { detail: Detail }) {
  const { match, partnerName = row.name, side, unpaired } = row;
  if (!match) {
    const alone = unpaired ? `It has no partner in ${side ? 'A' : 'B'}.` : !side && 'It was not compared.';
    return <p class="pairing muted small">{alone}</p>;
  }
  return (
    <p class="pairing muted small">
      {partnerName !== row.name && ['In B it is ', <Name key="name" text={partnerName} />, ' · ']}
      {listOf(
        partner && partner.step !== row.step && partner.step !== null && `B's step is ${partner.step}`,
        partner && String(partner.shape) !== String(row.shape) && `B has the shape ${formatShape(partner.shape)}`,
        partner && partner.dtype !== row.dtype && `B is ${partner.dtype}`,
        match.differing !== null && plural(match.differing, 'value differs', 'values differ'),
        match.maxAbs !== null && `largest difference ${figure(match.maxAbs, 3)}`,
        match.cosine !== null && match.maxAbs !== 'Infinity' && `cosine ${formatCosine(match.cosine)}`,
      )}
    </p>
  );
}
