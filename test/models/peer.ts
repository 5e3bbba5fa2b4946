// Polygraphy on the same files and feeds.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { PYTHON, PYTHON_ENV } from '../../scripts/models/build.js';
import type { Call } from './onnx/graph.js';
import type { Answer, Comparison } from './tensordump.js';
import { execute, type Settings, type Workspace } from './workspace.js';

const SCRIPT = join(__dirname, '..', '..', 'scripts', 'models', 'peer.py');

interface Side extends Pick<Settings, 'session'> {
  folder: string;
}

async function ask(workspace: Workspace, sides: Side[], calls: Call[]): Promise<Answer> {
  const job = workspace.newPath('job.json');
  writeFileSync(job, JSON.stringify({ sides, calls }));
  const { status, stdout, stderr } = await execute(PYTHON, [SCRIPT, job], PYTHON_ENV);
  if (status !== 0) throw new Error(`Polygraphy ended with ${status}:\n${stderr}`);
  return JSON.parse(stdout);
}

export const validate = (workspace: Workspace, folder: string, calls: Call[]) => ask(workspace, [{ folder }], calls);

export async function compare(workspace: Workspace, a: Side, b: Side, calls: Call[]): Promise<Comparison> {
  const answer = await ask(workspace, [a, b], calls);
  return { ...answer, equal: !answer.alarm };
}
