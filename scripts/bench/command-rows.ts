// What the suites that time whole commands share.
import { TensorDumpCollector } from '../../dist/index.js';
import { CLI } from '../paths.js';
import { execute, executeApart, type Row, race } from './measure.js';

export const command =
  (...args: string[]) =>
  () =>
    execute(process.execPath, [CLI, ...args], [0, 1]);

const bare = () => execute(process.execPath, ['-e', '0']);

export function record(dir: string, program: (dump: TensorDumpCollector) => void): string {
  const dump = new TensorDumpCollector({ dir });
  program(dump);
  return dump.finalizeSync().path ?? dir;
}

export async function besideNode(work: string, args: string[], rounds: number, target?: Row['target']): Promise<Row> {
  const { ours, limit } = await race({ ours: command(...args), limit: bare }, rounds);
  return { work, unit: 'ms', ours, limit: { name: 'a bare start of Node', cost: limit }, target };
}

export function peakMiB(args: string[]): number {
  const probe = `process.on('exit', () => console.log(process.resourceUsage().maxRSS)); require(process.argv[1])`;
  const lines = executeApart(['-e', probe, CLI, ...args], [0, 1])
    .trim()
    .split('\n');
  return Number(lines.at(-1)) / 1024;
}

/** In MiB. */
export const GIGABYTE = Math.floor(1e9 / 2 ** 20);

export function memoryRow(args: string[], under = 300): Row {
  return { work: 'its peak memory', unit: 'MiB', ours: peakMiB(args), target: { under } };
}

export function npyHeader(shape: readonly number[]): Buffer {
  const header = `${`{'descr': '<f4', 'fortran_order': False, 'shape': (${shape.join(', ')},)}`.padEnd(117)}\n`;
  return Buffer.from(`\x93NUMPY\x01\x00\x76\x00${header}`, 'latin1');
}
