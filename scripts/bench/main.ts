// Usage: npm run bench -- [SUITE...]. Each file in suites/ exports one `suite`. Prints Markdown tables.
import { mkdtempSync, readdirSync, rmSync } from 'node:fs';
import { cpus, tmpdir } from 'node:os';
import { join, parse } from 'node:path';
import type { Row, Suite } from './measure.js';

const figure = (value: number): string =>
  Number(value.toPrecision(3)).toLocaleString('en-US', { maximumFractionDigits: 4 });

function verdict({ ours, peer, limit, target, unit }: Row): string {
  if (!target) return '';
  const goals: [string, boolean][] = [];
  if (target.ahead && peer) goals.push([`${target.ahead}× ahead`, peer.cost / ours >= target.ahead]);
  if (target.within && limit) goals.push([`within ${figure(target.within)}×`, ours / limit.cost <= target.within]);
  if (target.under) goals.push([`under ${target.under} ${unit}`, ours < target.under]);
  return goals.map(([goal, met]) => `${goal}: ${met ? 'met' : '**missed**'}`).join('; ');
}

function line(row: Row): string {
  const { work, ours, peer, limit, unit, remark } = row;
  const cells = [
    remark ? `${work} (${remark})` : work,
    `${figure(ours)} ${unit}`,
    peer ? `${figure(peer.cost / ours)}× (${peer.name}, ${figure(peer.cost)})` : '',
    limit ? `${figure(ours / limit.cost)}× (${limit.name}, ${figure(limit.cost)})` : '',
    verdict(row),
  ];
  return `| ${cells.join(' | ')} |`;
}

async function main(wanted: string[]): Promise<void> {
  const known = readdirSync(join(__dirname, 'suites')).map((file) => parse(file).name);
  const unknown = wanted.find((name) => !known.includes(name));
  if (unknown) throw new Error(`no suite "${unknown}": there are ${known.join(', ')}`);
  console.log(`${cpus().length} cores of ${cpus()[0].model}, Node ${process.versions.node}`);
  for (const name of wanted.length > 0 ? wanted : known) {
    const { suite }: { suite: Suite } = require(`./suites/${name}.ts`);
    console.log(
      `\n### ${name}\n\n| work | cost | ahead of the peer | times the limit | target |\n${'| --- '.repeat(5)}|`,
    );
    const folder = mkdtempSync(join(tmpdir(), 'tensordump-bench-'));
    try {
      for await (const row of suite(folder)) console.log(line(row));
    } finally {
      rmSync(folder, { recursive: true, force: true });
    }
  }
}

main(process.argv.slice(2)).catch((error: unknown) => {
  console.error(error);
  process.exitCode = 1;
});
