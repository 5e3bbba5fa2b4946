// Polygraphy and qdq_loss_debug, on the same files and feeds.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PYTHON, PYTHON_ENV } from '../../scripts/models/build.js';
import type { Call } from './onnx/graph.js';
import type { Answer, Comparison } from './tensordump.js';
import { execute, type Settings, type Workspace } from './workspace.js';

const SCRIPTS = join(__dirname, '..', '..', 'scripts', 'models');

interface Side extends Pick<Settings, 'session'> {
  folder: string;
}

async function runScript<Result>(workspace: Workspace, script: string, job: object): Promise<Result> {
  const file = workspace.newPath('job.json');
  writeFileSync(file, JSON.stringify(job));
  const { status, stdout, stderr } = await execute(PYTHON, [join(SCRIPTS, script), file], PYTHON_ENV);
  if (status !== 0) throw new Error(`${script} ended with ${status}:\n${stderr}`);
  return JSON.parse(stdout);
}

const ask = (workspace: Workspace, sides: Side[], calls: Call[]) =>
  runScript<Answer>(workspace, 'peer.py', { sides, calls });

/** The nodes that come first in any of its rankings. */
export const rankQdq = (workspace: Workspace, quantized: string, float: string, call: Call) =>
  runScript<string[]>(workspace, 'qdq_peer.py', { quantized, float, call });

export const validate = (workspace: Workspace, folder: string, calls: Call[]) => ask(workspace, [{ folder }], calls);

export async function compare(workspace: Workspace, a: Side, b: Side, calls: Call[]): Promise<Comparison> {
  const answer = await ask(workspace, [a, b], calls);
  return { ...answer, equal: !answer.alarm };
}
